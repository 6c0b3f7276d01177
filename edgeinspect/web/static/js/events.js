// The journal's events, newest first, a page at a time.

import { get, poll } from "./api.js";
import { badge, byId, empty, html, redraw, toast } from "./dom.js";
import { dayAndClock } from "./format.js";
import { t } from "./language.js";

const EVENTS_A_PAGE = 50;
const KINDS = {
  start: ["accept", t("Start")],
  stop: ["neutral", t("Stop"), "scrap"],
  fault: ["scrap", t("Fault"), "warning"],
  fault_cleared: ["accept", t("Cleared")],
  reset: ["neutral", t("Reset"), "rework"],
  recipe: ["neutral", t("Recipe"), "station"],
  recipe_failed: ["scrap", t("Recipe failed")],
  loss: ["rework", t("Loss"), "warning"],
};

let listed = [];
let older = null;

byId("older-events").onclick = () => addOlder().catch((error) => toast(error.message, "scrap"));

export function followEvents(signal) {
  listed = [];
  poll(addNewest, 2000, signal, (error) => redraw(byId("events"), error.message, empty));
}

async function addNewest() {
  const { events, after } = await get("events", { limit: EVENTS_A_PAGE });
  // The list begins anew if so many came at once that some would be missing from its middle.
  const joinsAt = listed.findIndex(({ position }) => position === after);
  if (joinsAt < 0) older = after;
  listed = joinsAt < 0 ? events : [...events, ...listed.slice(joinsAt + 1)];
  draw();
}

async function addOlder() {
  const asked = older;
  const { events, after } = await get("events", { limit: EVENTS_A_PAGE, after: asked });
  if (asked !== older) return;
  [listed, older] = [[...listed, ...events], after];
  draw();
}

function draw() {
  const row = ({ time, kind, message }) =>
    html(
      "div",
      { class: "row" },
      html("time", { datetime: time }, dayAndClock(time)),
      badge(...(KINDS[kind] ?? ["neutral", kind, "station"])),
      html("span", {}, message),
    );
  redraw(byId("events"), listed.map(({ position, time }) => [position, time]), () => listed.map(row));
  byId("older-events").hidden = !older;
}
