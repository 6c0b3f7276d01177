// Builds elements. Text is only ever set as text, never parsed as HTML.

export const byId = (id) => document.getElementById(id);

function fill(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const show = (element, ...children) => element.replaceChildren(...present(children));

const drawnFrom = new WeakMap();
const LONGEST_PRESS_MS = 1500;
let press = null;

addEventListener("pointerdown", ({ target }) => (press = { control: target.closest("button, a"), at: performance.now() }), true);
for (const end of ["click", "pointercancel"]) addEventListener(end, () => (press = null), true);

// Rebuilds only when `data` has changed, and not while one of its buttons is pressed, since the click would be lost.
// Returns whether it did.
export function redraw(element, data, build) {
  const key = JSON.stringify(data);
  const pressed = press && element.contains(press.control) && performance.now() - press.at < LONGEST_PRESS_MS;
  if (pressed || drawnFrom.get(element) === key) return false;
  drawnFrom.set(element, key);
  show(element, build(data));
  return true;
}

export const icon = (name) => svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `#i-${name}` }));

export const empty = (text) => html("p", { class: "empty" }, text);

export const badge = (tone, text, symbol = tone) => html("span", { class: `badge ${tone}` }, icon(symbol), text);

export const facts = (pairs) =>
  pairs.filter(([, value]) => value != null).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);

// Keeps the choice that was made, if it is still on offer.
export function offer(select, options) {
  const chosen = select.value;
  redraw(select, options, () => options.map(([value, text]) => html("option", { value, selected: value === chosen }, text)));
}

let toastTimer;

export function toast(text, tone = "accept") {
  const element = byId("toast");
  (document.querySelector("dialog[open]") ?? document.body).append(element);
  Object.assign(element, { textContent: text, className: tone, hidden: false, onclick: () => (element.hidden = true) });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(element.onclick, tone === "scrap" ? 15000 : 3000);
}

export function confirmed(question, yes) {
  const dialog = byId("question");
  byId("question-text").textContent = question;
  byId("question-yes").textContent = yes;
  byId("question-yes").onclick = () => dialog.close("yes");
  byId("question-no").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
