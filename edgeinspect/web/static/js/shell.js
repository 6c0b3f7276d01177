// The header and the notices, which every view shares.

import { askStation } from "./api.js";
import { byId, html, icon, redraw } from "./dom.js";
import { knowClasses } from "./format.js";
import { language, t } from "./language.js";

const NO_PARTS = t("No part is accepted meanwhile.");
const UNKNOWN = t("What the station is doing now is not known.");
const STATES = {
  ready: { tone: "accept", symbol: "accept", text: t("Ready") },
  connecting: { tone: "neutral", symbol: "wait", text: t("Connecting"), why: UNKNOWN },
  starting: { tone: "rework", symbol: "wait", text: t("Starting"), why: NO_PARTS },
  changing: { tone: "rework", symbol: "wait", text: t("Changing recipe"), why: NO_PARTS },
  faulted: { tone: "scrap", symbol: "warning", text: t("Fault"), why: NO_PARTS },
  stopped: { tone: "neutral", symbol: "scrap", text: t("Stopped"), why: NO_PARTS },
  silent: { tone: "scrap", symbol: "warning", text: t("Not responding"), why: t("Inspection shows no sign of life.") },
  offline: { tone: "scrap", symbol: "warning", text: t("No connection"), why: UNKNOWN },
  login: { tone: "scrap", symbol: "warning", text: t("Login needed"), why: UNKNOWN },
  refused: { tone: "scrap", symbol: "warning", text: t("Refused"), why: UNKNOWN },
};

const SILENT = {
  message: STATES.silent.why,
  remedy: t("As a service, the station restarts itself. Otherwise restart it, and read its log."),
  stops_line: true,
};

// The station writes its faults in English. In other languages, the common ones get a heading.
const HEADINGS = {
  camera_lost: t("A camera is lost. Check its cable and power."),
  paused: t("Inspection is paused for set-up. Resume it under Teach."),
  hung: t("Inspection has hung. Restart the station."),
  blind: t("Parts cannot be seen. Stop the belt."),
  uninspected_in_a_row: t("Several parts in a row were not inspected. Fix the cause, then reset."),
  output_failed: t("An output to the line has failed."),
  records_lost: t("Some pictures or records were not kept."),
  page_restarted: t("The page was restarted. Inspection was not disturbed."),
};

byId("translation-note").hidden = language === "en";

// Returns the state that it shows. Without a heartbeat, the state that the station last gave no longer holds.
export function showStatus(status) {
  const silent = !status.responding && status.state !== "stopped";
  document.body.classList.remove("no-station");
  knowClasses(status.recipe.classes);
  showFaults(silent ? [SILENT, ...status.faults] : status.faults);
  showNotProduction(status.recipe.demonstration, status.simulated);
  const title = `${status.name} · edgeinspect`;
  if (document.title !== title) document.title = title;
  redraw(byId("station-name"), status.name, (name) => name);
  redraw(byId("recipe-chip"), status.recipe, ({ number, name }) => [html("small", {}, `${t("Recipe")} ${number}`), name]);
  document.querySelector('nav [href="#coil"]').hidden = !status.recipe.endless && !status.coils.length;
  return showState(silent ? "silent" : status.state);
}

// Returns the state that it shows.
export function showFailure({ status, message }) {
  const name = !status ? "offline" : status === 401 ? "login" : "refused";
  const remedies = {
    offline: t("Check that it runs, and check the network. This page keeps trying."),
    login: t("Its password may have changed."),
    refused: t("This page keeps trying."),
  };
  showFaults([{ message, remedy: remedies[name], stops_line: true, login: name === "login" }]);
  return showState(name);
}

export function showNoStation() {
  document.body.classList.add("no-station");
  showFaults([]);
}

export const showConnecting = () => showState("connecting");

function showState(name) {
  const { tone, symbol, text } = STATES[name];
  document.body.classList.toggle("out-of-date", name === "silent" || STATES[name].why === UNKNOWN);
  redraw(byId("state"), name, () => {
    byId("state").className = tone;
    return [icon(symbol), text];
  });
  return { name, ...STATES[name] };
}

function showNotProduction(demonstration, simulated) {
  const causes = [demonstration && t("Demonstration weights"), simulated && t("Simulated frames")].filter(Boolean);
  const notice = byId("not-production");
  notice.hidden = !causes.length;
  redraw(notice, causes, () => [
    html("b", {}, causes.join(" · ")),
    html("span", {}, " — ", demonstration ? t("not for judging real parts") : t("these do not come from a real camera")),
  ]);
}

function showFaults(faults) {
  const worstFirst = [...faults].sort((a, b) => b.stops_line - a.stops_line);
  redraw(byId("faults"), worstFirst, () => worstFirst.map(faultNotice));
}

function faultNotice({ code, message, remedy, stops_line: stopsLine, latched, login }) {
  const [heading, detail] = language !== "en" && HEADINGS[code] ? [HEADINGS[code], `${message} ${remedy}`] : [message, remedy];
  return html(
    "div",
    { class: `fault ${stopsLine ? "scrap" : "rework"}` },
    icon(stopsLine ? "scrap" : "warning"),
    html("div", {}, html("b", {}, stopsLine ? heading : `${t("Warning")}: ${heading}`), detail),
    latched && html("button", { onclick: () => askStation("faults/reset") }, t("Reset")),
    login && html("button", { onclick: () => location.reload() }, t("Log in")),
  );
}
