// A figure's plots, which share their x axis, cursor and zoom. uPlot draws them.
//
// A scene is {x: {values, name, kind, step}, rows}. A row is one plot:
//   {name, series: [{name, values, colour, width, bridged, short}], heading, band, stretches, strip, marks, range}
// `band` holds the indices of two series. A stretch is {from, to, text, colour}, shaded over the plot's height, and with
// `strip` also solid under it. `marks` are values of x. A null value is a hole, unless the series is `bridged`.
// A `short` series has few values, however many the others have.

import { element, template } from "./dom.js";
import { isDate, moment, number, padded } from "./numbers.js";
import { HEADROOM, axes, colour, line, shade } from "./strokes.js";

const FEWEST = 8; // steps in the closest view

export class Plots {
  charts = [];
  scene = null;
  #box;

  constructor(figure) {
    this.#box = figure.querySelector(".plots");
    figure.querySelector("figcaption").append(template("zoom"));
    for (const tool of figure.querySelectorAll(".zoom button")) {
      const { shift = 0, times = 1 } = tool.dataset;
      tool.onclick = () => {
        if (!this.scene) return;
        const [from, to] = this.view;
        const [middle, half] = [(from + to) / 2 + shift * (to - from), (times * (to - from)) / 2];
        this.zoom(middle - half, middle + half);
      };
    }
    new ResizeObserver(() => requestAnimationFrame(() => this.#fit())).observe(this.#box);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.charts.forEach((chart) => chart.redraw(false));
  }

  get extent() {
    const { values, step } = this.scene.x;
    return [values[0], Math.max(values.at(-1), values[0] + step)];
  }

  get view() {
    const { min, max } = this.charts[0].scales.x;
    return [min, max];
  }

  // A value of x, as text.
  nameOf(value) {
    const { kind, step } = this.scene.x;
    return isDate(kind) ? moment(value, step, kind).join(" ") : number(value, step % 1 ? step / 10 : 1).replace(/\.0+$|(\.\d*?)0+$/, "$1");
  }

  clear() {
    for (const chart of this.charts.splice(0)) chart.destroy();
    this.#box.replaceChildren();
    this.scene = null;
  }

  show(scene) {
    this.clear();
    this.scene = scene;
    this.#box.dataset.count = Math.min(scene.rows.length, 3);
    const frames = scene.rows.map(({ name, heading }) => {
      const title = element("div.title", ...(heading ? [heading] : []), element("h3", name), element("span.readout"));
      return element("div.plot", title, Object.assign(element("div.chart"), { role: "img", ariaLabel: `A plot of ${name}` }));
    });
    this.#box.append(...frames);
    const size = sizeOf(frames[0].lastChild);
    this.charts = frames.map((frame, index) => new uPlot({ ...size, ...this.#options(index, frame) }, this.#data(index), frame.lastChild));
  }

  // New values for the same rows and series.
  update(scene) {
    if (!this.scene) return this.show(scene);
    this.scene = scene;
    this.charts.forEach((chart, index) => chart.setData(this.#data(index)));
  }

  zoom(from, to) {
    const [first, last] = this.extent;
    const span = Math.min(Math.max(to - from, FEWEST * this.scene.x.step), last - first);
    const min = span < last - first ? Math.max(first, Math.min((from + to - span) / 2, last - span)) : first;
    for (const chart of this.charts) chart.setScale("x", { min, max: min + span });
  }

  #fit() {
    for (const chart of this.charts) {
      const size = sizeOf(chart.root.parentNode);
      if (this.#box.clientWidth && (size.width !== chart.width || size.height !== chart.height)) chart.setSize(size);
    }
  }

  #data(index) {
    return [this.scene.x.values, ...this.scene.rows[index].series.map(({ values }) => values)];
  }

  #options(index, frame) {
    const [{ x, rows }, row] = [this.scene, () => this.scene.rows[index]];
    const { series, band, range, stretches, strip } = row();
    return {
      legend: { show: false },
      padding: [stretches && !strip ? HEADROOM : 6, 12, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: {
        x: { time: isDate(x.kind), range: (chart, low, high) => (high > low ? [low, high] : this.extent) },
        y: { range: (chart, low, high) => range ?? padded(low, high) },
      },
      axes: axes(x, { named: index === rows.length - 1, strip }),
      series: [{}, ...series.map(line)],
      bands: band ? [{ series: band.map((at) => at + 1), fill: () => colour(series[band[0]].colour) + "38" }] : [],
      cursor: {
        y: false,
        drag: { x: !range, setScale: false, dist: 6 },
        bind: { dblclick: () => () => this.zoom(...this.extent) },
        sync: { key: this.#box.closest("section").id, filters: { pub: (type) => type === "mousemove" } },
      },
      hooks: {
        drawAxes: [(chart) => shade(chart, row())],
        setCursor: [(chart) => (frame.querySelector(".readout").textContent = this.#readout(chart, row()))],
        setSelect: [
          (chart) => {
            const { left, width } = chart.select;
            if (width) this.zoom(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
            for (const each of this.charts) each.setSelect({ width: 0, height: 0 }, false);
          },
        ],
      },
    };
  }

  #readout({ cursor: { idx }, scales: { y } }, { series, stretches = [] }) {
    const at = this.scene.x.values[idx];
    if (at == null) return "";
    const known = series.filter(({ values }) => values[idx] != null);
    const parts = known.map(({ name, values }) => `${name ? `${name} ` : ""}${number(values[idx], (y.max - y.min) / 1000)}`);
    const within = stretches.filter(({ from, to }) => from <= at && at < to).map(({ text }) => text);
    return `${this.nameOf(at)}: ${[...(parts.length ? parts : ["no value"]), ...within].join(", ")}`;
  }
}

const sizeOf = (node) => ({ width: Math.max(node.clientWidth, 200), height: Math.max(node.clientHeight, 100) });
