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
  change: ["neutral", t("Change"), "station"],
  review: ["neutral", t("Review"), "review"],
};

let listed = [];
let older = null;
let changes = false;

const toggle = html("button", { id: "changes-only", "aria-pressed": "false", onclick: toggleChanges }, t("Who changed what"));
byId("events").before(toggle);

function toggleChanges() {
  [changes, listed, older] = [!changes, [], null];
  toggle.ariaPressed = changes;
  addNewest().catch((error) => toast(error.message, "scrap"));
}

byId("older-events").onclick = () => addOlder().catch((error) => toast(error.message, "scrap"));

export function followEvents(signal) {
  listed = [];
  poll(addNewest, 2000, signal, (error) => redraw(byId("events"), error.message, empty));
}

async function addNewest() {
  const asked = changes;
  const { events, after } = await get("events", { limit: EVENTS_A_PAGE, changes });
  if (asked !== changes) return;
  // The list begins anew if so many came at once that some would be missing from its middle.
  const joinsAt = listed.findIndex(({ position }) => position === after);
  if (joinsAt < 0) older = after;
  listed = joinsAt < 0 ? events : [...events, ...listed.slice(joinsAt + 1)];
  draw();
}

async function addOlder() {
  const asked = older;
  const { events, after } = await get("events", { limit: EVENTS_A_PAGE, after: asked, changes });
  if (asked !== older) return;
  [listed, older] = [[...listed, ...events], after];
  draw();
}

const valueText = (value) => (value == null ? "–" : typeof value === "string" ? value : JSON.stringify(value));

function inFull({ user, from, address, what, old, new: now }) {
  const place = [from === "plc" ? "PLC" : from, address].filter(Boolean).join(" ");
  const isRecipe = [old, now].every((value) => value && typeof value === "object");
  const steps = isRecipe ? Object.keys(now).map((key) => [key, old[key], now[key]]) : [[what, old, now]];
  const line = ([name, before, after]) => html("div", {}, `${name}: ${valueText(before)} → ${valueText(after)}`);
  return [html("b", {}, user), " ", html("small", {}, place, isRecipe && ` · ${what}`), steps.map(line)];
}

function draw() {
  const row = ({ time, kind, message, details }) =>
    html(
      "div",
      { class: "row" },
      html("time", { datetime: time }, dayAndClock(time)),
      badge(...(KINDS[kind] ?? ["neutral", kind, "station"])),
      html("span", {}, changes ? inFull(details) : message),
    );
  redraw(byId("events"), [changes, listed.map(({ position, time }) => [position, time])], () => listed.map(row));
  byId("older-events").hidden = !older;
}
