import { curl, literal, python, quote, socket, upload } from "./api.js";
import { element, fill, gaussian } from "./panel.js";
import { Plot, extent } from "./plot.js";

const HORIZON = 60;
const SHOWN = 160; // readings
const PAUSE = 40; // milliseconds between readings

export function start(panel) {
  const drift = new Plot(panel.find(".drift"));
  let recording, plots, session, history, position, alarms, timer;
  let playing = false;
  let sent = null; // the reading that awaits its reply

  function draw() {
    const { variables } = panel.model;
    const last = history.at(-1);
    const now = Math.max(last?.step ?? 0, SHOWN);
    const marks = history.filter((entry) => entry.reencoded).map((entry) => entry.step);
    const trace = (pick) => history.map((entry) => [entry.step, pick(entry)]);
    plots.forEach(({ plot, y }, v) => {
      const ahead = (last?.forecast ?? []).map((row, index) => [last.step + 1 + index, row[v]]);
      const series = [
        { points: trace((entry) => entry.reading[v]), colour: "muted", dots: true },
        { points: trace((entry) => entry.state?.[v]), colour: "accent" },
        { points: ahead, colour: "ahead" },
      ];
      plot.draw({ x: [now - SHOWN, now + HORIZON], y, series, marks, title: variables[v] });
    });
    const series = [
      { points: [[now - SHOWN, 1], [now, 1]], colour: "alarm" },
      { points: trace((entry) => Math.max(0, Math.min(entry.drift, 2))), colour: "accent" },
    ];
    drift.draw({ x: [now - SHOWN, now], y: [0, 2], series });
    panel.facts({ Step: last?.step ?? "–", Drift: last?.drift.toFixed(2) ?? "–", "Re-encodings": alarms });
    panel.find(".reason").textContent = last?.reason ?? "";
  }

  function send() {
    if (!playing || sent || session?.readyState !== WebSocket.OPEN) return;
    const { variables, spreads } = panel.model;
    const noise = panel.field("noise").value / 100;
    position = (position + 1) % recording.length;
    sent = recording[position].map((value, v) => value + noise * spreads[variables[v]] * gaussian());
    session.send(JSON.stringify({ type: "observe", values: sent }));
  }

  function connect() {
    const options = { model: panel.model.name, horizon: HORIZON, trigger: panel.field("trigger").value };
    [history, alarms, sent] = [[], 0, null];
    panel.fail("");
    session = socket(`/forecast?${new URLSearchParams(options)}`);
    session.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.type === "ready") return;
      if (reply.type === "forecast") {
        history = [...history.slice(1 - SHOWN), { ...reply, reading: sent }];
        alarms += reply.reencoded;
        draw();
      }
      sent = null;
      if (reply.type !== "error") return;
      panel.fail(reply.error);
      play(false);
    };
    session.onclose = () => {
      if (!panel.find(".error").textContent) panel.fail("The connection closed. Play starts a new session.");
      session = null;
      play(false);
    };
  }

  function play(on) {
    playing = on;
    panel.field("play").textContent = on ? "Pause" : "Play";
    clearInterval(timer);
    if (on && !session) connect();
    if (on) timer = setInterval(send, PAUSE);
  }

  function load(rows) {
    const { name, variables, readings_needed } = panel.model;
    if (session) Object.assign(session, { onmessage: null, onclose: null }).close();
    [recording, position, history, alarms, session] = [rows, -1, [], 0, null];
    plots = variables.map((variable, v) => {
      const canvas = Object.assign(element("canvas"), { role: "img", ariaLabel: `Readings and forecast of ${variable}` });
      return { plot: new Plot(canvas), y: extent(extent(rows.map((row) => row[v]))) };
    });
    panel.find(".variables").replaceChildren(...plots.map(({ plot }) => plot.canvas));
    const trigger = panel.field("trigger").value;
    const observations = rows.slice(0, readings_needed + 2);
    panel.snippets({
      curl: curl("/forecast", `-d ${quote(literal({ model: name, horizon: HORIZON, trigger, observations }))}`),
      Python: python(
        `with client.stream(${literal(name)}, horizon=${HORIZON}, trigger=${literal(trigger)}) as session:`,
        `    for reading in ${literal(observations)}:`,
        "        print(session.observe(reading).forecast)",
      ),
    });
    draw();
    play(playing);
  }

  function pickModel() {
    fill(panel.field("trigger"), panel.model.triggers);
    panel.field("trigger").value = "cusum";
    panel.field("file").value = "";
    panel.fail("");
    load(panel.model.example);
  }

  // To the farthest of a few other places in the recording.
  function jump() {
    const spreads = panel.model.variables.map((variable) => panel.model.spreads[variable]);
    const here = recording[Math.max(position, 0)];
    const gap = (at) => Math.hypot(...recording[at].map((value, v) => (value - here[v]) / spreads[v]));
    const places = Array.from({ length: 8 }, () => Math.floor(Math.random() * recording.length * 0.7));
    position = places.sort((a, b) => gap(b) - gap(a))[0];
  }

  panel.onFile((file) => {
    const pending = upload("/forecast/readings", file, { model: panel.model.name, every: panel.field("every").value });
    panel.latest(pending, (answer) => answer && load(answer.observations));
  });
  panel.field("every").onchange = () => panel.field("file").onchange();
  panel.field("model").onchange = pickModel;
  panel.field("trigger").onchange = () => load(recording);
  panel.field("noise").oninput = () => (panel.field("level").value = `${panel.field("noise").value}%`);
  panel.field("play").onclick = () => play(!playing);
  panel.field("jump").onclick = jump;
  panel.field("noise").oninput();
  pickModel();
}
