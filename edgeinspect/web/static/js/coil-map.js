// Draws a stretch of a coil's map. A tap opens the nearest defect, and a drag zooms to the stretch that it covers.

import { draw, plotArea, ticks } from "./charts.js";
import { byId, html, svg } from "./dom.js";
import { classColour, fixed } from "./format.js";

const SMALLEST_MARK_PX = 9;
const TAP_WITHIN_PX = 24;
const DRAG_FROM_PX = 16;

const element = byId("coil-map");
let marks = [];
let metresAt = null;
let press = null;
let pressed = false;

// Marks are too small for a finger, so the map itself takes the pointer.
export function listenToMap({ onDefect, onStretch }) {
  const xOf = (event) => event.clientX - element.getBoundingClientRect().left;
  const selection = html("div", { class: "selection" });
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    const [x, y] = [xOf(event), event.clientY - element.getBoundingClientRect().top];
    pressed = true;
    press = { x, defect: nearestDefect(x, y), metresAt, dragged: false };
  };
  element.onpointermove = (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    const width = Math.abs(xOf(event) - press.x);
    press.dragged = width > DRAG_FROM_PX;
    Object.assign(selection.style, { left: `${Math.min(press.x, xOf(event))}px`, width: `${press.dragged ? width : 0}px` });
    element.append(selection);
  };
  element.onpointerup = (event) => {
    if (press?.dragged && press.metresAt) onStretch(...[press.x, xOf(event)].sort((a, b) => a - b).map(press.metresAt));
  };
  element.onlostpointercapture = () => {
    pressed = false;
    selection.remove();
  };
  element.onclick = () => {
    if (press?.defect && !press.dragged) onDefect(press.defect);
  };
}

function nearestDefect(x, y) {
  const distance = (mark) => Math.hypot(Math.max(mark.x - x, x - mark.x - mark.width, 0), Math.max(mark.y - y, y - mark.y - mark.height, 0));
  // Of marks that overlap, the smaller one wins, or it could never be reached.
  const near = marks.filter((mark) => distance(mark) <= TAP_WITHIN_PX);
  return near.sort((a, b) => distance(a) - distance(b) || a.width * a.height - b.width * b.height)[0]?.defect;
}

export function showNoMap(why) {
  [marks, metresAt] = [[], null];
  draw(element, () => svg("text", { x: "50%", y: "50%", "text-anchor": "middle" }, why));
}

// A browser drops a click whose target was replaced, so the map stands still while it is pressed.
export const showMap = (coil, stretch) => pressed || draw(element, () => shapes(coil, stretch));

function shapes({ length_m: lengthM, width_mm: widthMm, defects, uninspected_m: gaps, complete_from_m: completeFromM }, [fromM, toM]) {
  const plot = plotArea(element);
  const share = (metres) => Math.min(Math.max((metres - fromM) / (toM - fromM), 0), 1);
  const rectangle = ([startM, endM], [nearMm, farMm], smallest) => {
    const width = Math.max((share(endM) - share(startM)) * plot.width, smallest);
    const height = Math.max(((farMm - nearMm) / (widthMm || 1)) * plot.height, smallest);
    const x = plot.x((share(startM) + share(endM)) / 2) - width / 2;
    return { x, y: plot.y(1 - (nearMm + farMm) / 2 / (widthMm || 1)) - height / 2, width, height };
  };
  const band = (along, name) => along[1] > fromM && along[0] < toM && svg("rect", { ...rectangle(along, [0, widthMm], 2), class: name });
  const step = ticks(toM - fromM, Math.max(plot.width / 110, 3))[1];
  const first = Math.ceil(fromM / step - 1e-9);
  const metres = Array.from({ length: Math.floor(toM / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
  const decimals = Math.max(-Math.floor(Math.log10(step) + 1e-9), 0);
  marks = defects.map((defect) => ({ ...rectangle(defect.along_m, defect.across_mm, SMALLEST_MARK_PX), defect }));
  metresAt = (x) => fromM + ((x - plot.x(0)) / plot.width) * (toM - fromM);
  return [
    band([0, lengthM], "strip"),
    [0, 0.5, 1].map((fraction) => plot.level(1 - fraction, (fraction * widthMm).toFixed(0))),
    metres.map((at) => plot.mark(share(at), `${fixed(Math.abs(at), decimals)} m`)),
    band([0, completeFromM], "left-out"),
    gaps.map((gap) => band(gap, "unseen")),
    marks.map(({ defect, ...place }) => svg("rect", { ...place, class: "mark", rx: 2, fill: classColour(defect.label) })),
  ];
}
