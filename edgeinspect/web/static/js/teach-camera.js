// The set-up's first steps: choosing a camera, and its focus and exposure.

import { get, poll, post, sleep } from "./api.js";
import { byId, confirmed, empty, html, redraw, show, toast } from "./dom.js";
import { duration } from "./format.js";
import { t } from "./language.js";
import { frame } from "./pictures.js";
import { navigate } from "./route.js";
import * as focus from "./setup.js";
import { hint, labelled, panel, settingField, stage } from "./teach-parts.js";

const OPENS_WITHIN_MS = 70000;
const EMULATOR_HZ = 2;
const isPaused = (status) => Boolean(status?.faults.some(({ code }) => code === "paused"));
const cameraField = (setup, text, key, options) => settingField(setup, text, key, { read: (state) => state.camera?.[key], ...options });

export const getFrame = (setup, more) => get("teach/frame", setup.query(more), OPENS_WITHIN_MS);

// Shows the camera's next picture. Resolves to its number and whether it is simulated, or to null if there is none.
export async function showFrame(holder, setup, more, stillWanted = () => true) {
  const seen = await getFrame(setup, more).catch((error) => error);
  const picture = seen?.picture && html("img", { src: seen.picture, alt: t("The camera's newest picture"), draggable: "false" });
  await picture?.decode?.();
  if (!stillWanted()) return null;
  if (!picture) return show(holder, empty(seen?.message ?? t("Waiting for a picture. A triggered camera needs a trigger."))) ?? null;
  const old = seen.age_s > 2 && html("b", { class: "old-picture" }, t("Not live: this picture is {age} old", { age: duration(seen.age_s) }));
  show(holder, html("div", { class: "shot" }, frame(seen.size, picture), old));
  return { frame: seen.frame, simulated: seen.simulated };
}

// On a running station, the camera is set-up's own only while inspection is paused.
export function pauseButton(setup) {
  const element = html("button", { hidden: true });
  element.onclick = async () => {
    const paused = !isPaused(setup.status());
    if (paused && !(await confirmed(t("No part is inspected or accepted until you resume. Pause now?"), t("Pause inspection")))) return;
    await setup.change("pause", { paused });
  };
  const update = () => {
    element.hidden = !setup.status();
    redraw(element, isPaused(setup.status()), (paused) => (paused ? t("Resume inspection") : t("Pause inspection")));
  };
  return { element, update };
}

export function cameraStep(setup) {
  const [picture, found, recipes] = [html("div", { class: "pictures" }), html("div", { class: "choices" }), html("select", { name: "recipe" })];
  const useFolder = ({ target }) => {
    const folder = target.value.trim() || null;
    const rate = setup.state().camera?.rate_hz ?? EMULATOR_HZ;
    setup.change("settings", { emulator_images: folder, ...(folder && { device: "basler0", trigger: "free", rate_hz: rate }) });
  };
  const trigger = html(
    "select",
    { name: "trigger", onchange: () => setup.change("settings", { trigger: trigger.value || null, ...(trigger.value === "hardware" && { rate_hz: null }) }) },
    html("option", { value: "" }, t("As the camera is set")),
    html("option", { value: "free" }, t("Always: each picture is a part")),
    html("option", { value: "hardware" }, t("On the camera's trigger wire")),
    html("option", { value: "software" }, t("When the PLC asks")),
  );
  const find = html("button", { class: "primary" }, t("Find cameras"));
  find.onclick = async () => {
    find.disabled = true;
    const answer = await post("teach/cameras", {}, {}, OPENS_WITHIN_MS).catch((error) => toast(error.message, "scrap"));
    find.disabled = false;
    const choice = ({ device, model }) =>
      html("button", { onclick: () => setup.change("settings", { device, emulator_images: null }) }, model, html("small", {}, device));
    if (answer) show(found, answer.cameras.length ? answer.cameras.map(choice) : hint(t("None was found. Check its cable and power.")));
  };
  recipes.onchange = async () => {
    const [recipe, { number, recipes: known }] = [recipes.value, setup.state()];
    const isNew = !known.some((each) => each.number === Number(recipe));
    if (!isNew || (await setup.change("begin", { like: number }, { recipe }))) navigate({ recipe });
    else recipes.value = number;
  };
  const fields = {
    name: settingField(setup, t("Recipe's name"), "name", { type: "text", maxlength: 40 }),
    device: cameraField(setup, t("Or its name or address"), "device", { type: "text", maxlength: 500, placeholder: "basler0, webcam0, rtsp://…" }),
    folder: cameraField(setup, t("Or emulate one, from a folder on the station"), "emulator_images", { type: "text", maxlength: 500, onchange: useFolder }),
    rate: cameraField(setup, t("Pictures a second"), "rate_hz"),
    pause: pauseButton(setup),
  };
  show(picture, empty(t("Choose a camera, and its picture appears here.")));
  const look = async () => setup.state().camera && (await showFrame(picture, setup))?.simulated && sleep(700);
  queueMicrotask(() => poll(look, 250, setup.signal));
  const note = html("p");
  const update = (state) => {
    for (const field of Object.values(fields)) field.update(state);
    if (document.activeElement !== trigger) trigger.value = state.camera?.trigger ?? "";
    trigger.disabled = !state.camera;
    redraw(note, cameraNote(setup), (text) => text);
    redraw(recipes, [state.recipes, state.number], () => [
      state.recipes.map(({ number, name }) => html("option", { value: number, selected: number === state.number }, `${number} · ${name}`)),
      setup.status() && html("option", { value: Math.max(...state.recipes.map(({ number }) => number)) + 1 }, t("New recipe")),
    ]);
  };
  const pair = (...children) => html("div", { class: "pair" }, children);
  const elements = [
    stage(picture, note, fields.pause.element),
    panel(
      pair(labelled(t("Recipe"), recipes), fields.name.element),
      find,
      found,
      fields.device.element,
      fields.folder.element,
      pair(labelled(t("It takes a picture"), trigger), fields.rate.element),
    ),
  ];
  return { elements, update };
}

function cameraNote(setup) {
  const inspecting = setup.status() && !isPaused(setup.status());
  return inspecting ? t("These are the line's own pictures. Pause to see your changes, with no trigger.") : t("The picture is live, whatever the trigger.");
}

// This borrows the cards of the view Set-up, and gives them back when it is left.
export function focusStep(setup) {
  const home = byId("view-setup");
  const cards = [...home.children];
  const fields = [cameraField(setup, t("Exposure, µs"), "exposure_us"), cameraField(setup, t("Gain, dB"), "gain_db"), pauseButton(setup)];
  const note = hint();
  const controls = html("div", { class: "card controls" }, fields.slice(0, 2).map(({ element }) => element), note, fields[2].element);
  setup.signal.addEventListener("abort", () => home.append(...cards));
  queueMicrotask(() => focus.open(setup.signal, ({ camera, ...loupe }) => getFrame(setup, loupe)));
  const update = (state) => {
    for (const field of fields) field.update(state);
    redraw(note, cameraNote(setup), (text) => text);
  };
  return { elements: [cards, controls], update };
}
