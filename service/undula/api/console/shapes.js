// Waveforms to try a classifier on.

import { gaussian } from "./numbers.js";

export const DRAWN = "Draw your own";

// Each is a function of the share of the time gone.
const angle = (u) => 8 * Math.PI * u + 0.7;
export const SHAPES = {
  Chirp: (u) => Math.sin(2 * Math.PI * (2 * u + 7 * u * u)),
  "Noisy sine": (u) => Math.sin(angle(u)) + 0.15 * gaussian(),
  "Sine plus tangent": (u) => Math.max(-10, Math.min(10, Math.sin(angle(u)) + Math.tan(angle(u)))),
  Square: (u) => Math.sign(Math.sin(angle(u))) + 0.03 * gaussian(),
  Sawtooth: (u) => (5 * u) % 1,
  Ringing: (u) => Math.sin(2 * angle(u)) * Math.exp(-3 * u),
  Noise: gaussian,
  [DRAWN]: () => 0,
};

const rounded = (value) => Number(value.toFixed(3));

export const sampled = (name, length) => Array.from({ length }, (_, at) => rounded(SHAPES[name](at / length)));

// Lets a pointer draw `wave` on a chart, and calls `changed` at each move and `ended` when it lifts.
export function drawOn(chart, wave, changed, ended) {
  let pen = null;
  const stroke = ({ clientX, clientY }) => {
    const { left, top, height } = chart.over.getBoundingClientRect();
    const index = chart.posToIdx(clientX - left);
    const value = chart.posToVal(Math.max(0, Math.min(height, clientY - top)), "y");
    const [from, start] = pen ?? [index, value];
    for (let at = Math.min(from, index); at <= Math.max(from, index); at++) {
      wave[at] = rounded(from === index ? value : start + ((value - start) * (at - from)) / (index - from));
    }
    pen = [index, value];
    chart.redraw();
    changed();
  };
  chart.over.classList.add("drawable");
  chart.over.onpointerdown = (event) => {
    chart.over.setPointerCapture(event.pointerId);
    stroke(event);
  };
  chart.over.onpointermove = (event) => pen && stroke(event);
  chart.over.onlostpointercapture = () => {
    pen = null;
    ended();
  };
}
