import { curl, literal, python, quote, request } from "./api.js";
import { element, shaded } from "./panel.js";

const DARKEST = 14; // nats

export function start(panel) {
  let timer;

  function show(text, answer) {
    const characters = [...text]; // offsets count code points, and JavaScript's indices do not
    const spans = [];
    for (const { start, end, log_probability } of answer?.tokens ?? []) {
      if (start < end) spans.push({ text: characters.slice(start, end).join(""), nats: 0 });
      spans.at(-1).nats -= log_probability; // an empty token is the rest of the character before it
    }
    const shade = ({ text, nats }) => {
      const span = Object.assign(element("span", text), { title: `${(nats / Math.LN2).toFixed(1)} bits` });
      return shaded(span, 0.75 * Math.min(nats / DARKEST, 1) ** 2);
    };
    const fragment = new DocumentFragment();
    for (const span of spans) fragment.append(shade(span));
    panel.find(".tokens").replaceChildren(fragment);
    panel.field("perplexity").value = answer?.perplexity.toLocaleString("en", { maximumFractionDigits: 1 }) ?? "";
    panel.facts(
      answer
        ? {
            Tokens: answer.token_count,
            "Bits a byte": answer.bits_per_byte.toFixed(3),
            "Log-likelihood, nats": answer.log_likelihood.toFixed(1),
          }
        : {},
    );
  }

  function score() {
    const body = { model: panel.model.name, text: panel.field("text").value, per_token: true };
    panel.snippets({
      curl: curl("/perplexity", `-d ${quote(literal(body))}`),
      Python: python(`print(client.perplexity(${literal(body.text)}, ${literal(body.model)}, per_token=True))`),
    });
    panel.latest(request("/perplexity", body), (answer) => show(body.text, answer));
  }

  panel.field("text").oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(score, 150);
  };
  panel.field("model").onchange = score;
  score();
}
