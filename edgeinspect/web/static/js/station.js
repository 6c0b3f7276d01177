// The station: its recipes, energy, run, users and backup, and the page's language.

import { askStation, get, poll } from "./api.js";
import { backupCard, showBackup } from "./backup.js";
import { byId, confirmed, facts, html, offer, redraw, toast } from "./dom.js";
import { followEvents } from "./events.js";
import { count, duration, energyKind, figure } from "./format.js";
import { LANGUAGES, language, t } from "./language.js";
import { showUsers, usersCard } from "./users.js";
import { lastingWayBack, showVersions, versionsCard } from "./versions.js";

offer(byId("language"), Object.entries(LANGUAGES));
byId("language").value = language;
byId("language").onchange = ({ target }) => (location.search = `?lang=${target.value}`);

byId("events").closest(".card").before(versionsCard, usersCard, backupCard);

let running = null;

export function open(signal) {
  followEvents(signal);
  poll(refresh, 3000, signal);
}

// The header already tells of a lost connection.
async function refresh() {
  const me = await get("me").catch(() => null);
  if (!me) return;
  showBackup(me);
  await Promise.allSettled([showUsers(me, refresh), running && showVersions(me, running, refresh)]);
}

export function onStatus(status) {
  const { recipe, recipes, previous_recipe: previous, energy, records_lost: lost } = status;
  const changed = recipe.checksum !== running?.checksum;
  running = recipe;
  if (changed) refresh();
  const busy = !status.responding || !["ready", "faulted"].includes(status.state);
  redraw(byId("recipes"), [recipes, recipe, previous, busy], () => [
    recipes.map((offered) => recipeButton(offered, offered.number === recipe.number, busy)),
    previous && goBackButton(previous, recipe, busy),
  ]);
  showFacts("recipe-facts", [
    [t("Checksum"), recipe.checksum.slice(0, 12)],
    [t("Model"), recipe.model.split("/").at(-1)],
    [t("Model's hash"), recipe.model_sha256.slice(0, 12)],
    [t("Back end"), `${recipe.backend}, ${recipe.precision}`],
    [t("Classes"), recipe.classes.join(", ")],
  ]);
  showFacts("energy-facts", [
    [t("Kind"), energyKind(energy)],
    [energy?.kind === "unavailable" ? t("Why") : t("Covers"), energy?.covers],
    [t("Mean power"), figure(energy?.mean_w, "W")],
    [t("Idle power"), figure(energy?.idle_w, "W")],
    [t("Energy a part"), figure(energy?.j_per_part, "J")],
    [t("… above idle"), figure(energy?.j_per_part_above_idle, "J")],
    [t("Energy in all"), figure(energy?.energy_wh, "Wh")],
    [t("Carbon"), figure(energy?.co2e_g, "gCO₂e")],
  ]);
  showFacts("run-facts", [
    [t("Running for"), duration(status.uptime_s)],
    [t("Frames"), status.simulated ? t("simulated") : t("from a real camera")],
    [t("Parts"), count(status.parts)],
    [t("Missed triggers"), count(status.missed_triggers)],
    [t("Records"), lost ? t("kept") : t("not kept")],
    [t("Parts not recorded"), lost && count(lost.parts)],
    [t("Pictures not kept"), lost && count(lost.pictures)],
  ]);
}

const showFacts = (id, pairs) => redraw(byId(id), pairs, facts);

function recipeButton({ number, name }, running, busy) {
  return html(
    "button",
    { "aria-pressed": String(running), disabled: running || busy, onclick: () => change(`${number}, ${name}`, "recipe", { number }) },
    html("b", {}, number),
    html("span", { class: "clipped" }, name),
    running && t("Running"),
  );
}

// After a reload of the config, the way back leads to the same number, and only the checksum differs.
function goBackButton({ number, name, checksum }, running, busy) {
  const recipe = `${number}, ${name}${number === running.number ? ` (${checksum.slice(0, 8)})` : ""}`;
  const changeBack = () => change(recipe, "recipe/previous", { checksum });
  const onclick = () => ((number === running.number && lastingWayBack(checksum)) || changeBack)();
  return html("button", { id: "previous-recipe", disabled: busy, onclick }, t("Go back to recipe {recipe}", { recipe }));
}

async function change(recipe, path, body) {
  const question = t("Change to recipe {recipe}? The station takes no parts while it changes over.", { recipe });
  if (!(await confirmed(question, t("Change recipe")))) return;
  const answer = await askStation(path, body);
  if (answer) toast(t("Recipe {number}, {name}, is running.", answer.recipe));
}
