// Collects good and bad pictures: from the camera, from the records, or by upload.

import { get, poll } from "./api.js";
import { empty, html, redraw, show, toast } from "./dom.js";
import { VERDICTS } from "./format.js";
import { t } from "./language.js";
import { saveMark } from "./part.js";
import { shot, storedUrls, viewsInOrder } from "./pictures.js";
import { showFrame } from "./teach-camera.js";
import { openPicture } from "./teach-picture.js";
import { hint, panel, quality, stage, tile, tileKeeper } from "./teach-parts.js";

const LARGEST_UPLOAD_MB = 64;
const STORED_AT_A_TIME = 50;

// A source shows a picture in `holder`. Its `add(bad)` stores that one, and `skip()` moves on.
function fromCamera(setup, purpose, holder, caption, signal, triggered) {
  let [shown, turn, adding] = [null, 0, false];
  const look = async () => {
    // An emulator has a new part in every picture, so it waits for the user's answer.
    if (adding || shown?.simulated) return;
    const mine = turn;
    const current = () => mine === turn && !signal.aborted;
    const next = await showFrame(holder, setup, { triggered }, current);
    if (current()) shown = next;
  };
  const skip = () => {
    [shown, turn] = [null, turn + 1];
    holder.firstChild?.classList.add("answered");
  };
  show(caption, t("Show a part, then press OK or NG."));
  poll(look, 120, signal);
  const add = async (bad) => {
    if (!shown) return;
    const { frame } = shown;
    skip();
    adding = true;
    await setup.change("take", { frame, purpose, bad });
    adding = false;
  };
  return { add, skip };
}

function fromRecords(setup, purpose, holder, caption, signal, search) {
  let [waiting, after, shown] = [[], undefined, null];
  const skip = async () => {
    shown = null;
    holder.firstChild?.classList.add("answered");
    try {
      while (!waiting.length && after !== null && !signal.aborted) {
        const found = await get("parts", { ...search, limit: STORED_AT_A_TIME, after });
        after = found.after;
        waiting = found.parts.filter((part) => part.pictured).flatMap((part) => viewsInOrder(part).filter((view) => view.size).map((view) => ({ part, view })));
      }
    } catch (error) {
      return signal.aborted || show(holder, empty(error.message));
    }
    if (signal.aborted) return;
    shown = waiting.shift();
    if (!shown) return show(caption) ?? show(holder, empty(t("No more such parts have a picture.")));
    const { part, view } = shown;
    show(holder, shot(view, storedUrls(part, view, "picture.jpg"), t("The picture could not be loaded.")));
    show(caption, `${t("Part")} ${part.part}: ${VERDICTS[part.verdict]}`, part.review === "wrong" && ` · ${t("Marked wrong")}`);
  };
  const add = async (bad) => {
    if (!shown) return;
    const { part, view } = shown;
    shown = null;
    const state = await setup.change("stored", { part: part.part, view: view.index, purpose, bad });
    const accepted = part.verdict === "accept";
    // One good view does not make the part good.
    if (state && part.verdict !== "uninspected" && (bad || part.views.length === 1)) await saveMark(part, accepted === bad ? "wrong" : "right");
    if (state && bad && accepted && purpose === "teach") openPicture(setup, state.added);
    skip();
  };
  skip();
  return { add, skip };
}

async function upload(setup, files, purpose, bad) {
  const refused = [];
  for (const file of files) {
    const refuse = ({ message }) => refused.push(`${file.name}: ${message}`);
    if (file.size > LARGEST_UPLOAD_MB * 2 ** 20) refuse({ message: t("A file may have {n} MB at most.", { n: LARGEST_UPLOAD_MB }) });
    else await setup.change("upload", file, { purpose, bad }, refuse);
  }
  if (refused.length) toast(`${t("Not added: {n} of {all}.", { n: refused.length, all: files.length })} ${refused[0]}`, "scrap");
}

function shelf(setup, purpose, bad) {
  const [holder, figure] = [html("div", { class: "thumbs" }), html("span", { class: "tally" })];
  const chooser = html("input", { type: "file", multiple: true, accept: "image/*,.tif,.tiff,.bmp,.pgm", hidden: true });
  chooser.onchange = () => {
    upload(setup, [...chooser.files], purpose, bad);
    chooser.value = "";
  };
  const keep = tileKeeper(holder, ({ id, outlines }) =>
    tile(setup.url(`pictures/${id}.jpg`, { side: 160 }), () => openPicture(setup, id), outlines.length > 0 && t("outlined")));
  const update = (state) => {
    const pictures = state.pictures.filter((each) => each.purpose === purpose && each.bad === bad).reverse();
    keep(pictures, ({ id, outlines }) => id + outlines.length);
    redraw(figure, pictures.length, (n) => [html("b", {}, n), html("small", {}, ` / ${state.room[purpose][Number(bad)]}`)]);
  };
  const head = html("div", { class: "split" }, quality(bad), figure, html("button", { onclick: () => chooser.click() }, t("Upload")), chooser);
  return { element: html("div", { class: `shelf ${bad ? "bad" : "good"}` }, head, holder), update };
}

export function collectStep(setup, purpose) {
  const [holder, caption] = [html("div", { class: "pictures" }), html("p")];
  const recipe = setup.state().number;
  const sources = { camera: [t("Camera"), fromCamera, false] };
  if (setup.state().camera?.trigger === "hardware") sources.triggered = [t("Camera, on its trigger"), fromCamera, true];
  if (setup.settings.stored) sources.part = [`${t("Part")} ${setup.settings.stored}`, fromRecords, { part: setup.settings.stored }];
  const stored = {
    wrong: [t("Marked wrong"), fromRecords, { recipe, review: "wrong" }],
    rejects: [t("All rejects"), fromRecords, { recipe, verdict: "rejects" }],
    accepted: [t("Accepted"), fromRecords, { recipe, verdict: "accept" }],
  };
  const options = (some) => Object.entries(some).map(([value, [text]]) => html("option", { value, selected: value === "part" }, text));
  const records = html("optgroup", { label: t("From the records") }, options(stored));
  const choice = html("select", { "aria-label": t("Where the pictures come from") }, options(sources), records);
  let [source, leaving] = [null, null];
  choice.onchange = () => {
    leaving?.abort();
    leaving = new AbortController();
    const [, open, setting] = { ...sources, ...stored }[choice.value];
    show(holder, empty(t("Loading…")));
    source = open(setup, purpose, holder, caption, leaving.signal, setting);
  };
  setup.signal.addEventListener("abort", () => leaving.abort());
  choice.onchange();
  const answer = (bad) => html("button", { class: `big ${bad ? "scrap" : "accept"}`, onclick: () => source.add(bad) }, bad ? t("NG") : t("OK"));
  const shelves = [shelf(setup, purpose, false), shelf(setup, purpose, true)];
  const advice =
    purpose === "teach"
      ? t("About 50 good parts, each another one, and any bad ones.")
      : t("Good and bad parts that it was not taught with, to prove it on.");
  const elements = [
    stage(holder, choice, caption, html("button", { onclick: () => source.skip() }, t("Skip"))),
    panel(html("div", { class: "pair" }, answer(false), answer(true)), hint(advice), shelves.map(({ element }) => element)),
  ];
  const update = (state) => {
    records.hidden = !setup.status();
    for (const each of shelves) each.update(state);
  };
  return { elements, update };
}
