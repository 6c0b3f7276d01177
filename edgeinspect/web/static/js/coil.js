// The coil view: which coil and stretch are shown, its defects, and the start of a new coil.

import { askStation, get, poll } from "./api.js";
import { ticks } from "./charts.js";
import { listenToMap, showMap, showNoMap } from "./coil-map.js";
import { badge, byId, confirmed, empty, html, offer, redraw, toast } from "./dom.js";
import { classColour, count, dayAndClock, fixed } from "./format.js";
import { t } from "./language.js";
import { openPart } from "./part.js";
import { currentRoute, navigate } from "./route.js";

const ROWS_A_PAGE = 100;
const SHORTEST_STRETCH_M = 0.05;

const choice = byId("coil-choice");
let shown = null;
let nextCoil = null;
let latestId;
let rowsListed = ROWS_A_PAGE;
let latestUpdate = 0;

choice.onchange = () => navigate({ id: choice.value, from: null, to: null });
byId("whole-coil").onclick = showWhole;
for (const [id, shift, scale] of [["zoom-in", 0, 0.5], ["zoom-out", 0, 2], ["coil-back", -0.5, 1], ["coil-forward", 0.5, 1]]) {
  byId(id).onclick = () => {
    if (!shown) return;
    const [fromM, toM] = stretchOf(shown);
    const [middle, half] = [(fromM + toM) / 2 + shift * (toM - fromM), ((toM - fromM) * scale) / 2];
    zoomTo(middle - half, middle + half);
  };
}
listenToMap({ onDefect: openDefect, onStretch: zoomTo });

byId("new-coil").onsubmit = async (event) => {
  event.preventDefault();
  const name = event.target.elements.coil.value.trim();
  if (!(await confirmed(t("End this coil, and start {name} at 0 m?", { name }), t("Start coil")))) return;
  if (!(await askStation("coil", { name }))) return;
  event.target.elements.coil.value = "";
  navigate({ id: null, from: null, to: null });
  toast(t("Coil {name} is started.", { name }));
};

export function open(signal) {
  poll(update, 1000, signal);
}

export function onRoute() {
  rowsListed = ROWS_A_PAGE;
  update();
}

export function onStatus({ next_coil: name, recipe }) {
  nextCoil = name;
  byId("new-coil").querySelector("button").disabled = !recipe.endless;
}

function openDefect({ part }) {
  if (part == null) toast(t("This map does not name the defect's part."), "rework");
  else openPart(part);
}

function showWhole() {
  navigate({ from: null, to: null, ...(shown?.id === latestId && { id: null }) });
}

// The address names the coil too, since the latest coil may soon be another.
function zoomTo(fromM, toM) {
  const length = Math.max(toM - fromM, SHORTEST_STRETCH_M);
  if (length >= shown.length_m) return showWhole();
  const from = Math.max(Math.min(fromM, shown.length_m - length), 0);
  navigate({ id: shown.id, from: from.toFixed(3), to: (from + length).toFixed(3) });
}

function zoomed() {
  const { from, to } = currentRoute().settings;
  return Number.isFinite(to - from) && to - from >= SHORTEST_STRETCH_M / 2 && Math.abs(to) < 1e9 ? [Number(from), Number(to)] : null;
}

const stretchOf = (coil) => zoomed() ?? [0, ticks(coil.length_m, 10).at(-1)];

async function update() {
  const [ours, { id }, [fromM, toM]] = [++latestUpdate, currentRoute().settings, zoomed() ?? []];
  try {
    const { coils } = await get("coils");
    latestId = coils[0]?.id;
    offer(choice, [["", t("Latest coil")], ...coils.map((coil) => [coil.id, `${coil.coil} · ${dayAndClock(coil.started)}`])]);
    if (document.activeElement !== choice) choice.value = id ?? "";
    if (!id && nextCoil) return showNoCoil(t("Coil {name} is started. No frame of it has come yet.", { name: nextCoil }), nextCoil);
    if (!coils.length) return showNoCoil(t("Nothing yet."));
    const coil = await get("coil", { id, from_m: fromM, to_m: toM });
    if (ours === latestUpdate) showCoil(coil);
  } catch (error) {
    showNoCoil(error.message);
  }
}

const summary = (name, lengthM, found) =>
  `${name}: ${fixed(lengthM, 1)} m, ${found === 1 ? t("1 defect") : t("{n} defects", { n: count(found) })}`;

function showNoCoil(why, name) {
  shown = null;
  showNoMap(why);
  byId("coil-summary").textContent = name ? summary(name, 0, 0) : "";
  for (const id of ["coil-legend", "coil-defects"]) redraw(byId(id), null, () => []);
}

function showCoil(coil) {
  const { defects } = (shown = coil);
  const stretch = stretchOf(coil);
  byId("coil-summary").textContent = summary(coil.coil, coil.length_m, coil.defect_count);
  const labels = [...new Set(defects.map((defect) => defect.label))].sort();
  redraw(byId("coil-legend"), [labels, coil.uninspected_m.length > 0, coil.complete_from_m > stretch[0]], ([, gaps, leftOut]) => [
    labels.map((label) => html("span", { style: { color: classColour(label) } }, `■ ${label}`)),
    gaps && badge("uninspected", t("Uninspected")),
    leftOut && badge("rework", t("Too many defects to draw"), "warning"),
  ]);
  const listMore = () => {
    rowsListed += ROWS_A_PAGE;
    showCoil(shown);
  };
  redraw(byId("coil-defects"), [defects.slice(-rowsListed).reverse(), defects.length > rowsListed], ([latest, more]) => [
    latest.length ? latest.map(row) : empty(t("None found.")),
    more && html("button", { class: "more", onclick: listMore }, t("Earlier defects")),
  ]);
  showMap(coil, stretch);
}

function row(defect) {
  const { label, score, along_m: [fromM, toM], across_mm: [fromMm, toMm] } = defect;
  return html(
    "button",
    { class: "row", onclick: () => openDefect(defect) },
    html("b", { style: { color: classColour(label) } }, `${label} ${fixed(score, 2)}`),
    html("span", {}, t("{n} m along", { n: fixed(fromM, 2) })),
    html("span", {}, t("{n} mm across", { n: fromMm.toFixed(0) })),
    html("span", {}, `${((toM - fromM) * 1000).toFixed(0)} × ${(toMm - fromMm).toFixed(0)} mm`),
  );
}
