import { Session } from "./api.js";
import { element, facts, fill, stretchList } from "./dom.js";
import { Log, Run } from "./log.js";
import { counted, gaussian } from "./numbers.js";
import { Panel, pause } from "./panel.js";
import { Plots } from "./plots.js";
import { curl, python } from "./snippets.js";
import { Upload } from "./upload.js";

const TICK = 40; // milliseconds between the blocks that are played
const SHOWN = 160; // blocks in view while playing
const LONGEST_PLAY = 1500; // ticks, at the speed that a log starts with: a minute
const NUMBER_BYTES = 26; // the most that a number takes in JSON
const SNIPPET_ROWS = 300;

export class Forecast extends Panel {
  #plots = new Plots(this.find("figure"));
  #source; // the model, or the answer to an upload, that the log came from
  #log;
  #next = 0; // the row to send
  #paused = false;
  #atEnd = false; // whether the view was of the forecast, which a new horizon should not undo
  #run = null;
  upload = new Upload(this, "/forecast/readings", ["model", "whole"]);

  constructor(...given) {
    super(...given);
    for (const name of ["horizon", "interval", "sensitivity", "trigger", "noise"]) {
      this.field(name).oninput = () => {
        this.field("level").value = `${this.field("noise").value}%`;
        if (this.#paused) this.refreshSoon();
        else if (name !== "noise") this.refreshSoon(this.#play);
      };
    }
    this.field("play").onclick = () => {
      if (this.state === "playing") this.#setPaused(!this.#paused);
      else if (this.state === "answered") this.refresh(this.#play);
    };
    this.field("stop").onclick = () => this.refresh();
    this.field("jump").onclick = () => this.#jump();
    this.field("end").onclick = () => this.#run && this.#zoomToEnd();
  }

  adopt() {
    const { triggers, intervals } = this.model;
    fill(this.field("trigger"), triggers);
    this.field("trigger").value = "cusum";
    this.field("interval").disabled = !intervals;
    this.field("interval").value = intervals ? "0.9" : "";
    this.field("horizon").max = this.service.limits.max_horizon;
  }

  clear() {
    if (this.#run && this.#plots.scene) this.#atEnd = this.#plots.view[0] > this.#plots.extent[0] && this.#plots.view[1] > this.#run.x.at(-1);
    this.#run = null;
    this.#plots.clear();
    this.find(".verdict").replaceChildren();
    this.#setPaused(true);
    this.field("play").ariaDisabled = true;
  }

  async answer(signal, played = false) {
    await this.#read(signal);
    const options = {
      model: this.model.name,
      horizon: this.numberIn("horizon"),
      interval: (this.numberIn("horizon") && this.numberIn("interval")) || undefined,
      sensitivity: this.numberIn("sensitivity"),
      trigger: this.field("trigger").value,
    };
    const session = new Session("/forecast", options, signal);
    try {
      this.checkVersion(await session.ready);
      await this.#follow(session, options, played, signal);
    } finally {
      session.close();
    }
    this.#setPaused(true);
    if (this.#atEnd && !played) this.#zoomToEnd();
  }

  #play(signal) {
    return this.answer(signal, true);
  }

  async #read(signal) {
    const answer = this.upload.file && (await this.upload.send({ whole: true }, signal));
    signal.throwIfAborted();
    const source = answer ?? this.model.version;
    if (source === this.#source) return;
    this.#log = answer ? new Log(this.model, answer.log, answer.planned_inputs) : Log.ofExample(this.model);
    [this.#source, this.#atEnd] = [source, false];
    if (answer?.planned_inputs) this.field("horizon").value = answer.planned_inputs.length;
    const speeds = [...this.field("speed").options].map((option) => option.value);
    this.field("speed").value = speeds.find((rows) => this.#log.length <= rows * LONGEST_PLAY) ?? speeds.at(-1);
  }

  // Sends the log once, in blocks: small ones at a pace if it is played, or else the largest that a message holds.
  async #follow(session, options, played, signal) {
    const [log, { horizon }, { max_observations, max_message_bytes }] = [this.#log, options, this.service.limits];
    const count = log.variables.length;
    const most = Math.max(1, Math.min(max_observations, Math.floor(max_message_bytes / 2 / NUMBER_BYTES / log.columns.length)));
    const fresh = log.starts.length > 1 && (await session.ask({ type: "checkpoint" })).token;
    const run = new Run(log, played);
    let plan;
    this.#setPaused(!played);
    if (!played && log.length > most) this.#plots.show(log.scene());
    for (this.#next = 0; this.#next < log.length; ) {
      const [from, due] = [this.#next, performance.now() + TICK];
      if (from && log.starts.includes(from)) {
        await session.ask({ type: "resume", token: fresh });
        run.break(from);
      }
      const block = played ? Math.min(this.numberIn("speed"), most) : most;
      const to = (this.#next = Math.min(from + block, log.endOf(from)));
      const rows = this.#noisy(log.rows(from, to));
      plan = played || to === log.length ? log.plan(to - 1, horizon) : undefined;
      run.add(from, rows, await session.ask({ type: "observe", ...split(rows, count, "readings"), planned_inputs: plan }));
      if (!played) {
        this.say(`Following the log: ${Math.floor((100 * to) / log.length)}%`);
        continue;
      }
      if (this.state !== "playing") this.state = "playing";
      this.#show(run, run.scene(Math.max(SHOWN * block, 2 * horizon), horizon, plan));
      await pause(due - performance.now(), signal);
      if (this.#paused) this.#showRequest(run, options, plan);
      else this.snippets({ note: "Pause to see the request for the forecast on screen." });
      while (this.#paused) await pause(TICK, signal);
    }
    this.#plots.clear();
    this.#show(run, run.scene(Infinity, horizon, plan));
    this.#showRequest(run, options, plan);
  }

  // Only an example gets noise. A user's values are sent as they are.
  #noisy(rows) {
    const { variables, spreads } = this.model;
    const noise = this.upload.file ? 0 : this.numberIn("noise") / 100;
    const shaken = (value, at) => (at < variables.length ? value + noise * spreads[variables[at]] * gaussian() : value);
    return noise ? rows.map((row) => row.map(shaken)) : rows;
  }

  // To the farthest of a few earlier or later places in the example.
  #jump() {
    const [{ variables, spreads }, { columns, length }] = [this.model, this.#log];
    const here = Math.min(this.#next, length - 1);
    const gap = (row) => Math.hypot(...variables.map((name, at) => (columns[at][row] - columns[at][here]) / spreads[name]));
    const places = Array.from({ length: 8 }, (_, at) => Math.floor((at * length) / 12));
    this.#next = places.sort((a, b) => gap(b) - gap(a))[0];
  }

  #setPaused(paused) {
    this.#paused = paused;
    this.field("play").textContent = paused ? "Play" : "Pause";
  }

  #zoomToEnd() {
    const [now, end] = [this.#run.x.at(-1), this.#plots.extent[1]];
    this.#plots.zoom(now - Math.max(2 * (end - now), 50 * this.#log.axis.step), end);
  }

  #show(run, scene) {
    const { last, alarms, rows, marks, ignored } = run;
    this.#run = run;
    this.#plots.update(scene);
    this.field("play").ariaDisabled = false;
    const headline = last.alarm.length ? "In alarm" : alarms.length ? counted(alarms.length, "past alarm") : "No alarm";
    this.find(".verdict").replaceChildren(
      element(alarms.length ? "output.headline.bad" : "output.headline", headline),
      element("p.bad", last.alarm.join(", ")),
      element("p.note", this.upload.file ? this.#log.account(this.upload.options.every) : "The model's own example."),
      element("p.reason", last.reason ? `No forecast: ${last.reason}` : ""),
      facts({
        "Rows followed": rows.toLocaleString("en"),
        "Last row": this.#plots.nameOf(run.x.at(-1)),
        "Re-encodings": marks.length.toLocaleString("en"),
        "Rows with an ignored value": ignored ? ignored.toLocaleString("en") : null,
      }),
      ...(alarms.length ? [element("h2", "Alarms"), stretchList(alarms, this.#plots)] : []),
    );
  }

  #showRequest(run, options, planned_inputs) {
    const count = Math.min(run.last.step + 1, this.model.readings_used + SNIPPET_ROWS, this.service.limits.max_observations);
    const rows = Array.from({ length: count }, (_, at) => run.columns.map((column) => column.at(at - count)));
    const { observations, inputs } = split(rows, this.#log.variables.length, "observations");
    this.snippets({
      curl: curl("/forecast", { ...options, observations, inputs, planned_inputs }),
      Python: python("forecast", observations, { ...options, inputs, planned_inputs }),
      note: count < run.rows ? `With the last ${counted(count, "row")}. This page sent them all, over a WebSocket.` : "",
    });
  }
}

function split(rows, count, name) {
  if (rows[0].length === count) return { [name]: rows };
  return { [name]: rows.map((row) => row.slice(0, count)), inputs: rows.map((row) => row.slice(count)) };
}
