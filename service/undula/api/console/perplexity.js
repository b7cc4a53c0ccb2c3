import { request } from "./api.js";
import { element, facts, styled } from "./dom.js";
import { Panel } from "./panel.js";
import { curl, python } from "./snippets.js";

const DARKEST = 14; // nats
const PAGE = 1000; // tokens shaded at a time: laying out a book's worth at once would freeze the tab

const FLAGS = {
  surprising: ["Surprising", "The text, or a part of it, is unlike what the model was trained on."],
  repetitive: ["Repetitive", "The text repeats itself, which makes it easy to predict but not worth keeping."],
};

export class Perplexity extends Panel {
  #tokens = this.find(".tokens");

  constructor(...given) {
    super(...given);
    this.field("text").oninput = () => this.refreshSoon();
    this.field("raw").onchange = () => this.refresh();
  }

  adopt() {}

  clear() {
    this.#tokens.onscroll = null;
    this.#tokens.replaceChildren();
    this.find(".verdict").replaceChildren();
  }

  async answer(signal) {
    const text = this.field("text").value;
    const options = { model: this.model.name, per_token: true, raw: this.field("raw").checked || undefined };
    this.snippets({ curl: curl("/perplexity", { ...options, text }), Python: python("perplexity", text, options) });
    const score = await request("/perplexity", { ...options, text }, signal);
    this.checkVersion(score);
    this.find(".verdict").replaceChildren(...verdict(score));
    const pages = shaded(text, score.tokens);
    const extend = () => {
      const box = this.#tokens;
      if (box.scrollHeight - box.scrollTop < 3 * Math.max(box.clientHeight, 1)) box.append(...(pages.next().value ?? []));
    };
    this.#tokens.onscroll = extend;
    extend();
  }
}

// The text as spans, a page at a time.
function* shaded(text, tokens) {
  const characters = [...text]; // offsets count code points, and JavaScript's indices do not
  let [spans, done] = [[], 0];
  for (let at = 0; at < tokens.length; ) {
    let { end, log_probability: nats } = tokens[at++];
    // An empty token is the rest of the character before it.
    for (; at < tokens.length && tokens[at].end <= Math.max(end, done); at++) nats += tokens[at].log_probability;
    const span = element("span", characters.slice(done, (done = Math.max(end, done))).join(""));
    span.title = `${(-nats / Math.LN2).toFixed(1)} bits`;
    spans.push(styled(span, { share: Math.min(-nats / DARKEST, 1) ** 2 }));
    if (spans.length === PAGE) yield spans.splice(0);
  }
  yield [...spans, characters.slice(done).join("")];
}

function verdict({ flag, percentile, perplexity, bits_per_byte, token_count, log_likelihood }) {
  const [headline, meaning] = FLAGS[flag] ?? ["Not flagged"];
  const fixed = (value, digits) => value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return [
    element(flag ? "output.headline.bad" : "output.headline", headline),
    element("p", [meaning, standing(percentile)].filter(Boolean).join(" ")),
    facts({
      Percentile: fixed(percentile, 1),
      Perplexity: fixed(perplexity, 1),
      "Bits a byte": fixed(bits_per_byte, 3),
      Tokens: fixed(token_count, 0),
      "Log-likelihood, nats": fixed(log_likelihood, 1),
    }),
  ];
}

function standing(percentile) {
  if (percentile == null) return "This model stores no held-out scores to compare with, so it can flag only repetition.";
  const [way, share] = percentile < 50 ? ["easier", 100 - percentile] : ["harder", percentile];
  return `It is ${way} to predict than ${share >= 99.5 ? "nearly all" : `${Math.round(share)}%`} of the model's held-out texts of like length.`;
}
