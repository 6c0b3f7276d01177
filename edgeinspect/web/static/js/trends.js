// Counts, yield, defects, latency and power over time, and counts by shift.

import { get, poll } from "./api.js";
import { bars, columnChart, lineChart } from "./charts.js";
import { badge, byId, empty, redraw, show } from "./dom.js";
import { VERDICTS, countOfParts, duration, energyKind, percent, sum } from "./format.js";
import { t } from "./language.js";
import { navigate } from "./route.js";
import { showShifts } from "./shifts.js";
import { showValueTrends } from "./values.js";

const SHIFTS_EVERY_MS = 10000;
const buttons = [...byId("spans").querySelectorAll("button")];
let polling = new AbortController();

for (const button of buttons) button.onclick = () => navigate({ span: button.value });
show(byId("parts-legend"), Object.entries(VERDICTS).map(([verdict, name]) => badge(verdict, name)));

export function open(signal) {
  signal.onabort = () => polling.abort();
}

export function onRoute(settings) {
  const { value: span } = buttons.find((button) => button.value === settings.span) ?? buttons[0];
  for (const button of buttons) button.ariaPressed = button.value === span;
  byId("view-trends").classList.toggle("by-shift", span === "shifts");
  byId("trend-summary").textContent = "";
  polling.abort();
  polling = new AbortController();
  const { signal } = polling;
  const updateShifts = async () => showShifts((await get("status")).shifts);
  if (span === "shifts") poll(updateShifts, SHIFTS_EVERY_MS, signal, (error) => redraw(byId("shifts"), error.message, empty));
  else poll(() => update(span, signal), 2000, signal);
}

export function onStatus({ energy }) {
  byId("power-kind").textContent = energy?.mean_w == null ? t("unavailable") : `W, ${energyKind(energy)}`;
}

async function update(span, signal) {
  const { steps, step_s: stepS, seconds, defects, values } = await get("trends", { span });
  if (signal.aborted) return;
  const totals = steps.map((step) => sum(Object.values(step.counts)));
  const [parts, accepted] = [sum(totals), sum(steps.map((step) => step.counts.accept))];
  byId("trend-summary").textContent = [
    t("{parts} in the last {span}", { parts: countOfParts(parts), span: duration(seconds) }),
    parts && `${t("Yield")} ${percent(accepted, parts)}`,
    t("each step is {span}", { span: duration(stepS) }),
  ].filter(Boolean).join(" · ");
  // Rejects stand on the axis, where their heights are easiest to compare.
  columnChart(byId("chart-parts"), steps.map((step) => Object.entries(step.counts).reverse()), { stepS });
  bars(byId("chart-defects"), defects);
  showValueTrends(values, stepS);
  const yields = steps.map((step, index) => (totals[index] ? (100 * step.counts.accept) / totals[index] : null));
  lineChart(byId("chart-yield"), [yields], { stepS, highest: 100 });
  lineChart(byId("chart-latency"), ["p99", "p50"].map((rank) => steps.map((step) => step.latency_ms?.[rank])), { stepS });
  const absence = t("No readings. The Station view says why.");
  lineChart(byId("chart-power"), [steps.map((step) => step.power_w)], { stepS, absence });
}
