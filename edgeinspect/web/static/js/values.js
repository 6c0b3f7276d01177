// What a recipe's tools measured and read: drawn on the picture, listed, and as trends against their tolerances.

import { draw, plotArea } from "./charts.js";
import { byId, html, redraw, svg } from "./dom.js";
import { duration, fixed } from "./format.js";
import { locale, t } from "./language.js";

const FIVE_DIGITS = new Intl.NumberFormat(locale, { maximumSignificantDigits: 5, useGrouping: false });
const withUnit = (text, unit) => (unit === "deg" ? `${text}°` : `${text} ${unit}`.trim());
const isOutside = (value, { low, high }) => value < (low ?? -Infinity) || value > (high ?? Infinity);

function inWords(value, info) {
  if (value == null) return info.is_text ? t("not read") : t("not measured");
  return info.is_text ? value : withUnit(FIVE_DIGITS.format(value), info.unit);
}

function tolerance({ low, high, unit }) {
  const [from, to] = [low, high].map((limit) => limit != null && FIVE_DIGITS.format(limit));
  return from || to ? withUnit(from && to ? `${from} – ${to}` : from ? `≥ ${from}` : `≤ ${to}`, unit) : "";
}

// The lines that the tools drew in a view, and a tag with each value. Colour is never the only sign of a bad value.
export function marks({ marks = {}, values = {}, size: [width, height] }, infos = []) {
  const drawn = Object.entries(marks).map(([name, points]) => {
    const info = infos.find((each) => each.name === name);
    const bad = info && (values[name] == null || (!info.is_text && isOutside(values[name], info)));
    return { name, points, info, bad, style: { "--colour": bad ? "var(--scrap)" : "var(--blue)" } };
  });
  const tag = ({ name, points, info, bad, style }) => {
    const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
    const [across, down] = [(Math.min(...xs) + Math.max(...xs)) / 2 / width, Math.min(...ys) / height];
    const place = { left: `${100 * across}%`, top: `${Math.max(100 * down, 6)}%`, translate: `${-100 * across}% -110%` };
    return html("span", { class: "value-tag clipped", style: { ...style, ...place } }, bad && "✕ ", `${name} ${inWords(values[name], info)}`);
  };
  const lines = drawn.map(({ points, style }) => svg("polyline", { points: points.join(" "), style }));
  return drawn.length > 0 && [svg("svg", { class: "marks", viewBox: `0 0 ${width} ${height}` }, lines), drawn.filter(({ info }) => info).map(tag)];
}

// Rows for a list of facts about a part.
export function valueFacts({ serial, values, value_info: infos = [], worst_defect: worst }) {
  const size = worst?.length_mm != null && `${fixed(worst.length_mm, 1)} × ${fixed(worst.width_mm, 1)} mm`;
  const [left, top, right, bottom] = worst?.xyxy ?? [];
  const place = `(${Math.round((left + right) / 2)}, ${Math.round((top + bottom) / 2)}) px`;
  return [
    [t("PLC's serial"), serial],
    ...infos.map((info) => [info.name, [inWords(values[info.name], info), " ", html("small", { class: "tolerance" }, tolerance(info))]]),
    [t("Worst defect"), worst && [worst.label, size, place].filter(Boolean).join(" · ")],
  ];
}

// Each of `trends` has a measure's name, unit and limits, and for each step its least, mean and greatest value, or none.
export function showValueTrends(trends, stepS) {
  const area = byId("value-trends");
  byId("view-trends").classList.toggle("with-values", trends.length > 0);
  const titles = trends.map((trend) => [trend.name, tolerance(trend) || withUnit("", trend.unit)]);
  const card = ([name, limits]) =>
    html("div", { class: "card" }, html("h2", {}, html("span", { class: "clipped" }, name), html("small", {}, limits)), html("div", { class: "chart" }));
  redraw(area, titles, () => titles.map(card));
  area.querySelectorAll(".chart").forEach((chart, index) => draw(chart, () => valueChart(plotArea(chart), trends[index], stepS)));
}

function valueChart(plot, trend, stepS) {
  const limits = [trend.low, trend.high].filter((limit) => limit != null);
  const reached = [...limits, ...trend.steps.flat().filter((value) => value != null)];
  const [least, most] = [Math.min(...reached), Math.max(...reached)];
  const margin = (most - least) / 10 || 1;
  const level = (value) => (value - least + margin) / (most - least + 2 * margin);
  const slots = Math.max(trend.steps.length, 20);
  const step = ([min, mean, max], index) => {
    const x = plot.x((slots - trend.steps.length + index + 0.5) / slots);
    const tone = isOutside(min, trend) || isOutside(max, trend) ? " outside" : "";
    return [
      svg("path", { class: `line spread${tone}`, d: `M${x},${plot.y(level(min))} V${plot.y(level(max))}` }),
      svg("path", { class: `line dot${tone}`, d: `M${x},${plot.y(level(mean))} h0` }),
    ];
  };
  return [
    (limits.length === 2 ? limits : [least, most]).map((value) => plot.level(level(value), Number(value.toPrecision(4)).toLocaleString(locale))),
    limits.map((limit) => svg("path", { class: "line limit", d: `M${plot.x(0)},${plot.y(level(limit))} H${plot.x(1)}` })),
    plot.mark(0, t("{age} ago", { age: duration(slots * stepS) })),
    plot.mark(1, t("now")),
    trend.steps.map((values, index) => values && step(values, index)),
  ];
}
