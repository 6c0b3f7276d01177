// Small SVG charts, drawn at the size of their element.

import { empty, html, redraw, show, svg } from "./dom.js";
import { classColour, count, duration, figure, sum } from "./format.js";
import { t } from "./language.js";

const painters = new WeakMap();
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => painters.get(target)()));

// `shapes()` gives the chart's content, now and whenever the element changes size.
export function draw(element, shapes) {
  if (!painters.has(element)) resizes.observe(element);
  painters.set(element, () => element.clientWidth && show(element, svg("svg", { role: "img" }, shapes())));
  painters.get(element)();
}

// Round values from 0 to at least `highest`.
export function ticks(highest, about = 3) {
  const rough = (highest || 1) / about;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  return Array.from({ length: Math.ceil((highest || 1) / step - 1e-9) + 1 }, (_, index) => index * step);
}

// Scales from fractions of the plot to pixels, leaving room for labels.
export function plotArea(element, bare = false) {
  const em = parseFloat(getComputedStyle(element).fontSize);
  const [left, top, bottom] = bare ? [0, 2, 1] : [2.6 * em, 0.5 * em, 1.5 * em];
  const [width, height] = [element.clientWidth - left, Math.max(element.clientHeight - top - bottom, 0)];
  const x = (fraction) => left + fraction * width;
  const y = (fraction) => top + (1 - fraction) * height;
  return {
    x,
    y,
    width,
    height,
    level: (fraction, text) => [
      svg("line", { class: "grid", x1: x(0), x2: x(1), y1: y(fraction), y2: y(fraction) }),
      svg("text", { x: left - em / 2, y: y(fraction) + em / 4, "text-anchor": "end" }, text),
    ],
    mark: (fraction, text) =>
      svg("text", { x: x(fraction), y: y(0) + 1.25 * em, "text-anchor": { 0: "start", 1: "end" }[fraction] ?? "middle" }, text),
  };
}

// A young station's few steps are spread out, rather than squeezed against the right edge.
const slotsFor = (steps) => Math.max(Math.ceil(steps / 20) * 20, 20);

function timeAxes(plot, levels, spanS) {
  const ages = [0, 0.5].map((fraction) => plot.mark(fraction, t("{age} ago", { age: duration((1 - fraction) * spanS) })));
  return [levels.map((level) => plot.level(level / levels.at(-1), figure(level))), ages, plot.mark(1, t("now"))];
}

// Each series has a value a step, or none, the newest last. Without `stepS` there are no axes.
export function lineChart(element, series, { stepS, highest, absence = t("Nothing yet.") } = {}) {
  const known = series.flat().filter((value) => value != null);
  const levels = stepS ? ticks(highest ?? Math.max(...known, 0)) : [Math.max(...known) * 1.15 || 1];
  const steps = series[0].length;
  const slots = stepS ? slotsFor(steps) : Math.max(steps, 2);
  const line = (plot, values, order) => {
    // A step without a value breaks the line, so that a stop is not drawn as production.
    const runs = [];
    values.forEach((value, index) => {
      if (value == null) return;
      if (values[index - 1] == null) runs.push([]);
      runs.at(-1).push([plot.x((slots - steps + index) / (slots - 1)), plot.y(value / levels.at(-1))]);
    });
    return runs.map((points) => {
      const path = `M${points[0]} L${points.join(" ")}`;
      return [
        !order && svg("path", { class: "area", d: `${path} V${plot.y(0)} H${points[0][0]} Z` }),
        svg("path", { class: `line${order ? " second" : ""}${points.length > 1 ? "" : " dot"}`, d: path }),
      ];
    });
  };
  draw(element, () => {
    if (!known.length) return svg("text", { x: "50%", y: "55%", "text-anchor": "middle" }, absence);
    const plot = plotArea(element, !stepS);
    return [stepS && timeAxes(plot, levels, slots * stepS), series.map((values, order) => line(plot, values, order))];
  });
}

// Each stack is a list of [class, value], from the bottom up.
export function columnChart(element, stacks, { stepS } = {}) {
  const highest = Math.max(...stacks.map((stack) => sum(stack.map(([, value]) => value))));
  const levels = stepS ? ticks(Math.max(highest, 3)) : [highest || 1];
  const slots = stepS ? slotsFor(stacks.length) : stacks.length;
  const column = (plot, stack, index) => {
    const [x, width] = [plot.x((slots - stacks.length + index) / slots), (0.8 * plot.width) / slots];
    let reached = 0;
    return stack.map(([tone, value]) => {
      const share = value / levels.at(-1);
      reached += share;
      return value > 0 && svg("rect", { class: `column ${tone}`, x, width, y: plot.y(reached), height: share * plot.height });
    });
  };
  draw(element, () => {
    const plot = plotArea(element, !stepS);
    return [stepS && timeAxes(plot, levels, slots * stepS), stacks.map((stack, index) => column(plot, stack, index))];
  });
}

export function bars(element, byClass, most = Infinity) {
  const rows = Object.entries(byClass).sort((a, b) => b[1] - a[1]).slice(0, most);
  const bar = ([label, found]) =>
    html(
      "div",
      { class: "bar" },
      html("span", { class: "clipped" }, label),
      html("i", { style: { width: `${(100 * found) / rows[0][1]}%`, "--colour": classColour(label) } }),
      html("b", {}, count(found)),
    );
  redraw(element, rows, () => (rows.length ? rows.map(bar) : empty(t("None found."))));
}
