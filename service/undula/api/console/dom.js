// Building the page. Text only ever reaches it as text.

// `kind` is a tag, with its classes after dots.
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  node.append(...children);
  return node;
}

export const button = (kind, onclick, ...children) => Object.assign(element(`button.${kind}`, ...children), { onclick });

export const template = (id) => document.getElementById(id).content.cloneNode(true);

export function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(`--${name}`, value);
  return node;
}

export function fill(select, names) {
  select.replaceChildren(...names.map((name, index) => new Option(name, name, !index)));
}

// A list of the entries that have a value.
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value != null);
  return element("dl", ...given.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell ?? "–")));
  const whole = element("table", element("thead", row("th", headings)), element("tbody", ...rows.map((cells) => row("td", cells))));
  return Object.assign(element("div.scrolls", whole), { tabIndex: 0 });
}

// Stretches of a plot, each a button that zooms to it.
const MOST_LISTED = 200;
export function stretchList(stretches, plots) {
  const item = ({ from, to, text, colour, open }) => {
    const [start, end] = [from, to].map((value) => plots.nameOf(value));
    const when = open ? `from ${start} on` : `${start} to ${end.replace(`${start.split(" ")[0]} `, "")}`; // a day is said once
    const zoom = () => plots.zoom(from - (to - from) / 2, to + (to - from) / 2);
    return element("li", styled(button("stretch", zoom, element("b", text), element("span", when)), { colour: `var(--${colour})` }));
  };
  const more = stretches.length - MOST_LISTED;
  const rest = more > 0 ? [element("li.note", `${more.toLocaleString("en")} more are on the plot.`)] : [];
  return element("ol.stretches", ...stretches.slice(0, MOST_LISTED).map(item), ...rest);
}
