// Teaches, and shows the parts by score while the threshold is moved.

import { empty, html, redraw, show } from "./dom.js";
import { fixed } from "./format.js";
import { t } from "./language.js";
import { openPicture } from "./teach-picture.js";
import { hint, labelled, panel, quality, showJob, tile, tileKeeper } from "./teach-parts.js";

const TAUGHT_THRESHOLD = 0.5;

export function scoresStep(setup) {
  const [wall, job, notes] = [html("div", { class: "thumbs scored" }), html("div", { class: "job" }), html("div", { class: "notes" })];
  const [dots, line, nothing] = [html("div"), html("i", { class: "limit" }), empty(t("After teaching, the parts appear here by score, with their heat maps."))];
  const [escapes, falseRejects, shownThreshold] = [html("p", { class: "figure" }), html("p", { class: "figure" }), html("b")];
  const model = html("select", { name: "model" }, html("option", { value: "" }, t("Thorough")), html("option", { value: "fast" }, t("Fast: plain defects only")));
  const teach = html("button", { class: "primary", id: "start-teaching", onclick: () => setup.change("job", { kind: "teach", fast: model.value === "fast" }) });
  const slider = html("input", { type: "range", min: 0, max: 1, step: 0.005, "aria-label": t("Threshold") });
  let [parts, tiles, held] = [[], [], 0];

  const keep = tileKeeper(wall, ({ id, bad, score }) =>
    tile(setup.url(`heat/${id}.jpg`, { side: 240, version: setup.state().model }), () => openPicture(setup, id), quality(bad), fixed(score, 2)));
  const isWrong = ({ bad, score }) => score >= slider.valueAsNumber !== bad;
  const showCounts = () => {
    for (const [element, bad] of [[escapes, true], [falseRejects, false]]) {
      const some = parts.filter((part) => part.bad === bad);
      redraw(element, [some.filter(isWrong).length, some.length], ([wrong, all]) => (all ? t("{n} of {all}", { n: wrong, all }) : "–"));
    }
    parts.forEach((part, index) => tiles[index].classList.toggle("wrong", isWrong(part)));
    line.style.left = `${100 * slider.valueAsNumber}%`;
    show(shownThreshold, fixed(slider.valueAsNumber, 3));
  };
  let moving = false;
  slider.oninput = () => {
    moving = true;
    slider.value = Math.min(Math.max(slider.valueAsNumber, 0.01), 0.99);
    showCounts();
  };
  slider.onchange = async () => {
    [moving, held] = [false, held + 1];
    await setup.change("settings", { threshold: slider.valueAsNumber });
    held -= 1;
  };

  const counted = (title, figure, meaning) => html("div", {}, html("h2", {}, title), figure, html("small", {}, meaning));
  const tuning = html(
    "div",
    { class: "tuning" },
    html("div", { class: "pair" }, counted(t("Escapes"), escapes, t("bad, yet accepted")), counted(t("False rejects"), falseRejects, t("good, yet rejected"))),
    html("div", { class: "split" }, html("h2", {}, t("Threshold")), shownThreshold),
    html("div", { class: "spread" }, dots, line),
    slider,
    hint(t("Each score is from a model that did not learn from that part. Zones and tools are not counted here.")),
  );

  const update = (state) => {
    const { teaching } = state;
    const running = showJob(job, setup, "teach");
    teach.parentElement.hidden = running;
    slider.disabled = running;
    redraw(teach, Boolean(teaching), (again) => (again ? t("Teach again") : t("Teach")));
    parts = state.pictures.map((each) => ({ ...each, score: teaching?.scores[each.id] })).filter(({ score }) => score != null);
    parts.sort((a, b) => b.score - a.score);
    tiles = keep(parts, ({ id, bad }) => [id, bad, state.model].join());
    [tuning.hidden, nothing.hidden, wall.hidden] = [!parts.length, parts.length > 0, !parts.length];
    if (!moving && !held) slider.value = state.threshold ?? TAUGHT_THRESHOLD;
    redraw(dots, parts.map(({ bad, score }) => [bad, score]), (all) => all.map(([bad, score]) => html("i", { class: bad ? "scrap" : "accept", style: { left: `${100 * score}%` } })));
    const given = state.pictures.filter((each) => each.purpose === "teach").length;
    redraw(notes, [teaching?.current, teaching?.problem, teaching?.dropped_rules, running, parts.length, given], () => teaching && !running && [
      teaching.problem && html("p", { class: "problem scrap" }, `${t("This model is not usable")}: ${teaching.problem}.`),
      !teaching.current && html("p", { class: "problem rework" }, t("The pictures or the region have changed. Teach again.")),
      teaching.current && parts.length < given && hint(t("It learnt from {n} of {all} pictures.", { n: parts.length, all: given })),
      teaching.dropped_rules.length > 0 && html("p", { class: "problem rework" }, t("These rules were for the old model, and are left out: {names}", { names: teaching.dropped_rules.join(", ") })),
    ]);
    showCounts();
  };
  const start = html("div", { class: "pair" }, labelled(t("Model"), model), teach);
  return { elements: [html("div", { class: "card wall" }, wall, nothing), panel(start, job, notes, tuning)], update };
}
