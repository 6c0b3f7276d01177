// The live view: the verdict, its picture, and the run at a glance.

import { address, get, poll } from "./api.js";
import { bars, lineChart } from "./charts.js";
import { badge, byId, empty, html, icon, redraw, show } from "./dom.js";
import { VERDICTS, clock, count, counted, figure, percent, sum } from "./format.js";
import { openPart } from "./part.js";
import { columnsFor, shots } from "./pictures.js";
import { isSilent, stateName } from "./shell.js";

const PICTURE_WITHIN_MS = 1500;
const hold = byId("hold-rejects");
const ruler = html("canvas").getContext("2d");
let picturedPart;
let partsAMinute = null;

export const holdsRejects = () => hold.ariaPressed === "true";
hold.onclick = () => (hold.ariaPressed = !holdsRejects());

export function open(signal) {
  poll(updateGlance, 2000, signal);
}

export async function update({ status, part, recent, rejects }) {
  await showPictures(part);
  if (isSilent(status)) showNoVerdict("Not responding", "Inspection shows no sign of life.");
  else if (status.state !== "ready") showNoVerdict(stateName(status), "No part is accepted meanwhile.", status.state === "faulted");
  else if (part) showVerdict(part);
  else showNoVerdict("Waiting", holdsRejects() ? "No part has been rejected." : "No part has come yet.", false);
  showTally(status);
  showEnergy(status.energy);
  showRibbon(recent);
  // The list stands still under a finger.
  if (byId("last-rejects").matches(":active")) return;
  redraw(byId("last-rejects-list"), rejects, () =>
    rejects.length ? rejects.map((reject) => rejectRow(reject, status.records_lost)) : empty("None so far."),
  );
}

// The pictures load out of sight, so that they change together with their verdict.
async function showPictures(part) {
  const key = part ? `${part.part} ${part.time}` : null;
  if (key === picturedPart) return;
  const urlOf = (view) => address(`live/${part.part}/${view}.jpg`, { side: shownSide(part, view) });
  const cells = part ? shots(part, urlOf, "This part came too soon after the last for a live picture.") : [];
  const loaded = cells.map((cell) => cell.querySelector("img")?.decode());
  await Promise.race([Promise.allSettled(loaded), new Promise((resolve) => setTimeout(resolve, PICTURE_WITHIN_MS))]);
  picturedPart = key;
  byId("live-pictures").style.setProperty("--columns", part ? columnsFor(part) : 1);
  show(byId("live-pictures"), cells);
}

// In the screen's own pixels. Decoding a larger picture would be most of the browser's work.
function shownSide(part, view) {
  const { clientWidth, clientHeight } = byId("live-pictures");
  const [width, height] = part.views[view].size ?? [1, 1];
  const columns = columnsFor(part);
  const scale = Math.min(clientWidth / columns / width, clientHeight / Math.ceil(part.views.length / columns) / height);
  return Math.ceil(Math.max(width, height) * scale * devicePixelRatio) || null;
}

// The word is set as large as it fits, in whatever typeface the device has.
function widthInEms(word) {
  ruler.font = `800 100px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(word.toUpperCase()).width / 100;
}

function drawVerdict(data, tone, symbol, word, ...rest) {
  redraw(byId("verdict"), data, () => {
    byId("verdict").className = `card ${tone}`;
    return [html("div", { class: "word", style: { "--ems": widthInEms(word) } }, icon(symbol), word), rest];
  });
}

export function showNoVerdict(word, why, alarming = true) {
  drawVerdict([word, why], alarming ? "alarm" : "neutral", alarming ? "warning" : "wait", word, html("p", { class: "reason" }, why));
}

function showVerdict({ part, verdict, route, reason, time, latency_ms: latencyMs }) {
  drawVerdict(
    [part, time, holdsRejects()],
    verdict,
    verdict,
    VERDICTS[verdict],
    route && html("p", { class: "route clipped" }, `→ ${route}`),
    html("p", { class: "reason" }, reason),
    html(
      "div",
      { class: "split" },
      html("b", {}, `${holdsRejects() ? "Held: part" : "Part"} ${part}`),
      html("span", {}, `${clock(time)} · ${figure(latencyMs, "ms")}`),
    ),
  );
}

function showTally({ parts, counts }) {
  const rate = partsAMinute ? `\n${figure(partsAMinute)} a minute` : "";
  const shares = Object.entries(counts).filter(([, seen]) => seen);
  redraw(byId("yield"), [counts, rate], () => [
    html("p", { class: "figure" }, parts ? percent(counts.accept, parts) : "–", html("small", {}, " yield")),
    html("small", {}, `${counted(parts, "part")}${rate}`),
    html("div", { class: "shares" }, shares.map(([verdict, seen]) => html("i", { class: verdict, style: { flex: seen } }))),
  ]);
  byId("counts").classList.toggle("many", parts > 999999);
  redraw(byId("counts"), counts, () =>
    Object.entries(VERDICTS).map(([verdict, name]) =>
      html("div", {}, badge(verdict, name), html("span", { class: "figure", id: `count-${verdict}` }, count(counts[verdict]))),
    ),
  );
}

function showRibbon(verdicts) {
  redraw(byId("ribbon"), verdicts, () => verdicts.map((verdict) => html("i", { class: verdict })));
}

function rejectRow({ part, verdict, reason }, recorded) {
  return html(
    "button",
    { disabled: !recorded, onclick: () => openPart(part), "aria-label": `${VERDICTS[verdict]}, part ${part}: ${reason}` },
    badge(verdict, String(part)),
    html("span", { class: "clipped" }, reason),
  );
}

function showEnergy(energy) {
  const known = energy?.mean_w != null;
  redraw(byId("glance-energy-kind"), energy?.kind ?? "unavailable", (kind) => kind);
  redraw(byId("glance-energy"), known ? [figure(energy.j_per_part), figure(energy.latest_w, "W")] : [], ([joules, watts]) =>
    joules ? [joules, html("small", {}, ` J a part${watts ? ` · ${watts}` : ""}`)] : (watts ?? "–"),
  );
}

async function updateGlance() {
  const [recent, hour] = await Promise.all([get("trends", { span: "2m" }), get("trends", { span: "1h" })]);
  const p99s = recent.steps.map((step) => step.latency_ms?.p99);
  const p99 = recent.recent_latency_ms?.p99;
  partsAMinute = recent.seconds > 4 ? (60 * sum(recent.steps.flatMap((step) => Object.values(step.counts)))) / recent.seconds : null;
  show(byId("glance-latency"), p99 == null ? "–" : [figure(p99), html("small", {}, " ms")]);
  lineChart(byId("spark-latency"), [p99s]);
  lineChart(byId("spark-energy"), [recent.steps.map((step) => step.power_w)], { absence: "no power sensor" });
  bars(byId("glance-defects"), hour.defects, 4);
}
