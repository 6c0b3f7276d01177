// The pieces that the set-up's steps are built from.

import { badge, html, redraw, svg, toast } from "./dom.js";
import { t } from "./language.js";
import { frame } from "./pictures.js";

export const quality = (bad) => (bad ? badge("scrap", t("NG")) : badge("accept", t("OK")));
export const hint = (text) => html("p", { class: "hint" }, text);
export const labelled = (text, control) => html("label", { class: "field" }, html("small", {}, text), control);
export const panel = (...children) => html("div", { class: "card panel" }, children);
export const stage = (pictures, ...foot) => html("div", { class: "card stage" }, pictures, foot.length > 0 && html("div", { class: "stage-foot" }, foot));

// An empty field is null. Returns undefined, having said so, if it holds no number.
export function numberIn(input) {
  if (input.validity.badInput) return toast(t("This is not a number."), "scrap");
  return input.value === "" ? null : input.valueAsNumber;
}

// A field for one setting of the draft, shown multiplied by `scale`. `update` leaves it alone while it is being edited.
export function settingField(setup, text, key, { type = "number", scale = 1, read = (state) => state[key], ...attributes } = {}) {
  let [saving, typing] = [0, false];
  const [oninput, onblur] = [() => (typing = true), () => (typing = false)];
  const onchange = async () => {
    const typed = type === "number" ? numberIn(input) : input.value.trim() || null;
    if (typed === undefined) return;
    [saving, typing] = [saving + 1, false];
    await setup.change("settings", { [key]: type === "number" && typed !== null ? Number((typed / scale).toPrecision(12)) : typed });
    saving -= 1;
    update(setup.state());
  };
  const input = html("input", { type, name: key, step: "any", autocomplete: "off", oninput, onblur, onchange, ...attributes });
  const update = (state) => {
    const value = read(state);
    const saved = value == null ? "" : String(type === "number" ? Number((value * scale).toPrecision(12)) : value);
    if (!saving && !typing && input.value !== saved) input.value = saved;
  };
  return { element: labelled(text, input), update };
}

// A picture that fits its place, with layers over it.
export function fitted(url, ...overlays) {
  const picture = html("img", { src: url, alt: "", draggable: "false" });
  const framed = frame([1, 1], picture, overlays);
  picture.onload = () => framed.style.setProperty("--ratio", picture.naturalWidth / picture.naturalHeight);
  return html("div", { class: "shot" }, framed);
}

export const polygon = (points, kind = "") => svg("polygon", { class: kind, points: points.join(" ") });

// A layer to draw on, in fractions of the picture. `shapeOf(path)` gives the corners to show for the pointer's path.
export function drawingLayer(shapeOf, onDrawn) {
  const [kept, sketch] = [svg("g"), polygon([], "sketch")];
  const layer = svg("svg", { class: "drawing", viewBox: "0 0 1 1", preserveAspectRatio: "none" }, kept, sketch);
  let path = null;
  const follow = ({ clientX, clientY, isPrimary }) => {
    if (!path || !isPrimary) return;
    const { left, top, width, height } = layer.getBoundingClientRect();
    path.push([(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1)));
    sketch.setAttribute("points", shapeOf(path).join(" "));
  };
  const end = ({ type, isPrimary }) => {
    if (!path || !isPrimary) return;
    const corners = shapeOf(path);
    const spans = [0, 1].map((axis) => Math.max(...corners.map((at) => at[axis])) - Math.min(...corners.map((at) => at[axis])));
    path = null;
    sketch.setAttribute("points", "");
    if (type === "pointerup" && corners.length > 2 && Math.min(...spans) > 0.005) onDrawn(corners);
  };
  layer.onpointerdown = (event) => {
    if (!event.isPrimary) return;
    layer.setPointerCapture(event.pointerId);
    path = [];
    follow(event);
  };
  Object.assign(layer, { onpointermove: follow, onpointerup: end, onpointercancel: end });
  return { layer, kept };
}

// Shows a job's progress and its Cancel button, or why it failed. Returns whether one is running.
export function showJob(element, setup, kind) {
  const { job, number } = setup.state();
  const failure = job?.kind === kind && job.recipe === number && job.error;
  redraw(element, [job?.running, job?.kind, failure], () => {
    if (!job?.running) return failure && html("p", { class: "problem scrap" }, failure);
    const cancel = html("button", { onclick: () => setup.change("cancel") }, t("Cancel"));
    const title = job.kind === "teach" ? t("Teaching…") : t("Validating…");
    return [html("div", { class: "split" }, html("b", {}, title), cancel), html("progress", { "aria-label": title })];
  });
  const progress = element.querySelector("progress");
  if (progress && job?.share) progress.value = job.share;
  return Boolean(job?.running);
}

// Keeps each item's element from one call to the next, since a new one would load its picture again.
export function tileKeeper(holder, build) {
  let tiles = new Map();
  return (items, keyOf) => {
    const next = new Map(items.map((item) => [keyOf(item), tiles.get(keyOf(item)) ?? build(item)]));
    if ([...next.keys()].join() !== [...tiles.keys()].join()) holder.replaceChildren(...next.values());
    tiles = next;
    return [...next.values()];
  };
}

// A browser has six connections. Were they all waiting for pictures, the station would seem not to answer.
const LOADED_AT_ONCE = 2;
const unloaded = new Map();
const inView = new Set();
let loading = 0;
const watcher = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) inView[isIntersecting ? "add" : "delete"](target);
  loadNext();
});

function loadNext() {
  for (const picture of [...unloaded.keys()].filter((each) => inView.has(each) || !each.isConnected)) {
    if (picture.isConnected) {
      if (loading === LOADED_AT_ONCE) continue;
      loading += 1;
      picture.onload = picture.onerror = () => {
        loading -= 1;
        loadNext();
      };
      picture.src = unloaded.get(picture);
    }
    for (const kept of [unloaded, inView]) kept.delete(picture);
    watcher.unobserve(picture);
  }
}

export function tile(url, onclick, ...caption) {
  const picture = html("img", { alt: "" });
  unloaded.set(picture, url);
  watcher.observe(picture);
  return html("button", { class: "thumb", onclick }, picture, html("span", {}, caption));
}

const MOST_CORNERS = 32;

// The corners that are kept of a path that was drawn by hand.
export function thinned(path) {
  const count = Math.min(path.length, MOST_CORNERS);
  return Array.from({ length: count }, (_, index) => path[Math.floor((index * path.length) / count)].map((share) => Number(share.toFixed(3))));
}
