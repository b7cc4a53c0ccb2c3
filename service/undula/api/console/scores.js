// What training measured of a model, on data that it held out.

import { element, facts, table } from "./dom.js";
import { counted, percent, rough } from "./numbers.js";

const RIVALS = {
  repeating_the_last_value: "Last value",
  repeating_the_last_season: "Last season",
  the_training_mean: "Mean",
  the_linear_model: "Linear",
};

const note = (text) => element("p.note", text);

const BY_TASK = {
  classify(scores) {
    const served = "right" in scores; // the first format has only the accuracy
    const columns = served ? { right: "Right", wrong: "Wrong", null: "No label" } : { accuracy: "Accuracy" };
    const row = ([name, entry]) => [name, entry.samples?.toLocaleString("en"), ...Object.keys(columns).map((key) => percent(entry[key]))];
    const rows = [["All", scores], ...Object.entries(scores.classes ?? {})].map(row);
    return [table(["Class", scores.unit === "windows" ? "Windows" : "Waveforms", ...Object.values(columns)], rows)];
  },

  perplexity: (scores) => [
    facts({
      "Perplexity a token": rough(scores.perplexity),
      "Perplexity a word": rough(scores.word_perplexity),
      "Bits a byte": rough(scores.bits_per_byte),
      Tokens: scores.token_count?.toLocaleString("en"),
      "Texts flagged": scores.texts > 1 ? `${scores.flagged} of ${scores.texts.toLocaleString("en")}` : null,
    }),
  ],

  forecast(scores) {
    const own = "mse" in scores ? "mse" : "error_over_variance";
    const columns = { [own]: "Model", ...RIVALS };
    const keys = Object.keys(columns).filter((key) => typeof scores[key] === "object");
    const rows = Object.keys(scores[own] ?? {}).map((steps) => [steps, ...keys.map((key) => rough(scores[key][steps]))]);
    const measure = own === "mse" ? "Mean squared error" : "Squared error over the variance in training";
    const held = scores["within_90%_interval"];
    return [
      note(`${measure}, up to each horizon, in ${counted(scores.forecasts ?? 0, "forecast")}; ${scores.failed ?? 0} were refused or cut short.`),
      table(["Horizon", ...keys.map((key) => columns[key])], rows),
      ...(held == null ? [] : [note(`The 90% band held ${percent(held)} of the readings.`)]),
    ];
  },
};

export function scoresOf({ task, scores }) {
  return Object.keys(scores).length ? BY_TASK[task](scores) : [note("This bundle holds no scores.")];
}
