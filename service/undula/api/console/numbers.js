// Numbers and dates as text, and the ticks of an axis, at any scale.

export const DAY = 86400;
const order = (value) => Math.floor(Math.log10(Math.abs(value)) + 1e-9);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? null : `${(100 * share).toFixed(1)}%`);
export const rough = (value) => (value == null ? null : number(value, Math.abs(value) / 100 || 1));
export const isDate = (kind) => ["date", "zoned", "time of day"].includes(kind);
export const gaussian = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

// With the digits that tell it from a value `step` away. `size` lets a whole axis share one notation.
export function number(value, step, size = Math.abs(value)) {
  if (value === 0) return "0";
  if (size < 1e-3 || size >= 1e9) {
    return value.toExponential(clamp(order(value) - order(step), 0, 16)).replace("e+", "e");
  }
  const digits = clamp(-order(step), 0, 18);
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, useGrouping: "min2" });
}

// The day and the time of so many seconds since 1970, as the file has them: never in the browser's zone.
export function moment(seconds, step, kind) {
  const micro = Math.round(seconds * 1e6);
  const whole = Math.floor(micro / 1e6);
  const [day, time] = new Date(whole * 1000).toISOString().split("T");
  const fraction = step < 1 ? "." + String(micro - whole * 1e6).padStart(6, "0").slice(0, -order(step)) : "";
  const clock = time.slice(0, step % 60 === 0 && whole % 60 === 0 && kind !== "time of day" ? 5 : 8) + fraction;
  if (kind === "time of day") return [clock];
  return step >= DAY && whole % DAY === 0 ? [day] : [day, clock];
}

// At most about `count` round values, with their labels.
export function ticks(low, high, count) {
  const least = (high - low) / count;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** order(least)).find((step) => step >= least);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step || 0);
  const size = Math.max(Math.abs(low), Math.abs(high));
  return { values, labels: values.map((value) => number(value, step, size)) };
}

// Room around the values, so that a constant or a ripple on one still has an axis.
export function padded(low, high) {
  if (low == null) return [-1, 1];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const margin = high - low > size * 1e-13 ? (high - low) * 0.12 : size / 100 || 1;
  return [low - margin, high + margin];
}
