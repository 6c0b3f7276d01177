// Saves the station's backup in this browser, and restores one.

import { address } from "./api.js";
import { byId, confirmed, html, redraw, show, toast } from "./dom.js";
import { t } from "./language.js";

const MAX_BYTES = 4.05e9;

export const backupCard = html("div", { id: "backup", class: "card" });

const outcome = html("div", { role: "status" });
const chooser = html("input", { id: "backup-file", type: "file", accept: ".zip", hidden: "", onchange: restore });
const buttons = [
  html("button", { onclick: () => working(save) }, t("Save backup")),
  html("button", { onclick: () => chooser.click() }, t("Restore backup")),
  // A spare that has no station yet shows only the header and the set-up.
  html("button", { id: "restore-spare", onclick: () => chooser.click() }, t("Restore backup")),
];

byId("top").append(buttons[2], chooser);

export function showBackup({ role, has_config: hasConfig }) {
  redraw(backupCard, [role, hasConfig], () => [
    html("h2", {}, t("Backup")),
    html("small", {}, t("The config, models, golden sets, versions and users, for a spare. It holds passwords, so keep it safe.")),
    role === "engineer" && hasConfig
      ? [html("div", { class: "toolbar" }, buttons.slice(0, 2)), outcome]
      : html("p", {}, hasConfig ? t("Only an engineer may do this.") : t("This station has no config file.")),
  ]);
}

// `work` resolves to the lines that say how it went.
async function working(work) {
  for (const button of buttons) button.disabled = true;
  show(outcome, t("Please wait."));
  const lines = await work().catch((error) => {
    if (!backupCard.checkVisibility()) toast(error.message, "scrap");
    return [html("span", { class: "refusal" }, error.message)];
  });
  show(outcome, lines.map((line) => html("p", {}, line)));
  for (const button of buttons) button.disabled = false;
}

// A backup may be gigabytes, so it has no time limit.
async function transfer(path, options = {}) {
  const headers = { "X-Requested-With": "page", "Content-Type": "application/octet-stream" };
  const response = await fetch(address(path), { ...options, headers }).catch(() => null);
  if (!response) throw new Error(t("The station does not answer."));
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

async function save() {
  const response = await transfer("backup");
  const href = URL.createObjectURL(await response.blob());
  const name = response.headers.get("Content-Disposition").match(/"(.+)"/)[1];
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  const missing = JSON.parse(response.headers.get("X-Missing-Files"));
  const withoutPictures = JSON.parse(response.headers.get("X-Without-Pictures"));
  return [
    t("Saved as {name}.", { name }),
    ...missing.map((file) => t("Left out, since it does not exist: {file}", { file })),
    ...withoutPictures.map((number) => t("Left out, since the backup is full: the set-up pictures of recipe {number}", { number })),
  ];
}

async function restore() {
  const [file] = chooser.files;
  chooser.value = "";
  const question = t("Replace this station's config and users with those in {name}? The old ones are kept.", { name: file?.name });
  if (!file || !(await confirmed(question, t("Restore backup")))) return;
  await working(async () => {
    if (file.size > MAX_BYTES) throw new Error(t("A backup holds at most 4 GB."));
    const { station, notes, needs_restart: cause } = await (await transfer("restore", { method: "POST", body: file })).json();
    if (!backupCard.checkVisibility()) toast(t("Restored the backup of {station}.", { station }));
    const restart = cause ? [html("b", {}, t("Restart the station to finish.")), html("small", {}, cause)] : [];
    return [t("Restored the backup of {station}.", { station }), ...restart, ...notes.map((note) => html("small", {}, note))];
  });
}
