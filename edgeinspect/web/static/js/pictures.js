// A part's pictures with their boxes and outlines.

import { address } from "./api.js";
import { empty, html, show, svg } from "./dom.js";
import { classColour, fixed } from "./format.js";
import { t } from "./language.js";
import { marks } from "./values.js";

const MOST_BOXES = 150;
const MOST_TAGS = 12;
const RETRY_MS = 700;

export function placed([left, top, right, bottom], [width, height]) {
  const share = (pixels, side) => `${(100 * pixels) / side}%`;
  return {
    left: share(left, width),
    top: share(top, height),
    width: share(right - left, width),
    height: share(bottom - top, height),
  };
}

function box({ label, score, xyxy, outline }, rank, size) {
  const [left, top, , bottom] = xyxy;
  const edges = [top < size[1] * 0.06 && "near-top", bottom > size[1] * 0.94 && "near-bottom", left > size[0] * 0.75 && "near-right"];
  return html(
    "div",
    { class: ["box", outline && "outlined", ...edges].filter(Boolean).join(" "), style: { ...placed(xyxy, size), "--colour": classColour(label) } },
    rank < MOST_TAGS && html("span", {}, `${label} ${fixed(score, 2)}`),
  );
}

function outlines(detections, [width, height]) {
  const drawn = detections.filter(({ outline }) => outline).map(({ label, outline }) => svg("polygon", { points: outline.join(" "), style: { "--colour": classColour(label) } }));
  return drawn.length > 0 && svg("svg", { class: "marks", viewBox: `0 0 ${width} ${height}` }, drawn);
}

export const frame = (size, ...children) => html("div", { class: "frame", style: { "--ratio": size[0] / size[1] } }, children);

// A part's number may come again in new records, so its time keeps the browser from reusing an old picture.
// There are several tries, since a file may still be on its way to the disk.
export const storedUrls = (part, view, file) =>
  [0, 1, 2].map((attempt) => address(`parts/${part.part}/${view.index}/${file}`, { time: part.time, attempt }));

export function absenceOf(part) {
  if (part.pictured) return t("The picture could not be loaded.");
  return part.pictures_pending ? t("The picture is being saved…") : t("The picture is not kept.");
}

// Shows the first of `urls` that loads, or else the text `absence`.
export function shot(view, urls, absence, note) {
  const label = note && html("span", { class: "view-note" }, note);
  const cell = html("div", { class: "shot" });
  const showAbsence = () => show(cell, empty(view.size ? absence : (view.fault ?? t("No picture arrived."))), label);
  if (!urls.length || !view.size) {
    showAbsence();
    return cell;
  }
  const [first, ...others] = urls;
  const onerror = ({ target }) => (others.length ? setTimeout(() => (target.src = others.shift()), RETRY_MS) : showAbsence());
  const shown = view.detections.slice(0, MOST_BOXES);
  const boxes = shown.map((found, rank) => box(found, view.components?.includes(found.label) ? Infinity : rank, view.size));
  show(cell, frame(view.size, html("img", { src: first, alt: "", onerror }), outlines(shown, view.size), boxes.reverse(), marks(view, view.valueInfo)), label);
  return cell;
}

// Frames arrive in any order, and each camera must keep its place: by name, also where one of `cameras` sent nothing.
// Each view gains its `index` in the part, and a `name`.
export function viewsInOrder(part, cameras = []) {
  const arrived = part.views.map((view, index) => ({ ...view, index, valueInfo: part.value_info, components: part.components }));
  const missing = arrived.some((view) => view.camera) ? cameras.filter((name) => !arrived.some((view) => view.camera === name)) : [];
  const views = [...arrived, ...missing.map((camera) => ({ camera, detections: [] }))];
  views.sort((a, b) => (a.camera ?? "").localeCompare(b.camera ?? "", "en", { numeric: true }));
  return views.map((view) => {
    const same = views.filter((other) => other.camera === view.camera);
    const number = t("View {n}", { n: same.indexOf(view) + 1 });
    if (same.length === views.length || !view.camera) return { ...view, name: number };
    return { ...view, name: same.length > 1 ? `${view.camera} · ${number}` : view.camera };
  });
}

// `urlsOf(view)` gives the addresses of a view's picture.
export function shots(views, urlsOf, absence) {
  if (!views.length) return [empty(t("No picture arrived."))];
  const noteOf = (view) => [views.length > 1 && view.name, view.size && view.fault].filter(Boolean).join(": ");
  return views.map((view) => shot(view, urlsOf(view), absence, noteOf(view)));
}

// As many columns as make the pictures largest in a stage of the usual shape.
export function columnsFor(views) {
  const [width, height] = views.find((view) => view.size)?.size ?? [1, 1];
  const scale = (columns) => Math.min(1.6 / columns / width, 1 / Math.ceil(views.length / columns) / height);
  return views.reduce((best, _, index) => (scale(index + 1) > scale(best) ? index + 1 : best), 1);
}

export function toggleZoom(event) {
  const picture = event.target.closest(".frame");
  if (!picture) return;
  if (!picture.classList.contains("zoomed")) picture.style.transformOrigin = `${event.offsetX}px ${event.offsetY}px`;
  picture.classList.toggle("zoomed");
}
