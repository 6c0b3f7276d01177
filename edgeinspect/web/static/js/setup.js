// Set-up: the camera's newest picture, part or no part, with its sharpness and exposure.

import { get, poll } from "./api.js";
import { columnChart } from "./charts.js";
import { badge, byId, empty, facts, html, offer, show } from "./dom.js";
import { duration, figure, fixed } from "./format.js";
import { t } from "./language.js";
import { frame, placed } from "./pictures.js";

const OLD_AFTER_S = 2;
const LARGEST_LOUPE_PX = 1400;
const camera = byId("setup-camera");
const stage = byId("setup-picture");
let loupeAt = { x: 0.5, y: 0.5 };
let bestSharpness = 0;

byId("forget-best").onclick = camera.onchange = () => (bestSharpness = 0);
// The stage captures the pointer, since the picture under it is replaced several times a second.
stage.onpointerdown = (event) => {
  stage.setPointerCapture(event.pointerId);
  moveLoupe(event);
};
stage.onpointermove = (event) => stage.hasPointerCapture(event.pointerId) && moveLoupe(event);

function moveLoupe({ clientX, clientY }) {
  const picture = stage.querySelector(".frame")?.getBoundingClientRect();
  const within = (fraction) => Math.min(Math.max(fraction, 0), 1);
  if (picture) loupeAt = { x: within((clientX - picture.left) / picture.width), y: within((clientY - picture.top) / picture.height) };
}

// `look` fetches a picture with its loupe.
export function open(signal, look = (query) => get("setup", query, 3000)) {
  showNoPicture(t("Loading…"));
  poll(() => update(signal, look), 200, signal, (error) => showNoPicture(error.message));
}

export function onStatus({ cameras }) {
  const before = camera.value;
  camera.hidden = cameras.length < 2;
  offer(camera, cameras.map((name) => [name, name]));
  if (camera.value !== before) bestSharpness = 0;
}

function showNoPicture(why) {
  show(stage, empty(why));
  for (const id of ["setup-caption", "sharpness", "loupe-area", "exposure-advice", "exposure"]) show(byId(id));
  columnChart(byId("histogram"), []);
  byId("sharpness-bar").style.width = 0;
}

async function update(signal, look) {
  // The loupe is as large as its place on the screen, so that it shows all of the marked area.
  const area = byId("loupe-area");
  const [width, height] = [area.clientWidth, area.clientHeight].map((side) => Math.min(side, LARGEST_LOUPE_PX) || null);
  const seen = await look({ camera: camera.value, ...loupeAt, width, height });
  if (!seen) return showNoPicture(t("Waiting for a picture. A triggered camera needs a trigger."));
  const { size, stats } = seen;
  const picture = html("img", { src: seen.picture, alt: t("The camera's newest picture"), draggable: "false" });
  const loupe = html("img", { id: "loupe", src: seen.loupe, alt: t("The marked area, pixel for pixel") });
  await Promise.all([picture.decode(), loupe.decode()]);
  if (signal.aborted) return;
  const marked = html("div", { class: "box", style: { ...placed(seen.loupe_xyxy, size), "--colour": "var(--blue)" } });
  const age = t("Not live: this picture is {age} old", { age: duration(seen.age_s) });
  show(stage, html("div", { class: "shot" }, frame(size, picture, marked), seen.age_s > OLD_AFTER_S && html("b", { class: "old-picture" }, age)));
  show(area, loupe);
  byId("setup-caption").textContent = `${size.join(" × ")}, ${seen.pixel_format}. ${t("Tap or drag to move the loupe.")}`;

  bestSharpness = Math.max(bestSharpness, stats.sharpness);
  show(byId("sharpness"), fixed(stats.sharpness, 1), html("small", {}, " ", t("best {n}", { n: fixed(bestSharpness, 1) })));
  byId("sharpness-bar").style.width = `${(100 * stats.sharpness) / (bestSharpness || 1)}%`;

  show(byId("exposure-advice"), advice(stats, seen.histogram));
  columnChart(byId("histogram"), seen.histogram.map((share) => [["", Math.sqrt(share)]]));
  const listed = [
    [t("Brightness"), `${stats.brightness.toFixed(0)} / 255`],
    [t("Contrast"), stats.contrast.toFixed(0)],
    [t("Saturated"), `${figure(100 * stats.saturated_fraction)}%`],
  ];
  show(byId("exposure"), facts(listed));
}

// It judges by the brightest pixels, since a dark background is often meant.
function advice(stats, histogram) {
  if (stats.saturated_fraction > 0.05) return badge("rework", t("Too bright: shorten the exposure"), "warning");
  const lit = histogram.slice(histogram.length / 4).reduce((total, share) => total + share);
  return lit < 0.01 ? badge("rework", t("Too dark: add light or exposure"), "warning") : badge("accept", t("Within range"));
}
