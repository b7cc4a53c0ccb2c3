import { request, setKey } from "./api.js";
import * as classify from "./classify.js";
import * as forecast from "./forecast.js";
import { Panel } from "./panel.js";
import * as perplexity from "./perplexity.js";

const TASKS = { classify, perplexity, forecast };
const keyForm = document.querySelector("#key");
const trouble = document.querySelector("#trouble");
const task = (tab) => tab.getAttribute("aria-controls");
let tabs = [...document.querySelectorAll("[role=tab]")];

function select(chosen) {
  for (const tab of tabs) {
    Object.assign(tab, { ariaSelected: tab === chosen, tabIndex: tab === chosen ? 0 : -1 });
    document.getElementById(task(tab)).hidden = tab !== chosen;
  }
  history.replaceState(null, "", `#/${task(chosen)}`);
}

function show(models) {
  for (const tab of tabs) {
    const own = models.filter((model) => model.task === task(tab));
    tab.hidden = !own.length;
    if (own.length) TASKS[task(tab)].start(new Panel(document.getElementById(task(tab)), own));
  }
  tabs = tabs.filter((tab) => !tab.hidden);
  tabs.forEach((tab, index) => {
    tab.onclick = () => select(tab);
    tab.onkeydown = ({ key }) => {
      const next = tabs.at({ ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length }[key] ?? index);
      select(next);
      next.focus();
    };
  });
  if (tabs.length) select(tabs.find((tab) => location.hash === `#/${task(tab)}`) ?? tabs[0]);
  else trouble.textContent = "No model is loaded. Add a bundle to the service's folder, then reload this page.";
}

async function open(keyGiven) {
  try {
    const { models } = await request("/models");
    keyForm.hidden = true;
    trouble.textContent = "";
    show(models);
  } catch (error) {
    keyForm.hidden = error.code !== "unauthorized";
    trouble.textContent = keyGiven || keyForm.hidden ? error.message : "";
    keyForm.querySelector("input").focus();
  }
}

keyForm.onsubmit = (event) => {
  event.preventDefault();
  setKey(keyForm.querySelector("input").value);
  open(true);
};
open(false);
