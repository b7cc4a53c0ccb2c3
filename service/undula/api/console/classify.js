import { request } from "./api.js";
import { button, element, fill, stretchList, styled } from "./dom.js";
import { counted, isDate, number, percent } from "./numbers.js";
import { Panel } from "./panel.js";
import { Plots } from "./plots.js";
import { DRAWN, SHAPES, drawOn, sampled } from "./shapes.js";
import { curl, curlFile, python } from "./snippets.js";
import { Upload } from "./upload.js";

const PREVIEW = 2_000_000; // points: the most that the service sends
const PAGE = 8; // signals on screen at once
const HUES = 7; // --hue0 and on, in the style sheet
const UNKNOWN = "None that it knows";

export class Classify extends Panel {
  #plots = new Plots(this.find("figure"));
  #wave = [];
  #answer = null; // shaped as a file's, also for an example
  #drawing = false;
  #limit = 1;
  upload = new Upload(this, "/classify/file", ["model", "preview", "novelty_limit"]);

  constructor(...given) {
    super(...given);
    fill(this.field("example"), Object.keys(SHAPES));
    this.field("example").onchange = () => {
      this.adopt();
      this.refresh();
    };
    this.field("limit").oninput = () => this.refreshSoon();
    this.field("signal").onchange = () => this.#show();
  }

  adopt() {
    const { length, window } = this.model;
    this.#wave = sampled(this.field("example").value, length ?? window ?? 256);
  }

  clear() {
    if (!this.#drawing) this.#plots.clear();
    this.find(".verdict").replaceChildren();
    this.find("figcaption .note").textContent = "";
    this.field("signal").parentElement.hidden = true;
  }

  async answer(signal) {
    this.#limit = this.numberIn("limit");
    const options = this.#limit === 1 ? {} : { novelty_limit: this.#limit };
    this.#answer = await (this.upload.file ? this.#ofFile(options, signal) : this.#ofExample(options, signal));
    signal.throwIfAborted();
    const { results } = this.#answer;
    if (results.length === 1 && results[0].error) throw new Error(results[0].error);
    fill(this.field("signal"), results.map((result) => result.name));
    this.field("signal").parentElement.hidden = results.length < 2;
    this.checkVersion(this.#answer);
    this.#show();
  }

  #ofFile(options, signal) {
    const [{ name }, all] = [this.upload.file, { model: this.model.name, ...options, ...this.upload.options }];
    this.snippets({
      curl: curlFile("/classify/file", name, all),
      Python: python("classify_file", name, all),
      note: "Run it in the file's folder.",
    });
    return this.upload.send({ ...options, preview: PREVIEW }, signal);
  }

  async #ofExample(options, signal) {
    const { name: model, channels, channel_names } = this.model;
    const preview = Array(channels).fill(this.#wave);
    const waveform = channels > 1 ? preview : this.#wave;
    const input = { name: this.field("example").value, samples: this.#wave.length, preview, channel_names: channels > 1 ? channel_names : [] };
    this.snippets({
      curl: curl("/classify", { model, ...options, waveform }),
      Python: python("classify", waveform, { model, ...options }),
    });
    this.#draw([input]);
    const answer = await request("/classify", { model, ...options, waveform }, signal);
    return { version: answer.version, results: [{ ...input, ...answer }] };
  }

  // The chosen signal's verdict, and the plots of the signals around it.
  #show() {
    const { results, time } = this.#answer;
    const chosen = this.field("signal").selectedIndex;
    const alike = results.every(({ samples }) => samples === results[0].samples);
    const first = alike ? chosen - (chosen % PAGE) : chosen;
    const shown = results.slice(first, first + (alike ? PAGE : 1));
    const chip = (result, at) => {
      const choose = () => {
        this.field("signal").selectedIndex = first + at;
        this.#show();
        this.find(".chip[aria-pressed=true]").focus({ preventScroll: true });
      };
      return Object.assign(button("chip", choose, summary(result)), { ariaPressed: first + at === chosen });
    };
    const stated = this.upload.options.sample_rate ? null : time; // a rate that is given overrules the file's
    if (this.upload.file || results[0].segments) this.#draw(shown, stated, results.length > 1 ? chip : null);
    this.find(".verdict").replaceChildren(...this.#verdict(results[chosen], axisOf(results[chosen], stated)));
    const [{ samples, preview }] = shown;
    const notes = [
      shown.length < results.length && `${counted(shown.length, "signal")} of ${results.length.toLocaleString("en")}; choose others under Signal.`,
      preview[0].length < samples && `An outline of ${counted(samples, "sample")}: the lowest and highest of each few.`,
      !this.upload.file && !this.model.labels.includes("sin") && "The examples are plain shapes: try this model on a recording.",
      this.#isDrawn ? "Draw on the plot." : "Drag across a plot to zoom.",
    ];
    this.find("figcaption .note").textContent = notes.filter(Boolean).join(" ");
  }

  get #isDrawn() {
    return !this.upload.file && this.field("example").value === DRAWN;
  }

  #draw(results, time, chip) {
    const [{ samples, preview }] = results;
    const axis = axisOf(results[0], time);
    const step = (axis.step * samples) / preview[0].length;
    const values = new Float64Array(preview[0].length).map((_, at) => axis.start + at * step);
    const rows = results.flatMap((result, index) =>
      result.preview.map((values, channel) => ({
        name: nameOf(result, channel),
        heading: channel === 0 && chip?.(result, index),
        series: [{ values, colour: result.segments ? "trace" : "accent" }],
        stretches: result.segments && this.#stretches(result, axis),
        strip: Boolean(result.segments),
        range: this.#isDrawn ? [-1.2, 1.2] : null,
      })),
    );
    this.#plots.show({ x: { ...axis, values }, rows });
    const changed = () => {
      this.#drawing = true;
      this.hold();
      this.say("");
      this.#drawing = false;
    };
    if (this.#isDrawn) for (const chart of this.#plots.charts) drawOn(chart, this.#wave, changed, () => this.refresh());
  }

  #hue(label) {
    return label === null ? "alarm" : `hue${this.model.labels.indexOf(label) % HUES}`;
  }

  #stretches({ segments }, { start, step }) {
    return segments.map((segment) => ({
      from: start + segment.start * step,
      to: start + segment.end * step,
      text: segment.label ?? "no label",
      colour: this.#hue(segment.label),
    }));
  }

  #verdict(result, axis) {
    if (result.error) return [element("output.headline.bad", "Refused"), element("p", ...this.explain(result.error))];
    const { label, novelty, probabilities, segments, samples } = result;
    const unlabelled = (segments ?? [result]).some((part) => part.label === null);
    const headline = element(unlabelled ? "output.headline.bad" : "output.headline", summary(result));
    if (segments?.length > 1) {
      const shares = new Map();
      for (const { start, end, label } of segments) shares.set(label, (shares.get(label) ?? 0) + (end - start) / samples);
      const rows = [...shares].map(([label, share]) => [label ?? "no label", share, this.#hue(label)]);
      const highest = gauge(novelty, this.#limit, "Highest novelty");
      const timeline = stretchList(this.#stretches(result, axis), this.#plots);
      return [headline, highest, element("h2", "Share of the time"), bars(rows), element("h2", "Timeline"), timeline];
    }
    const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, 5);
    if (label !== null) return [headline, gauge(novelty, this.#limit), element("h2", "Among the labels it knows"), bars(ranked)];
    const nearest = `It is too unlike what the model was trained on. The nearest label is ${ranked[0][0]}, but that is no answer.`;
    return [headline, gauge(novelty, this.#limit), element("p.note", nearest)];
  }
}

const summary = ({ error, label, segments }) => (error ? "Refused" : (label ?? (segments?.length > 1 ? "Changes over time" : UNKNOWN)));

function nameOf({ name, preview, channel_names = [] }, channel) {
  const title = channel_names[channel] ?? "";
  if (/^[^(]/.test(title)) return title;
  return `${preview.length > 1 ? `Channel ${channel + 1}` : name} ${title}`.trim(); // at most a unit is known
}

function axisOf({ sample_rate }, time) {
  if (time && (time.kind === "number" || isDate(time.kind))) return time;
  return { name: sample_rate ? "Time (s)" : "Sample", kind: "number", start: 0, step: 1 / (sample_rate ?? 1) };
}

// The limit stands in the middle. The figure is rounded down, so that it reaches the limit only when the novelty does.
function gauge(novelty, limit, name = "Novelty") {
  const bar = styled(element(novelty < limit ? "div.gauge" : "div.gauge.bad"), { share: percent(Math.min(novelty / limit / 2, 1)) });
  const figures = element("p.pair", element("span", name), element("b", number(Math.floor((100 * novelty) / limit) * (limit / 100), limit / 100)));
  return element("div.novelty", figures, bar, element("p.note", `No label at ${limit} or more`));
}

function bars(rows) {
  const bar = ([name, share, hue = "accent"]) => {
    return styled(element("li.pair", element("span", name), percent(share)), { share: percent(share), colour: `var(--${hue})` });
  };
  return element("ol.bars", ...rows.map(bar));
}
