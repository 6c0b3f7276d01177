// The live view: the verdict, its picture, and the run at a glance.

import { address, get, poll, sleep } from "./api.js";
import { bars, lineChart } from "./charts.js";
import { badge, byId, empty, html, redraw, show } from "./dom.js";
import { VERDICTS, count, countOfParts, energyKind, figure, percent, sum } from "./format.js";
import { t } from "./language.js";
import { openPart } from "./part.js";
import { columnsFor, shots, storedUrls, viewsInOrder } from "./pictures.js";
import { showNoVerdict, showVerdict } from "./verdict.js";

const PICTURE_WITHIN_MS = 1500;
const hold = byId("hold-rejects");
let heldPart = null;
let picturesKey;
let partsAMinute = null;

const holds = () => hold.ariaPressed === "true";
export const waitsForReject = () => holds() && !heldPart;

hold.onclick = () => {
  hold.ariaPressed = !holds();
  heldPart = null;
};

export function open(signal) {
  poll(updateGlance, 2000, signal);
}

export function forgetVerdict() {
  if (!byId("verdict").classList.contains("alarm")) showNoVerdict({ text: t("Waiting"), why: "" });
}

export async function update({ status, part: latest, recent, rejects }, state, signal) {
  // The part on show may be older than the last reject, whose picture may also come late.
  const isLastReject = latest && latest.part === rejects[0]?.part;
  const picturesHeld = latest?.pictured && latest.part === heldPart?.part && latest.time === heldPart.time;
  if ((waitsForReject() && isLastReject) || picturesHeld) heldPart = latest;
  const part = heldPart ?? latest;
  await showPictures(part, status);
  if (signal.aborted) return;
  if (state.name === "ready") {
    if (part) showVerdict(part, part === heldPart);
    else showNoVerdict({ text: t("Waiting"), why: holds() ? t("No part has been rejected.") : t("No part has come yet.") });
  }
  showCounts(status);
  showEnergy(status.energy);
  redraw(byId("ribbon"), recent, () => recent.map((verdict) => html("i", { class: verdict })));
  redraw(byId("last-rejects-list"), rejects, () =>
    rejects.length ? rejects.map((reject) => rejectRow(reject, status.records_lost)) : empty(t("None so far.")),
  );
}

// The pictures load out of sight, so that they change together with their verdict.
async function showPictures(part, status) {
  const key = part && `${part.part} ${part.time} ${part.pictured}`;
  if (key === picturesKey) return;
  const cameras = part?.recipe.checksum === status.recipe.checksum ? status.cameras : [];
  const views = part ? viewsInOrder(part, cameras) : [];
  const urlsOf = (view) => [
    ...(part.pictured ? [address(`live/${part.part}/${view.index}.jpg`, { side: shownSide(views, view), time: part.time })] : []),
    ...(status.records_lost ? storedUrls(part, view, "picture.jpg") : []),
  ];
  const cells = part ? shots(views, urlsOf, t("There is no live picture of this part.")) : [];
  await Promise.race([Promise.allSettled(cells.map((cell) => cell.querySelector("img")?.decode())), sleep(PICTURE_WITHIN_MS)]);
  picturesKey = key;
  byId("live-pictures").style.setProperty("--columns", columnsFor(views));
  show(byId("live-pictures"), cells);
}

// In the screen's own pixels. Decoding a larger picture would be most of the browser's work.
function shownSide(views, view) {
  const { clientWidth, clientHeight } = byId("live-pictures");
  const [width, height] = view.size ?? [1, 1];
  const columns = columnsFor(views);
  const scale = Math.min(clientWidth / columns / width, clientHeight / Math.ceil(views.length / columns) / height);
  return Math.ceil(Math.max(width, height) * scale * devicePixelRatio) || null;
}

function showCounts({ parts, counts }) {
  const rate = partsAMinute ? `\n${t("{n} a minute", { n: figure(partsAMinute) })}` : "";
  const shares = Object.entries(counts).filter(([, seen]) => seen);
  redraw(byId("yield"), [counts, rate], () => [
    html("p", { class: "figure" }, parts ? percent(counts.accept, parts) : "–", html("small", {}, " ", t("yield"))),
    html("small", {}, `${countOfParts(parts)}${rate}`),
    html("div", { class: "shares" }, shares.map(([verdict, seen]) => html("i", { class: verdict, style: { flex: seen } }))),
  ]);
  byId("counts").classList.toggle("many", parts > 999999);
  redraw(byId("counts"), counts, () =>
    Object.entries(VERDICTS).map(([verdict, name]) =>
      html("div", {}, badge(verdict, name), html("span", { class: "figure", id: `count-${verdict}` }, count(counts[verdict]))),
    ),
  );
}

function rejectRow({ part, verdict, reason }, recorded) {
  const label = `${VERDICTS[verdict]}, ${t("Part {part}", { part })}: ${reason}`;
  return html(
    "button",
    { disabled: !recorded, onclick: () => openPart(part), "aria-label": label, title: reason },
    badge(verdict, String(part)),
    html("span", { class: "two-lines" }, reason),
  );
}

function showEnergy(energy) {
  const known = energy?.mean_w != null;
  redraw(byId("glance-energy-kind"), energyKind(energy), (kind) => kind);
  redraw(byId("glance-energy"), known ? [figure(energy.j_per_part), figure(energy.latest_w, "W")] : [], ([joules, watts]) =>
    joules ? [joules, html("small", {}, ` ${t("J a part")}${watts ? ` · ${watts}` : ""}`)] : (watts ?? "–"),
  );
}

async function updateGlance() {
  const [recent, hour] = await Promise.all([get("trends", { span: "2m" }), get("trends", { span: "1h" })]);
  const p99s = recent.steps.map((step) => step.latency_ms?.p99);
  const p99 = recent.recent_latency_ms?.p99;
  partsAMinute = recent.seconds > 4 ? (60 * sum(recent.steps.flatMap((step) => Object.values(step.counts)))) / recent.seconds : null;
  show(byId("glance-latency"), p99 == null ? "–" : [figure(p99), html("small", {}, " ms")]);
  lineChart(byId("spark-latency"), [p99s]);
  lineChart(byId("spark-energy"), [recent.steps.map((step) => step.power_w)], { absence: t("no power sensor") });
  bars(byId("glance-defects"), hour.defects, 4);
}
