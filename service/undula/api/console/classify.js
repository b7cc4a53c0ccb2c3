import { curl, literal, python, quote, request, upload } from "./api.js";
import { element, fill, gaussian, shaded } from "./panel.js";
import { Plot, extent } from "./plot.js";

// Each is a function of the share of the time gone.
const angle = (u) => 8 * Math.PI * u + 0.7;
const EXAMPLES = {
  Chirp: (u) => Math.sin(2 * Math.PI * (2 * u + 7 * u * u)),
  "Noisy sine": (u) => Math.sin(angle(u)) + 0.15 * gaussian(),
  "Sine plus tangent": (u) => Math.max(-10, Math.min(10, Math.sin(angle(u)) + Math.tan(angle(u)))),
  Square: (u) => Math.sign(Math.sin(angle(u))) + 0.03 * gaussian(),
  Sawtooth: (u) => (5 * u) % 1,
  Ringing: (u) => Math.sin(2 * angle(u)) * Math.exp(-3 * u),
  Noise: gaussian,
  "Blank, to draw on": () => 0,
};

export function start(panel) {
  const canvas = panel.find("canvas");
  const plot = new Plot(canvas);
  let wave = [];
  let signals = [];
  let pen = null;

  function draw(channels, y = extent(channels.flat())) {
    const colours = ["accent", "ahead", "alarm", "muted"];
    const series = channels.map((values, index) => ({
      points: values.map((value, at) => [at, value]),
      colour: colours[index % colours.length],
    }));
    plot.draw({ x: [0, channels[0].length - 1], y, series });
  }

  function show(result) {
    if (result?.error) panel.fail(result.error);
    const ranked = Object.entries(result?.probabilities ?? {}).sort((a, b) => b[1] - a[1]);
    const bar = ([label, p]) => shaded(element("li", element("span", label), `${(100 * p).toFixed(1)}%`), p);
    panel.field("label").value = ranked.length ? (result.label ?? "None that it knows") : "";
    panel.find(".bars").classList.toggle("unsure", result?.label === null);
    panel.find(".bars").replaceChildren(...ranked.slice(0, 6).map(bar));
  }

  function classify() {
    const { name, channels } = panel.model;
    const rounded = wave.map((value) => Number(value.toFixed(3)));
    const waveform = channels > 1 ? Array(channels).fill(rounded) : rounded;
    panel.field("signal").parentElement.hidden = true;
    panel.field("file").value = "";
    panel.snippets({
      curl: curl("/classify", `-d ${quote(literal({ model: name, waveform }))}`),
      Python: python(`waveform = ${literal(waveform)}`, `print(client.classify(waveform, ${literal(name)}))`),
    });
    panel.latest(request("/classify", { model: name, waveform }), show);
  }

  function pickExample() {
    const length = panel.model.length ?? 256;
    wave = Array.from({ length }, (_, at) => EXAMPLES[panel.field("example").value](at / length));
    draw([wave]);
    classify();
  }

  function pickSignal() {
    const result = signals[panel.field("signal").selectedIndex];
    panel.fail("");
    draw(result.preview ?? [[]]);
    show(result);
  }

  panel.onFile((file) => {
    const { name } = panel.model;
    panel.snippets({
      curl: curl("/classify/file", `--form-string ${quote(`model=${name}`)}`, `-F ${quote(`file=@${literal(file.name)}`)}`),
      Python: python(`print(client.classify_file(${literal(file.name)}, ${literal(name)}))`),
    });
    panel.latest(upload("/classify/file", file, { model: name, preview: 1200 }), (answer) => {
      signals = answer?.results ?? [];
      fill(panel.field("signal"), signals.map((signal) => signal.name));
      panel.field("signal").parentElement.hidden = !answer;
      if (answer) return pickSignal();
      draw([[]]);
      show(null);
    });
  });

  function stroke(event) {
    const [at, value] = plot.locate(event);
    const index = Math.max(0, Math.min(wave.length - 1, Math.round(at)));
    const [from, start] = pen ?? [index, value];
    for (let i = Math.min(from, index); i <= Math.max(from, index); i++) {
      wave[i] = from === index ? value : start + ((value - start) * (i - from)) / (index - from);
    }
    pen = [index, value];
    draw([wave], plot.scene.y);
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    draw([wave]);
    stroke(event);
  };
  canvas.onpointermove = (event) => pen && stroke(event);
  canvas.onlostpointercapture = () => {
    pen = null;
    classify();
  };
  fill(panel.field("example"), Object.keys(EXAMPLES));
  panel.field("example").onchange = pickExample;
  panel.field("model").onchange = () => (panel.field("file").value ? panel.field("file").onchange() : pickExample());
  panel.field("signal").onchange = pickSignal;
  pickExample();
}
