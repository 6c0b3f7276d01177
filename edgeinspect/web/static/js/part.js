// One stored part in full, with the buttons that review it.

import { address, get, poll, post } from "./api.js";
import { badge, byId, empty, facts, html, redraw, toast } from "./dom.js";
import { VERDICTS, dayAndClock, figure, fixed } from "./format.js";
import { t } from "./language.js";
import { absenceOf, columnsFor, shots, storedUrls, toggleZoom, viewsInOrder } from "./pictures.js";
import { currentRoute, navigate } from "./route.js";
import { valueFacts } from "./values.js";

// The newest parts take a moment to reach the journal.
const ARRIVES_WITHIN_MS = 2500;

const dialog = byId("part-dialog");
const content = byId("dialog-part");
let shownNumber;
let closing = new AbortController();

byId("close-part").onclick = () => dialog.close();
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.onclose = () => {
  if (!dialog.open && currentRoute().settings.part) navigate({ part: null }, { replace: true });
};

const teachWith = ({ part, recipe }) =>
  html("a", { class: "button wide", href: `#teach?step=pictures&recipe=${recipe.number}&stored=${part}` }, t("Teach with this picture"));

export const openPart = (number) => navigate({ part: number });

// Shows the part that the address names, or none. It follows the journal, for late pictures and others' marks.
export function showPart(number) {
  if (number === shownNumber) return;
  shownNumber = number;
  closing.abort();
  if (!/^\d+$/.test(number)) return dialog.close();
  closing = new AbortController();
  const [{ signal }, openedAt] = [closing, performance.now()];
  let [loaded, marks] = [false, 0];
  const draw = (part) => {
    const mark = async (review) => {
      marks += 1;
      const now = await saveMark(part, review);
      marks += 1;
      if (now !== undefined && !signal.aborted) draw({ ...part, review: now });
    };
    const remove = html("button", { class: "wide", disabled: !part.review, onclick: () => mark(null) }, t("Remove the mark"));
    redraw(content, part, () => partInFull(part, mark, remove, part.pictured && teachWith(part)));
  };
  const update = async () => {
    const marksBefore = marks;
    const part = await get(`parts/${number}`);
    loaded = true;
    if (!signal.aborted && marks === marksBefore) draw(part);
  };
  redraw(content, t("Loading…"), empty);
  if (!dialog.open) dialog.showModal();
  poll(update, 800, signal, (error) => {
    if (!loaded && performance.now() - openedAt > ARRIVES_WITHIN_MS) redraw(content, error.message, empty);
  });
}

// Resolves to the part's mark now, which is someone else's if they came first, or to undefined if that is not known.
export async function saveMark(part, review) {
  let now = review;
  try {
    await post(`parts/${part.part}/review`, { review, was: part.review });
  } catch (error) {
    toast(error.status === 409 ? t("Someone else has marked this part meanwhile. Their mark stays.") : error.message, "scrap");
    now = error.status === 409 ? (await get(`parts/${part.part}`).catch(() => ({}))).review : undefined;
  }
  if (now !== undefined) dispatchEvent(new CustomEvent("marked", { detail: { ...part, review: now } }));
  return now;
}

export function partInFull(part, mark, ...extras) {
  const views = viewsInOrder(part);
  return [stage(part, views), html("aside", { class: "card" }, about(part, views), part.verdict !== "uninspected" && question(part, mark, extras))];
}

function stage(part, views) {
  const pictures = html(
    "div",
    { class: "pictures zoomable", style: { "--columns": columnsFor(views) }, onclick: toggleZoom },
    shots(views, (view) => (part.pictured ? storedUrls(part, view, "picture.jpg") : []), absenceOf(part)),
  );
  const toggleBoxes = ({ target }) => (target.ariaPressed = pictures.classList.toggle("no-boxes"));
  const foot = html(
    "div",
    { class: "stage-foot" },
    html("p", {}, t("Tap the picture to zoom.")),
    html("button", { "aria-pressed": "false", onclick: toggleBoxes }, t("Hide boxes")),
  );
  return html("div", { class: "card stage" }, pictures, part.pictured && foot);
}

function about(part, views) {
  const found = views.flatMap((view) => view.detections).map(({ label, score }) => `${label} ${fixed(score, 2)}`);
  const rawLink = ({ index, name }) =>
    html("a", { href: address(`parts/${part.part}/${index}/raw.png`), download: `${part.part}-${index}.png` }, name);
  const listed = facts([
    [t("Part"), part.part],
    [t("PLC's number"), part.plc_part],
    ...valueFacts(part),
    [t("Time"), dayAndClock(part.time)],
    [t("Raw frame"), part.pictured ? views.filter((view) => view.size).map(rawLink) : null],
    [t("Route"), part.route],
    [t("Coil"), part.strip && `${part.strip.coil}, ${fixed(part.strip.along_m, 2)} m`],
    [t("Found"), found.slice(0, 8).join(", ") + (found.length > 8 ? "…" : "") || t("nothing")],
    [t("Latency"), figure(part.latency_ms, "ms")],
    [t("Recipe"), `${part.recipe.name} · ${part.recipe.checksum.slice(0, 8)}`],
    [t("Model"), part.recipe.model === "none" ? null : `${part.recipe.model_sha256.slice(0, 8)}${part.recipe.demonstration ? ` (${t("Demonstration weights")})` : ""}`],
    [t("Source"), views[0]?.source],
  ]);
  return html(
    "div",
    { class: "about" },
    html("h2", {}, badge(part.verdict, VERDICTS[part.verdict])),
    html("p", { class: "reason" }, part.reason),
    html("dl", { class: "facts" }, listed),
  );
}

function question(part, mark, extras) {
  const qualities = [t("the part is good"), t("the part is bad")];
  const [ifRight, ifWrong] = part.verdict === "accept" ? qualities : qualities.reverse();
  const answer = (review, text, meaning) =>
    html("button", { class: "answer", "aria-pressed": String(part.review === review), onclick: () => mark(review) }, text, html("small", {}, meaning));
  return html(
    "div",
    { class: "judge" },
    html("h3", {}, t("Is this verdict right?")),
    answer("right", t("Right"), ifRight),
    answer("wrong", t("Wrong"), ifWrong),
    extras,
  );
}
