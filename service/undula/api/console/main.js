// The page's frame: the key, the list of models and the tabs.

import { hasKey, on, request, setKey } from "./api.js";
import { Classify } from "./classify.js";
import { Forecast } from "./forecast.js";
import { Perplexity } from "./perplexity.js";

const RETRY = 3000; // milliseconds between attempts to list the models

const [keyForm, trouble, silence] = ["key", "trouble", "silence"].map((id) => document.getElementById(id));
const keyInput = keyForm.querySelector("input");
const panels = Object.fromEntries(
  Object.entries({ classify: Classify, perplexity: Perplexity, forecast: Forecast }).map(([task, Kind]) => {
    return [task, new Kind(document.getElementById(task), load)];
  }),
);
const tabs = [...document.querySelectorAll("[role=tab]")];
const taskOf = (tab) => tab.getAttribute("aria-controls");
const offered = () => tabs.filter((tab) => !tab.hidden);
let loading, retry;

function select(wanted) {
  const chosen = wanted ?? offered().find((tab) => location.hash === `#/${taskOf(tab)}`) ?? offered()[0];
  if (chosen) history.replaceState(null, "", `#/${taskOf(chosen)}`);
  for (const tab of tabs) {
    Object.assign(tab, { ariaSelected: tab === chosen, tabIndex: tab === chosen ? 0 : -1 });
    panels[taskOf(tab)].setShown(tab === chosen);
  }
}

// Safe to call at any time: a panel asks again only if its model has changed, or it lacked the key.
async function load() {
  loading?.abort();
  clearTimeout(retry);
  const { signal } = (loading = new AbortController());
  try {
    const { models } = await request("/models", null, signal);
    const [limits, { paths }] = await Promise.all(["/limits", "/openapi.json"].map((path) => request(path, null, signal)));
    const unlocked = !keyForm.hidden;
    keyForm.hidden = true;
    for (const tab of tabs) {
      const own = models.filter((model) => model.task === taskOf(tab));
      tab.hidden = !own.length;
      panels[taskOf(tab)].offer(own, { limits, paths }, unlocked);
    }
    select();
    if (!models.length) throw new Error("No model is loaded yet. Add a bundle to the service's folder.");
    trouble.textContent = "";
  } catch (error) {
    if (signal.aborted || error.code === "unauthorized") return;
    if (offered().length && keyForm.hidden) return; // a panel says so, when it next asks
    trouble.textContent = error.message;
    retry = setTimeout(load, RETRY);
  }
}

on.silence = (silent) => {
  silence.textContent = silent ? "The service is not answering, not even a health check. This page is still waiting." : "";
};
on.unauthorized = () => {
  trouble.textContent = hasKey() ? "The service refused this API key." : "";
  keyForm.hidden = false;
  keyInput.focus();
  keyInput.select();
};
keyForm.onsubmit = (event) => {
  event.preventDefault();
  trouble.textContent = "";
  setKey(keyInput.value);
  load();
};
for (const tab of tabs) {
  tab.onclick = () => select(tab);
  tab.onkeydown = ({ key }) => {
    const [all, move] = [offered(), { ArrowLeft: -1, ArrowRight: 1 }[key]];
    if (!move) return;
    const next = all.at((all.indexOf(tab) + move) % all.length);
    select(next);
    next.focus();
  };
}
addEventListener("hashchange", () => select());
addEventListener("focus", () => keyForm.hidden && load()); // a model may have been trained meanwhile
for (const kind of ["dragover", "drop"]) {
  // The browser would leave the page to show a file that misses its panel.
  addEventListener(kind, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
load();
