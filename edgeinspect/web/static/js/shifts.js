// Counts by shift, from the journal. Shifts follow the browser's clock, like every other time on the page.

import { get } from "./api.js";
import { badge, byId, html, redraw } from "./dom.js";
import { VERDICTS, count, day, percent, sum } from "./format.js";
import { t } from "./language.js";

const DAYS_LISTED = 7;
// A shift's last parts may reach the journal a little after it ends.
const FINAL_AFTER_MS = 120000;
const finalCounts = new Map();

// `starts` has each shift's time of day by its name. Returns the shifts that have begun, newest first.
function latestShifts(starts) {
  const now = new Date();
  const shifts = Array.from({ length: DAYS_LISTED + 2 }, (_, index) => now.getDate() + 1 - index)
    .flatMap((date) =>
      Object.entries(starts).map(([name, start]) => ({
        name,
        start,
        since: new Date(now.getFullYear(), now.getMonth(), date, ...start.split(":").map(Number)),
      })),
    )
    .sort((a, b) => b.since - a.since);
  const withEnds = shifts.slice(1).map((shift, index) => ({ ...shift, until: shifts[index].since, end: shifts[index].start }));
  return withEnds.filter(({ since }) => since <= now).slice(0, DAYS_LISTED * Object.keys(starts).length);
}

async function countsOf({ since, until }) {
  const key = `${+since} ${+until}`;
  const counts = finalCounts.get(key) ?? (await get("counts", { since: since.toJSON(), until: until.toJSON() })).counts;
  if (Date.now() - until > FINAL_AFTER_MS) finalCounts.set(key, counts);
  return counts;
}

export async function showShifts(starts) {
  const shifts = [];
  for (const shift of latestShifts(starts)) shifts.push({ ...shift, counts: await countsOf(shift) });
  const headings = [t("Day"), t("Shift"), t("Parts"), ...Object.entries(VERDICTS).map(([verdict, name]) => badge(verdict, name)), t("Yield")];
  const cells = ({ name, start, end, since, counts }) => {
    const parts = sum(Object.values(counts));
    const figures = [parts, ...Object.keys(VERDICTS).map((verdict) => counts[verdict])].map(count);
    return [day(since), [name, html("small", {}, ` ${start}–${end}`)], ...figures, parts ? percent(counts.accept, parts) : "–"];
  };
  const row = (tag, contents) => html("tr", {}, contents.map((content) => html(tag, {}, content)));
  redraw(byId("shifts"), shifts, () => html("table", {}, row("th", headings), shifts.map((shift) => row("td", cells(shift)))));
}
