// A panel's file: choosing it, the options for reading it, and how it was read.

import { request } from "./api.js";
import { button, element, template } from "./dom.js";

const titled = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const megabytes = (bytes) => `${(bytes / 2 ** 20).toLocaleString("en", { maximumSignificantDigits: 4 })} MiB`;

export class Upload {
  file = null;
  #bytes; // a copy, since a browser refuses to send a file that has changed since it was chosen
  #last = {}; // the newest answer, and what it was asked with
  #edited = false; // an option, since the file was last sent
  #panel;
  #path;
  #own;

  // `own` are the route's parameters that the panel sets itself.
  constructor(panel, path, own) {
    [this.#panel, this.#path, this.#own] = [panel, path, own];
    panel.find(".results").before(template("upload"));
    const input = panel.field("file");
    input.onchange = () => {
      if (input.files.length) this.#choose(input.files[0]);
      input.value = ""; // or choosing the same file again would be no change
    };
    panel.field("remove").onclick = () => this.#choose(null);
    // A half-typed option is not worth sending the file for.
    this.#form.oninput = ({ target }) => {
      if (target.tagName === "SELECT") return panel.refresh();
      this.#edited = true;
      panel.hold();
      panel.say("Press Enter to read it again");
    };
    this.#form.addEventListener("focusout", () => this.#edited && panel.refresh());
    this.#form.addEventListener("keydown", ({ key }) => key === "Enter" && this.#edited && panel.refresh());
    for (const kind of ["dragover", "dragleave", "drop"]) {
      panel.root.addEventListener(kind, ({ dataTransfer }) => {
        panel.root.classList.toggle("dropping", kind === "dragover");
        if (kind === "drop" && dataTransfer.files.length) this.#choose(dataTransfer.files[0]);
      });
    }
  }

  get #form() {
    return this.#panel.find(".options");
  }

  // Those that are set.
  get options() {
    return Object.fromEntries([...new FormData(this.#form)].filter(([, value]) => value.trim()));
  }

  #choose(file) {
    if (!this.#form.length) this.#addFields();
    if (file?.name !== this.file?.name) {
      this.#form.reset(); // what suited one file may silently misread the next
      this.#panel.find(".upload details").open = false;
    }
    [this.file, this.#bytes, this.#last] = [file, null, {}];
    this.#panel.root.classList.toggle("has-file", file !== null);
    this.#panel.find(".upload h2").textContent = file?.name ?? "";
    this.#panel.refresh();
  }

  #addFields() {
    for (const { name, description, schema } of this.#panel.service.paths[this.#path].post.parameters) {
      if (this.#own.includes(name)) continue;
      const field = schema.enum
        ? element("select", new Option("automatic", ""), ...schema.enum.map((choice) => new Option(choice)))
        : Object.assign(element("input"), { placeholder: "automatic", spellcheck: false, autocapitalize: "off" });
      Object.assign(field, { name, ariaLabel: titled(name) });
      this.#form.append(element("label", titled(name), field, element("small", titled(description || " "))));
    }
  }

  // A link to the field of an option that an error names, if there is one.
  link(name) {
    const field = this.file && this.#form.elements.namedItem(name);
    if (!field) return null;
    this.#panel.find(".upload details").open = true;
    field.classList.add("named");
    return button("link", () => field.focus(), titled(name));
  }

  // The route's answer for the file. It is sent again only if something that it depends on has changed.
  async send(fields, signal) {
    const [{ file }, { model, service }] = [this, this.#panel];
    const account = this.#panel.find(".account");
    const all = { model: model.name, ...fields, ...this.options };
    const asked = JSON.stringify([all, model.version]);
    this.#edited = false;
    for (const field of this.#form) field.classList.remove("named");
    if (asked !== this.#last.asked) {
      [account.textContent, this.#last] = ["", {}];
      if (file.size > service.limits.max_body_bytes) {
        const limit = megabytes(service.limits.max_body_bytes);
        throw new Error(`${file.name} has ${megabytes(file.size)}, and the service takes ${limit}. The command line reads larger files.`);
      }
      const bytes = await (this.#bytes ??= file.arrayBuffer()).catch(() => {
        throw new Error(`The browser could not read ${file.name}. Choose it again.`);
      });
      const form = new FormData();
      for (const entry of Object.entries(all)) form.append(...entry);
      form.append("file", new Blob([bytes]), file.name);
      this.#last = { asked, answer: await request(this.#path, form, signal) };
    }
    const { answer } = this.#last;
    account.textContent = `Read as: ${answer.read.replace(`${file.name}: `, "")}`;
    return answer;
  }
}
