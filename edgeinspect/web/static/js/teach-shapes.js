// Draws the region, the zones and the tools on a good picture.

import { get } from "./api.js";
import { empty, html, icon, redraw, show } from "./dom.js";
import { fixed } from "./format.js";
import { t } from "./language.js";
import { drawingLayer, fitted, hint, labelled, numberIn, panel, polygon, settingField, stage, thinned } from "./teach-parts.js";

const KINDS = {
  region: { title: t("Region"), how: t("Drag a box around what it should look at. Without one it sees the whole picture.") },
  ignore: { title: t("Ignore"), how: t("Drag a box over what changes on good parts, such as a date."), freehand: true },
  zone: { title: t("Defect zone"), how: t("Drag a box. Defects then count only inside such zones."), freehand: true },
  locate: { title: t("Locate"), how: t("Drag a box around the part. The other boxes then follow it.") },
  diameter: { title: t("Diameter"), how: t("Drag a box around one circle."), unit: "mm" },
  width: { title: t("Width"), how: t("Drag a box across two parallel edges."), unit: "mm" },
  brightness: { title: t("Brightness"), how: t("Drag a box over the area to check."), unit: "" },
  code: { title: t("Code"), how: t("Drag a box around a bar code or a matrix code.") },
};

function rectangle(path) {
  const [xs, ys] = [0, 1].map((axis) => [path[0][axis], path.at(-1)[axis]].sort((a, b) => a - b));
  return [[xs[0], ys[0]], [xs[1], ys[0]], [xs[1], ys[1]], [xs[0], ys[1]]];
}

// A drag that comes back towards its start goes round an area, and any other spans a box.
function isLoop(path) {
  const fromStart = path.map(([x, y]) => Math.hypot(x - path[0][0], y - path[0][1]));
  return fromStart.at(-1) < 0.4 * Math.max(...fromStart);
}

export function shapesStep(setup) {
  let [kind, found, askedFor] = ["region", null, null];
  const [holder, how, kinds, list] = [html("div", { class: "pictures" }), html("p"), html("div", { class: "kinds" }), html("div", { class: "shapes" })];
  const [names, fault] = [html("div", { class: "shape-names" }), html("p", { class: "problem rework" })];
  const scale = settingField(setup, t("Millimetres a pixel"), "mm_per_pixel");
  const name = html("input", { name: "shape", maxlength: 40, autocomplete: "off" });
  const freeName = () => {
    let number = 1;
    while (setup.state().shapes.some((shape) => shape.name === `${kind}${number}`)) number += 1;
    return `${kind}${number}`;
  };
  let byHand = false;
  const shapeOf = (path) => ((byHand = KINDS[kind].freehand && isLoop(path)) ? thinned(path) : rectangle(path));
  const { layer, kept } = drawingLayer(shapeOf, async (corners) => {
    const typed = name.value.trim();
    name.value = "";
    const place = byHand ? { outline: corners } : { box: [...corners[0], ...corners[2]] };
    if (!(await setup.change("shapes", { kind, name: typed || freeName(), ...place }))) name.value ||= typed;
  });
  const isNamed = (each) => !["region", "ignore"].includes(each);
  const titleOf = (shape) => (isNamed(shape.kind) ? shape.name : KINDS[shape.kind].title);

  const row = (shape) => {
    const { title, unit } = KINDS[shape.kind];
    const save = () => {
      const limits = inputs.map(numberIn);
      if (!limits.includes(undefined)) setup.change("shapes/limits", { name: shape.name, limits });
    };
    const inputs = shape.limits.map((value) => html("input", { type: "number", step: "any", value, onchange: save }));
    const remove = html("button", { "aria-label": t("Remove"), onclick: () => setup.change("shapes/remove", { kind: shape.kind, name: shape.name }) }, icon("close"));
    const value = (unit !== undefined || shape.kind === "code") && html("span", { "data-value": shape.name, "data-unit": unit });
    return html(
      "div",
      { class: `shape ${shape.kind}` },
      html("div", { class: "split" }, html("span", {}, html("b", {}, titleOf(shape)), isNamed(shape.kind) && html("small", {}, ` ${title}`)), value, remove),
      unit !== undefined && html("div", { class: "pair" }, labelled(t("At least"), inputs[0]), labelled(t("At most"), inputs[1])),
    );
  };

  const update = (state) => {
    scale.update(state);
    scale.element.hidden = !KINDS[kind].unit;
    name.parentElement.hidden = !isNamed(kind);
    name.placeholder = freeName();
    redraw(how, kind, () => [KINDS[kind].how, KINDS[kind].freehand && ` ${t("Or draw a loop around the area.")}`]);
    const choose = (each) => () => {
      kind = each;
      update(setup.state());
    };
    redraw(kinds, kind, () => Object.entries(KINDS).map(([each, { title }]) => html("button", { "aria-pressed": String(each === kind), onclick: choose(each) }, title)));
    redraw(holder, state.sample, (sample) => (sample ? fitted(setup.url("sample.jpg", { version: sample }), layer, names) : empty(t("Collect a good picture first, to draw on."))));
    const inShares = (points) => points.map((at) => at.map((value, axis) => value / state.sample_size[axis]));
    const drawn = state.sample ? state.shapes : [];
    redraw(kept, drawn, () => drawn.map((shape) => polygon(inShares(shape.points), shape.kind)));
    redraw(names, drawn, () => drawn.map((shape) => {
      const [left, top] = inShares(shape.points)[0].map((share) => `${100 * share}%`);
      return html("span", { class: shape.kind, style: { left, top } }, titleOf(shape));
    }));
    const places = state.shapes.map(({ limits, ...place }) => place);
    if (!list.contains(document.activeElement) || document.activeElement.tagName !== "INPUT") redraw(list, state.shapes, () => state.shapes.map(row));
    const asking = JSON.stringify([places, state.sample, state.mm_per_pixel]);
    if (asking !== askedFor && state.sample) {
      [askedFor, found] = [asking, null];
      get("teach/values", setup.query()).catch(({ message }) => ({ values: {}, fault: message })).then((answer) => asking === askedFor && showValues((found = answer)));
    }
    showValues();
  };

  const showValues = () => {
    fault.hidden = !found?.fault;
    redraw(fault, found?.fault, (text) => text);
    for (const cell of list.querySelectorAll("[data-value]")) {
      const value = found && Object.hasOwn(found.values, cell.dataset.value) ? found.values[cell.dataset.value] : null;
      show(cell, typeof value === "number" ? `${fixed(value, 2)} ${cell.dataset.unit}` : value);
    }
  };

  const elements = [stage(holder, how), panel(kinds, html("div", { class: "pair" }, labelled(t("Name"), name), scale.element), fault, list)];
  return { elements, update };
}
