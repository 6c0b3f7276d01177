// The searchable gallery of stored parts.

import { address, get } from "./api.js";
import { badge, byId, html, offer, show } from "./dom.js";
import { VERDICTS, dayAndClock } from "./format.js";
import { openPart } from "./part.js";
import { shot } from "./pictures.js";

const form = byId("search");
let latestSearch = 0;

form.onsubmit = form.onchange = (event) => {
  event.preventDefault();
  search();
};

export const open = () => search();

export function onStatus({ recipe }) {
  offer(form.elements.label, [["", "Any class"], ...recipe.classes.map((label) => [label, label])]);
}

function query() {
  const { text, verdict, label, day } = Object.fromEntries(new FormData(form));
  // The day is the operator's, whatever the station's time zone.
  const [since, until] = day ? ["T00:00", "T24:00"].map((time) => new Date(day + time).toISOString()) : [];
  const number = text.match(/^\s*#?(\d{1,18})\s*$/)?.[1];
  // A number finds its part whatever the verdict, and the parts that the PLC gave that number.
  return number ? { number } : { text: text.trim(), verdict, label, since, until };
}

async function search(asked = query(), after = null) {
  const ours = ++latestSearch;
  byId("more").hidden = true;
  byId("export").href = address("parts.csv", asked);
  try {
    const { parts, after: next } = await get("parts", { ...asked, after });
    if (ours !== latestSearch) return;
    if (!after) show(byId("gallery"));
    byId("gallery").append(...parts.map(tile));
    byId("gallery-note").textContent = parts.length || after ? "" : "No part matches.";
    Object.assign(byId("more"), { hidden: !next, onclick: () => search(asked, next) });
  } catch (error) {
    if (ours !== latestSearch) return;
    show(byId("gallery"));
    byId("gallery-note").textContent = error.message;
  }
}

function tile(part) {
  const bestScore = (view) => view.detections[0]?.score ?? 0;
  const worst = part.views.reduce((best, view, index) => (bestScore(view) > bestScore(part.views[best]) ? index : best), 0);
  const url = part.pictured && address(`parts/${part.part}/${worst}/thumbnail.jpg`);
  const onReviewed = (review) => (when.textContent = caption(part, review));
  const when = html("small", {}, caption(part, part.review));
  return html(
    "button",
    { class: "tile", onclick: () => openPart(part.part, onReviewed) },
    html("div", { class: "pictures" }, shot(part.views[worst] ?? {}, url, "The picture is not kept.")),
    html("div", { class: "split" }, badge(part.verdict, VERDICTS[part.verdict]), html("b", {}, `Part ${part.part}`)),
    html("span", {}, part.reason),
    when,
  );
}

const caption = (part, review) =>
  [dayAndClock(part.time), part.plc_part != null && `PLC ${part.plc_part}`, review && `marked ${review}`].filter(Boolean).join(" · ");
