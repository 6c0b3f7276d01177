// The versions of the running recipe, with a way back to each.

import { get, post } from "./api.js";
import { badge, confirmed, empty, html, redraw, toast } from "./dom.js";
import { dayAndClock } from "./format.js";
import { t } from "./language.js";

const SELF_TEST_TIMEOUT_MS = 600000;

export const versionsCard = html("div", { id: "versions", class: "card" });

let busy = false;
let waysBack = new Map();

// Returns a function that goes back to this version and writes that into the config, if this user can.
export const lastingWayBack = (checksum) => waysBack.get(checksum.slice(0, 8));

export async function showVersions(me, { number, checksum }, refresh) {
  const versions = me.has_config ? (await get("versions", { number })).versions : [];
  const running = versions.find((version) => checksum.startsWith(version.checksum));
  const goBack = async (version) => {
    const question = t("Go back to version {version}? It is tested first, and then written into the config.", { version: version.checksum });
    if (!(await confirmed(question, t("Go back")))) return;
    busy = true;
    refresh();
    await post("versions/back", { number, checksum: version.checksum }, {}, SELF_TEST_TIMEOUT_MS).then(
      ({ recipe }) => toast(t("Recipe {number}, {name}, is running.", recipe)),
      (error) => toast(error.message, "scrap"),
    );
    busy = false;
    refresh();
  };
  waysBack = new Map(me.role === "engineer" ? versions.map((version) => [version.checksum, () => goBack(version)]) : []);
  const row = (version) =>
    html(
      "div",
      { class: "row" },
      html("div", {}, html("b", {}, version.checksum), html("small", {}, dayAndClock(version.last_used)), html("small", { class: "two-lines" }, differences(version, running))),
      version === running
        ? badge("accept", t("Running"))
        : me.role === "engineer" && html("button", { disabled: busy, onclick: () => goBack(version) }, t("Go back")),
    );
  redraw(versionsCard, [me.role, versions, checksum, busy], () => [
    html("h2", {}, t("Versions"), html("small", {}, `${t("Recipe")} ${number}`)),
    versions.length ? html("div", { class: "rows" }, versions.map(row)) : empty(t("Versions need a config file with records.")),
  ]);
}

// Names the settings in which a version differs from the running one, with their values where those are short.
function differences({ settings }, running) {
  const others = running?.settings ?? settings;
  const keys = Object.keys({ ...settings, ...others }).filter((key) => JSON.stringify(settings[key]) !== JSON.stringify(others[key]));
  return keys.map((key) => (typeof settings[key] === "number" ? `${key} ${settings[key]}` : key)).join(", ");
}
