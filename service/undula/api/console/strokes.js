// How a plot looks: its axes, lines and shaded stretches. Colours are looked up at each drawing, so they follow the theme.

import { DAY, isDate, moment, ticks } from "./numbers.js";

const FONT = "12px system-ui, sans-serif";
const LETTER = 7.5; // pixels, for a digit of that font
const STRIP = 22; // pixels
export const HEADROOM = 20; // pixels, for the text of a stretch
const MOST_DOTS = 5000;
const LINEAR = uPlot.paths.linear();

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function axes({ kind, name }, { named, strip }) {
  const along = isDate(kind) ? dateAxis(kind) : numberAxis((chart, letters) => (chart.width - 60) / (LETTER * letters + 16 + chart.width / 40));
  const label = named ? { label: name, labelFont: FONT, labelSize: 18 } : {};
  const under = strip ? STRIP : 0;
  const width = (chart, labels) => Math.max(chart.width < 400 ? 40 : 56, 12 + LETTER * Math.max(0, ...(labels ?? []).map((text) => text.length)));
  // A label that the plot's edge would cut short would read as another value.
  const values = (chart, splits, ...more) => {
    const room = (split) => chart.bbox.width / uPlot.pxRatio - chart.valToPos(split, "x") + 12;
    const half = (text) => (LETTER * Math.max(...text.split("\n").map((line) => line.length))) / 2;
    return along.values(chart, splits, ...more).map((text, at) => (half(text) > room(splits[at]) ? null : text));
  };
  return [
    { ...along, ...label, values, size: (isDate(kind) ? 38 : 24) + under, gap: 6 + under },
    { ...numberAxis((chart) => Math.min((chart.height - 40 - under) / 24, 8)), size: width },
  ];
}

const axis = () => ({ font: FONT, stroke: () => colour("muted"), ticks: { show: false }, grid: { width: 1, stroke: () => colour("line") } });

// uPlot's own ticks stop at 17 decimals, and its labels at 3. `room` is how many labels of so many letters fit.
function numberAxis(room) {
  let found;
  const splits = (chart, index, low, high) => {
    const letters = Math.max(...ticks(low, high, 6).labels.map((label) => label.length));
    return (found = ticks(low, high, Math.max(room(chart, letters), 2.5))).values;
  };
  return { ...axis(), incrs: [Number.MAX_VALUE], splits, values: () => found.labels };
}

function dateAxis(kind) {
  const values = (chart, splits, index, space, step) => {
    const parts = splits.map((split) => moment(split, step, kind));
    const letters = step >= 365 * DAY ? 4 : step >= 28 * DAY ? 7 : 10; // a year, a month or a day
    return parts.map(([day, time], at) => (!time ? day.slice(0, kind === "time of day" ? undefined : letters) : day === parts[at - 1]?.[0] ? time : `${time}\n${day}`));
  };
  const space = (chart, index, low, high) => (high - low > 700 * DAY ? 56 : high - low > 10 ? 80 : 100);
  return { ...axis(), space, lineGap: 1.2, values };
}

export function line({ colour: name, width = 1.5, bridged = false, short = false }) {
  const stroke = () => colour(name);
  // A value with a hole on either side has no line, so it needs a dot.
  const filter = (chart, index, shown) => {
    if (shown || bridged || !width) return null;
    const [values, [first, last], lone] = [chart.data[index], chart.series[0].idxs, []];
    for (let at = first; at <= last; at++) if (values[at] != null && values[at - 1] == null && values[at + 1] == null) lone.push(at);
    const every = Math.ceil(lone.length / MOST_DOTS);
    return lone.length ? lone.filter((_, at) => at % every === 0) : null;
  };
  const points = { size: 4, space: 10, fill: stroke, filter, ...(width && !bridged ? {} : { show: false }) };
  // A dense line is stroked many times faster when it is one device pixel wide, and on whole pixels.
  const paths = (chart, index, first, last) => {
    const dense = !short && last - first > 3 * chart.width;
    Object.assign(chart.series[index], dense ? { width: 1 / uPlot.pxRatio, pxAlign: 1, pxRound: Math.round } : { width, pxAlign: 0, pxRound: Number });
    return LINEAR(chart, index, first, last);
  };
  return { stroke, width, spanGaps: bridged, points, paths };
}

export function shade(chart, { stretches = [], strip, marks = [] }) {
  const { ctx: pen, bbox: { left, top, width, height } } = chart;
  const [pixel, { min, max }] = [uPlot.pxRatio, chart.scales.x];
  const across = (value) => Math.round(chart.valToPos(Math.max(min, Math.min(max, value)), "x", true));
  const shown = stretches.filter(({ from, to }) => to > min && from <= max);
  const colours = Object.fromEntries([...new Set(shown.map((stretch) => stretch.colour))].map((name) => [name, colour(name)]));
  const card = colour("card");
  let free = left; // where the last text ended
  pen.save();
  Object.assign(pen, { font: `600 ${12 * pixel}px system-ui, sans-serif`, textAlign: "left", textBaseline: "middle" });
  for (const { from, to, text, colour: name } of shown) {
    const start = across(from);
    const length = Math.max(across(to) - start, 2 * pixel);
    pen.fillStyle = colours[name] + (strip ? "1c" : "30");
    pen.fillRect(start, top, length, height);
    pen.fillStyle = colours[name];
    pen.fillRect(start, strip ? top + height + 2 * pixel : top - 3 * pixel, length, (strip ? STRIP - 2 : 3) * pixel);
    const needed = pen.measureText(text).width + 10 * pixel;
    const place = strip ? start : Math.min(start, left + width - needed);
    if (strip ? needed > length : place < free) continue;
    pen.fillStyle = strip ? card : colours[name];
    if (strip) pen.fillText(text, place + 5 * pixel, top + height + (1 + STRIP / 2) * pixel);
    else pen.fillText(text, place, top - 11 * pixel);
    free = place + needed;
  }
  pen.fillStyle = colour("muted");
  const places = new Set(marks.filter((mark) => min <= mark && mark <= max).map(across));
  for (const place of places) pen.fillRect(place - pixel, top + height - 8 * pixel, 2 * pixel, 8 * pixel);
  pen.restore();
}
