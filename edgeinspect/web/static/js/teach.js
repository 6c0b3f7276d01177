// The guided set-up: its steps, and the draft that they share.

import { address, get, poll, post } from "./api.js";
import { byId, empty, html, icon, redraw, show, toast } from "./dom.js";
import { t } from "./language.js";
import { navigate } from "./route.js";
import { cameraStep, focusStep } from "./teach-camera.js";
import { collectStep } from "./teach-pictures.js";
import { scoresStep } from "./teach-scores.js";
import { shapesStep } from "./teach-shapes.js";
import { validateStep } from "./teach-validate.js";

const LONGEST_CHANGE_MS = 310000;
const has = (state, purpose, least) => state.pictures.filter((each) => each.purpose === purpose && !each.bad).length >= least;

// `build(setup)` returns the step's elements, and `update(state)`, which is called whenever there is news.
const STEPS = {
  camera: { title: t("Camera"), build: cameraStep, done: (state) => state.camera },
  focus: { title: t("Focus"), build: focusStep },
  pictures: { title: t("Pictures"), build: (setup) => collectStep(setup, "teach"), done: (state) => has(state, "teach", 5) },
  shapes: { title: t("Regions"), build: shapesStep, done: (state) => state.shapes.length },
  scores: { title: t("Teach"), build: scoresStep, done: (state) => state.teaching?.current && !state.teaching.problem && !state.job?.running },
  others: { title: t("Other parts"), build: (setup) => collectStep(setup, "validate"), done: (state) => has(state, "validate", 1) },
  validate: { title: t("Validate"), build: validateStep, done: (state) => state.validation && state.validation.outcome !== "fail" },
};

const [bar, body] = [byId("teach-steps"), byId("teach-step")];
let [state, status, settings, shown] = [null, null, {}, null];
let changes = Promise.resolve();
let changeCount = 0;

const query = (more) => ({ recipe: settings.recipe ?? state?.number, ...more });

// Changes are sent one at a time, in order. Resolves to the new state or, having said why there is none, to null.
function change(path, content = {}, more = {}, onError = (error) => toast(error.message, "scrap")) {
  const asked = query(more);
  changeCount += 1;
  changes = changes.then(async () => {
    const answer = await post(`teach/${path}`, content, asked, LONGEST_CHANGE_MS).catch((error) => onError(error) && null);
    changeCount += 1;
    draw(answer ?? state);
    return answer ?? null;
  });
  return changes;
}

async function refresh(signal) {
  const [countBefore, recipe] = [changeCount, settings.recipe];
  await changes;
  const answer = await get("teach", query());
  if (!signal?.aborted && countBefore === changeCount && recipe === settings.recipe) draw(answer);
}

export function open(signal) {
  state = null;
  showInstead(t("Loading…"));
  signal.addEventListener("abort", () => showInstead(""));
  // onRoute comes next, and says which recipe to ask for.
  queueMicrotask(() => poll(() => refresh(signal), 700, signal, (error) => error.status && showInstead(error.message)));
}

export function onRoute(now) {
  if (now.recipe !== settings.recipe) state = null;
  settings = now;
  if (state) draw(state);
}

// The status is null until there is a station.
export function onStatus(now) {
  status = now;
  if (state) shown?.update(state);
}

function showInstead(text) {
  shown?.leaving.abort();
  shown = null;
  redraw(bar, null, () => []);
  show(body, empty(text));
}

function draw(now) {
  if (!now || byId("view-teach").hidden) return;
  state = now;
  const name = Object.hasOwn(STEPS, settings.step) ? settings.step : "camera";
  const key = [name, state.number, settings.stored].join();
  if (shown?.key !== key) {
    shown?.leaving.abort();
    const leaving = new AbortController();
    const setup = {
      signal: leaving.signal,
      settings,
      change,
      query,
      state: () => state,
      status: () => status,
      url: (path, more) => address(`teach/${path}`, query(more)),
    };
    shown = { key, leaving, ...STEPS[name].build(setup) };
    body.className = `step-${name}`;
    show(body, shown.elements);
  }
  const names = Object.keys(STEPS);
  redraw(bar, [name, names.map((each) => Boolean(STEPS[each].done?.(state)))], ([, done]) => {
    const next = names[names.indexOf(name) + 1];
    const go = (step) => () => navigate({ step, stored: null });
    const button = (step, index) =>
      html("button", { "aria-pressed": String(step === name), "data-step": step, onclick: go(step) }, done[index] ? icon("accept") : html("b", {}, index + 1), STEPS[step].title);
    return [names.map(button), html("button", { id: "teach-next", disabled: !next, onclick: go(next) }, t("Next"), " →")];
  });
  shown.update(state);
}
