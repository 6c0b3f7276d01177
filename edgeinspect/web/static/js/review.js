// Review: one part after another, the most doubtful first.

import { get, poll } from "./api.js";
import { byId, empty, html, show } from "./dom.js";
import { count } from "./format.js";
import { t } from "./language.js";
import { partInFull, saveMark } from "./part.js";

const MOST_ASKED = 500;
// A second tap within this time is a bounce, and must not judge a part that nobody has seen.
const LOOK_MS = 350;

const stage = byId("review-part");
const skipped = new Set();
const marked = [];
// What is on the stage: "part", or else the text that stands in a part's place.
let showing = null;

// While no part is on show, it keeps asking: the connection may come back, or a new part may come.
export function open(signal) {
  skipped.clear();
  showing = null;
  show(stage);
  poll(async () => showing !== "part" && !stage.inert && showNext(), 1500, signal);
}

async function showNext(chosen) {
  try {
    const { parts, reviewed } = await get("review", { limit: Math.min(skipped.size + 1, MOST_ASKED) }, 10000);
    const part = chosen ?? parts.find((candidate) => !skipped.has(candidate.part));
    if (part || showing !== JSON.stringify(reviewed)) draw(part, reviewed);
    showing = part ? "part" : JSON.stringify(reviewed);
  } catch (error) {
    showing = error.message;
    show(stage, empty(error.message));
  }
}

// Nothing can be pressed meanwhile. `action` may give the part to show next.
async function thenNext(action) {
  stage.inert = true;
  await showNext(await action());
  setTimeout(() => (stage.inert = false), LOOK_MS);
}

async function undo(shownPart) {
  const now = await saveMark(marked.at(-1), null);
  if (now === undefined) return shownPart;
  const last = marked.pop();
  return now === null ? { ...last, review: null } : shownPart;
}

function draw(part, { right, wrong }) {
  const progress = t("{n} reviewed, {wrong} of them wrong.", { n: count(right + wrong), wrong: count(wrong) });
  const undoButton = html("button", { disabled: !marked.length, onclick: () => thenNext(() => undo(part)) }, t("Undo last"));
  if (!part) {
    const advice = right + wrong > 0 && html("p", {}, t("To train on them, run:"), " edgeinspect records --dataset FOLDER");
    const lines = [html("h3", {}, t("Nothing is left to review.")), html("p", {}, progress), advice];
    show(stage, html("div", { class: "empty finished" }, lines, marked.length > 0 && undoButton));
    return;
  }
  const mark = (review) =>
    thenNext(async () => {
      const now = await saveMark(part, review);
      if (now === review) marked.push({ ...part, review });
      return now === undefined ? part : undefined;
    });
  const skip = html("button", { onclick: () => thenNext(async () => void skipped.add(part.part)) }, t("Skip"));
  show(stage, partInFull(part, mark, undoButton, skip, html("small", {}, `${t("Doubtful parts come first.")} ${progress}`)));
}
