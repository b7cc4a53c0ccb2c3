// What the three panels share. Text only ever reaches the page as text.

export function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

export function shaded(node, share) {
  node.style.setProperty("--share", `${100 * share}%`);
  return node;
}

export function fill(select, names) {
  select.replaceChildren(...names.map((name) => new Option(name, name)));
}

export const gaussian = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

export class Panel {
  #turn = 0;
  #snippets = {};

  constructor(root, models) {
    this.root = root;
    this.models = models;
    root.append(document.querySelector("#snippet").content.cloneNode(true));
    fill(this.field("model"), models.map((model) => model.name));
    fill(this.field("language"), ["curl", "Python"]);
    this.field("language").onchange = () => this.snippets(this.#snippets);
    this.field("copy").onclick = () => {
      getSelection().selectAllChildren(this.find("pre"));
      navigator.clipboard?.writeText(this.find("pre").textContent);
    };
  }

  get model() {
    return this.models[this.field("model").selectedIndex];
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  field(name) {
    return this.find(`[name=${name}]`);
  }

  fail(message) {
    this.find(".error").textContent = message;
  }

  facts(values) {
    const rows = Object.entries(values).flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
    this.find("dl").replaceChildren(...rows);
  }

  snippets(byLanguage) {
    this.#snippets = byLanguage;
    this.find("pre").textContent = byLanguage[this.field("language").value] ?? "";
  }

  // Shows an answer, or null and its error, unless a newer request has been made since.
  async latest(pending, show) {
    const turn = ++this.#turn;
    const [answer, error] = await pending.then((value) => [value, ""], (problem) => [null, problem.message]);
    if (turn !== this.#turn) return;
    this.fail(error);
    show(answer);
  }

  onFile(handle) {
    const input = this.field("file");
    input.onchange = () => input.files.length && handle(input.files[0]);
    for (const kind of ["dragover", "dragleave", "drop"]) {
      this.root.addEventListener(kind, (event) => {
        event.preventDefault();
        this.root.classList.toggle("dropping", kind === "dragover");
        if (kind !== "drop") return;
        input.files = event.dataTransfer.files;
        input.onchange();
      });
    }
  }
}
