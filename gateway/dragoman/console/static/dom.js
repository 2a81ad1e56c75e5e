// The only way that the console makes elements. A string child is always a text node.

/** h("td.number", {title: "…"}, "text", child). Attributes are optional; "on…" ones are listeners. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function fill(element, classes, children) {
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return put(element, children);
}

/** Replaces an element's content. Empty children are left out. */
export function put(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Draws only when the data has changed, so that a selection survives polling. */
export function redrawer(element, draw) {
  let shown;
  return (...data) => {
    const text = JSON.stringify(data);
    if (text !== shown) put(element, draw(...data));
    shown = text;
  };
}

const TONES = {
  up: "good", completed: "good", passed: "good",
  degraded: "warn", "input-required": "warn", "auth-required": "warn",
  down: "bad", failed: "bad", rejected: "bad",
  submitted: "busy", working: "busy",
};
const FRONTS = {
  acp: "ACP", "a2a-1.0": "A2A 1.0", "a2a-0.3": "A2A 0.3", mpl: "MPL", mcp: "MCP", bridge: "Bridge", admin: "Console",
};

export const fronts = Object.keys(FRONTS);
export const frontName = (front) => FRONTS[front] ?? front;
export const isLegacy = (front) => front === "acp" || front === "a2a-0.3";
export const frontTag = (front) => h(isLegacy(front) ? "span.tag.legacy" : "span.tag", frontName(front));
export const badge = (state) => h(`span.badge.${TONES[state] ?? "plain"}`, state.replace("-", " "));
export const empty = (text) => h("p.empty", text);
export const count = (number) => number.toLocaleString("en");

export function card(title, aside, ...content) {
  return h("section.card", h(".card-head", h("h2", title), aside), content);
}

/** `columns` are headings; one that ends in "#" is a column of numbers. */
export function table(columns, rows) {
  const kind = (position) => (columns[position].endsWith("#") ? ".number" : "");
  const head = h("tr", columns.map((title, position) => h(`th${kind(position)}`, title.replace("#", ""))));
  const body = rows.map((cells) => h("tr", cells.map((cell, position) => h(`td${kind(position)}`, cell))));
  return h(".scroll", h("table", h("thead", head), h("tbody", body)));
}

export function facts(pairs) {
  return h("dl", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export function problem(error) {
  const details = { ...error.details, request: error.request_id, reference: error.reference };
  const list = facts(Object.entries(details).map(([name, value]) => [name.replaceAll("_", " "), detail(value)]));
  return h(".problem", { role: "alert" }, error.code && h("strong", error.code), h("p", error.message), list);
}

function detail(value) {
  if (Array.isArray(value)) return value.map((item) => h("p", detail(item)));
  if (typeof value?.message !== "string") return typeof value === "string" ? value : JSON.stringify(value);
  return [typeof value.path === "string" && h("code", `${value.path || "/"} `), value.message];
}

export function duration(ms) {
  if (ms == null) return "–";
  const [value, unit] = ms < 1000 ? [ms, "ms"] : ms < 120_000 ? [ms / 1000, "s"] : [ms / 60_000, "min"];
  return `${value < 10 ? +value.toFixed(1) : Math.round(value)} ${unit}`;
}

export function ago(time) {
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, since(time));
}

function since(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const unit = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size);
  return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]} ago` : "just now";
}

setInterval(() => {
  for (const element of document.querySelectorAll("time")) element.textContent = since(element.dateTime);
}, 15_000);
