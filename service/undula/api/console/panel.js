// What the panels share, and their one rule: an answer on screen belongs to the input on screen.
// Every change of input goes through `hold`, which drops the old answer and aborts whatever would bring one.
//
// A subclass has `adopt()` for a new model, `clear()` to take its answer down, and `async answer(signal)`.

import { element, fill, template } from "./dom.js";
import { scoresOf } from "./scores.js";

const TYPING = 250; // milliseconds

export class Panel {
  #models = [];
  #adopted; // the name and version of the model that the controls are set for
  #attempt = new AbortController();
  #snippets = {};
  #reload;

  constructor(root, reload) {
    [this.root, this.#reload] = [root, reload];
    this.find(".controls").after(template("failure"));
    this.find("figure").append(template("status"));
    root.append(template("footer"));
    this.field("model").onchange = () => this.#adopt();
    this.field("retry").onclick = () => this.refresh();
    this.field("language").onchange = () => this.snippets(this.#snippets);
    this.field("copy").onclick = () => {
      getSelection().selectAllChildren(this.find("pre"));
      navigator.clipboard?.writeText(this.find("pre").textContent).catch(() => {}); // it is selected, at least
    };
  }

  get model() {
    return this.#models[this.field("model").selectedIndex];
  }

  get state() {
    return this.root.dataset.state;
  }

  // pending, playing, answered or failed
  set state(state) {
    this.root.dataset.state = state;
    this.find(".results").ariaBusy = state === "pending";
    this.say(state === "pending" ? "Working…" : "");
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  field(name) {
    return this.find(`[name=${name}]`);
  }

  // A control's value, once the browser's own checks pass.
  numberIn(name) {
    const field = this.field(name);
    if (!field.validity.valid) throw new Error(`${field.labels[0].firstChild.textContent.trim()}: ${field.validationMessage}`);
    return Number(field.value);
  }

  say(progress) {
    this.find("[role=status]").textContent = progress;
  }

  offer(models, service, unlocked) {
    const names = (list) => list.map((model) => model.name);
    const chosen = this.model?.name;
    if (String(names(models)) !== String(names(this.#models))) fill(this.field("model"), names(models));
    if (names(models).includes(chosen)) this.field("model").value = chosen;
    [this.#models, this.service] = [models, service];
    if (unlocked && this.state === "failed" && !this.#isStale() && this.model) this.refresh();
  }

  // A panel asks nothing until it is seen.
  setShown(shown) {
    this.root.hidden = !shown;
    if (shown && this.#isStale()) this.#adopt();
  }

  #isStale() {
    return this.#adopted !== `${this.model?.name} ${this.model?.version}`;
  }

  #adopt() {
    this.#adopted = `${this.model.name} ${this.model.version}`;
    this.find(".scores").replaceChildren(...scoresOf(this.model));
    this.adopt();
    this.refresh();
  }

  // The service's model may have been replaced since it was listed.
  checkVersion({ version }) {
    if (version !== this.model.version) this.#reload();
  }

  hold() {
    this.#attempt.abort();
    this.#attempt = new AbortController();
    this.state = "pending";
    this.find("[role=alert]").replaceChildren();
    this.snippets({});
    this.clear();
    return this.#attempt.signal;
  }

  async refresh(answer = this.answer) {
    const signal = this.hold();
    try {
      await answer.call(this, signal);
      if (!signal.aborted) this.state = "answered";
    } catch (error) {
      if (signal.aborted) return;
      this.clear();
      this.state = "failed";
      this.find("[role=alert]").replaceChildren(...this.explain(error.message));
      if (error.code?.includes("model")) this.#reload();
    }
  }

  // For typing: the answer goes at once, and is asked for when the keys rest.
  refreshSoon(answer = this.answer) {
    this.refresh((signal) => pause(TYPING, signal).then(() => answer.call(this, signal)));
  }

  // An error names options in backticks. Those that the page has become links to their fields.
  explain(message) {
    return message.split(/`(\w+)`/).map((part, index) => {
      return index % 2 ? (this.upload?.link(part) ?? element("code", part)) : part;
    });
  }

  snippets(byLanguage) {
    this.#snippets = byLanguage;
    this.find("pre").textContent = byLanguage[this.field("language").value] ?? "";
    this.find(".snippet .note").textContent = byLanguage.note ?? "";
  }
}

// Resolves after so many milliseconds, or throws if `signal` was aborted by then.
export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}
