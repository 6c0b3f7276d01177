// Figures and names as people read them.

import { locale, t } from "./language.js";

export const VERDICTS = { accept: t("Accept"), rework: t("Rework"), scrap: t("Scrap"), uninspected: t("Uninspected") };

const WHOLE = new Intl.NumberFormat(locale);
const THREE_DIGITS = new Intl.NumberFormat(locale, { maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat(locale, { style: "percent", minimumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(locale, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(locale, { dateStyle: "medium" });

export const count = (value) => WHOLE.format(value);
export const countOfParts = (n) => (n === 1 ? t("1 part") : t("{n} parts", { n: count(n) }));
export const figure = (value, unit = "") => (value == null ? null : `${THREE_DIGITS.format(value)} ${unit}`.trim());
export const fixed = (value, digits) => value.toLocaleString(locale, { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const day = (time) => DAY.format(new Date(time));
export const dayAndClock = (time) => `${day(time)}, ${CLOCK.format(new Date(time))}`;
export const recentTime = (time) => (day(time) === day(Date.now()) ? CLOCK.format(new Date(time)) : dayAndClock(time));
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const energyKind = (energy) => ({ measured: t("measured"), estimated: t("estimated") })[energy?.kind] ?? t("unavailable");

// Rounded down, so that 100% means every part.
export const percent = (part, whole) => PERCENT.format(Math.floor((part * 1000) / whole) / 1000);

export function duration(seconds) {
  if (seconds >= 172800) return t("{n} days", { n: Math.round(seconds / 86400) });
  if (seconds >= 7200) return `${Math.round(seconds / 3600)} h`;
  return seconds > 120 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds)} s`;
}

// Okabe and Ito's palette, which colour-blind people can tell apart, in the order of saved pictures.
const COLOURS = ["#e69f00", "#56b4e9", "#f0e442", "#cc79a7", "#009e73", "#d55e00", "#0072b2"];
let classes = [];

export function knowClasses(current) {
  classes = [...new Set([...current, ...classes])];
}

export function classColour(label) {
  if (!classes.includes(label)) classes.push(label);
  return COLOURS[classes.indexOf(label) % COLOURS.length];
}
