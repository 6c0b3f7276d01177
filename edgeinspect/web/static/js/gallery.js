// The searchable gallery of stored parts. The search is kept in the address.

import { address, get, sleep } from "./api.js";
import { badge, byId, html, offer, show } from "./dom.js";
import { VERDICTS, dayAndClock } from "./format.js";
import { t } from "./language.js";
import { openPart } from "./part.js";
import { absenceOf, shot, storedUrls } from "./pictures.js";
import { navigate } from "./route.js";

const NO_FILTERS = { text: "", verdict: "all", label: "", review: "", coil: "", day: "" };
const DEFAULTS = { ...NO_FILTERS, verdict: "rejects" };
const MARKS = { right: t("marked right"), wrong: t("marked wrong") };

const form = byId("search");
let filters = null;
let choices = { classes: [], coils: [] };
let latestSearch = 0;

form.onchange = () => navigate(Object.fromEntries(new FormData(form)));
form.onsubmit = (event) => {
  event.preventDefault();
  form.onchange();
  search(Object.fromEntries(new FormData(form)));
};
addEventListener("marked", ({ detail: part }) => {
  const shown = byId("gallery").querySelector(`[data-part="${part.part}"] small`);
  if (shown) shown.textContent = caption(part);
});

export async function open() {
  filters = null;
  choices = await get("filters").catch(() => choices);
  offerChoices();
}

export function onRoute(settings) {
  const asked = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, settings[name] ?? value]));
  if (filters && Object.keys(asked).every((name) => asked[name] === filters[name])) return;
  search(asked);
  offerChoices();
  // Setting a date anew would interrupt its typing.
  for (const [name, value] of Object.entries(asked)) if (form.elements[name].value !== value) form.elements[name].value = value;
}

// What the address names is always on offer, so that the form shows the search that was made.
function offerChoices() {
  const options = (any, names, asked) => [["", any], ...[...new Set([...names, asked])].filter(Boolean).map((name) => [name, name])];
  offer(form.elements.label, options(t("Any class"), choices.classes, filters.label));
  offer(form.elements.coil, options(t("Any coil"), choices.coils, filters.coil));
  form.elements.coil.hidden = form.elements.coil.length < 2;
}

function queryOf({ text, verdict, day, ...others }) {
  // The day is the operator's, whatever the station's time zone.
  const [since, until] = ["T00:00", "T24:00"].map((time) => (day ? new Date(day + time).toJSON() : null));
  const number = text.match(/^\s*#?(\d{1,18})\s*$/)?.[1];
  return { ...others, ...(number ? { number } : { text: text.trim() }), verdict: verdict === "all" ? "" : verdict, since, until };
}

async function search(asked, after = null) {
  const [ours, query] = [++latestSearch, queryOf(asked)];
  filters = asked;
  byId("more").hidden = true;
  byId("export").href = address("parts.csv", { ...query, time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  try {
    const { parts, after: next } = await get("parts", { ...query, after });
    if (ours !== latestSearch) return;
    if (!after) show(byId("gallery"));
    byId("gallery").append(...parts.map(tile));
    const narrowed = (query.number || query.text) && Object.keys(NO_FILTERS).some((name) => name !== "text" && asked[name] !== NO_FILTERS[name]);
    const widen = html("button", { onclick: () => navigate({ ...NO_FILTERS, text: asked.text }) }, query.number ? t("Search all parts for this number") : t("Search all parts"));
    show(byId("gallery-note"), !parts.length && !after && [t("No part matches."), narrowed && widen]);
    Object.assign(byId("more"), { hidden: !next, onclick: () => search(asked, next) });
  } catch (error) {
    if (ours !== latestSearch) return;
    show(byId("gallery"));
    show(byId("gallery-note"), error.message);
  }
}

function tile(part) {
  const bestScore = (view) => view.detections[0]?.score ?? (view.size ? 0 : -1);
  const index = part.views.reduce((best, view, other) => (bestScore(view) > bestScore(part.views[best]) ? other : best), 0);
  const view = { ...part.views[index], index, valueInfo: part.value_info };
  const element = html(
    "button",
    { class: "tile", "data-part": part.part, onclick: () => openPart(part.part) },
    html("div", { class: "pictures" }, shot(view, part.pictured ? storedUrls(part, view, "thumbnail.jpg") : [], absenceOf(part))),
    html("div", { class: "split" }, badge(part.verdict, VERDICTS[part.verdict]), html("b", {}, t("Part {part}", part))),
    html("span", {}, part.reason),
    html("small", {}, caption(part)),
  );
  if (part.pictures_pending) refreshSoon(element, part);
  return element;
}

async function refreshSoon(element, part) {
  await sleep(1000);
  if (element.isConnected) element.replaceWith(tile(await get(`parts/${part.part}`).catch(() => part)));
}

const caption = (part) =>
  [dayAndClock(part.time), part.plc_part != null && `${t("PLC")} ${part.plc_part}`, MARKS[part.review]].filter(Boolean).join(" · ");
