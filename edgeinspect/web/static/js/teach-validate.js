// Validates the draft, shows which stored parts it would judge otherwise, and goes live or back.

import { address } from "./api.js";
import { badge, confirmed, empty, html, redraw, show, toast } from "./dom.js";
import { VERDICTS, figure } from "./format.js";
import { t } from "./language.js";
import { openPart } from "./part.js";
import { navigate } from "./route.js";
import { openPicture } from "./teach-picture.js";
import { hint, panel, quality, settingField, showJob, tile } from "./teach-parts.js";

const STARTS_WITHIN_MS = 30000;
const OUTCOMES = {
  pass: () => badge("accept", t("Passed")),
  "not proven": () => badge("rework", t("Within the limits, but too few parts to prove it"), "warning"),
  fail: () => badge("scrap", t("Failed: over a limit")),
};
const REVIEWS = { "now right": () => badge("accept", t("now right")), "now wrong": () => badge("scrap", t("now wrong")) };
const share = ({ wrong, parts }) => t("{n} of {all}", { n: wrong, all: parts });

function results(setup, state) {
  const { validation } = state;
  const limited = validation.checks.every(({ limit }) => limit != null);
  const stamp = limited || validation.outcome === "fail" ? OUTCOMES[validation.outcome]() : badge("neutral", t("Set both limits for a pass or a fail"), "warning");
  const check = (title, found) =>
    html("div", {}, html("h2", {}, title), html("p", { class: "figure" }, found.parts ? share(found) : "–"), found.parts > 0 && html("small", {}, t("at most {n}%, with 95% confidence", { n: figure(Math.ceil(1000 * found.at_most) / 10) })));
  const wrong = ({ id, verdict, reason }) =>
    tile(setup.url(`pictures/${id}.jpg`, { side: 240 }), () => openPicture(setup, id, `${VERDICTS[verdict]}: ${reason}`), quality(verdict === "accept"), `→ ${VERDICTS[verdict]}`);
  const flip = ({ part, before, after, review }) =>
    tile(address(`parts/${part}/0/thumbnail.jpg`), () => openPart(part), `${VERDICTS[before]} → ${VERDICTS[after]}`, REVIEWS[review]?.());
  const { replay } = validation;
  return [
    html("div", { class: "stamp" }, stamp),
    html("div", { class: "pair" }, check(t("Escapes"), validation.checks[0]), check(t("False rejects"), validation.checks[1])),
    replay && html("h2", { id: "flips" }, t("Stored parts that it would judge otherwise: {n} of {all}", { n: replay.flips.length, all: replay.replayed })),
    replay?.flips.length > 0 && html("div", { class: "thumbs scored" }, replay.flips.map(flip)),
    validation.wrong.length > 0 && [html("h2", {}, t("Judged wrongly")), html("div", { class: "thumbs scored" }, validation.wrong.map(wrong))],
    validation.cautions.map(hint),
  ];
}

export function validateStep(setup) {
  const [found, job] = [html("div", { class: "card wall results" }), html("div", { class: "job" })];
  const limits = [
    settingField(setup, t("Most escapes, %"), "max_escape_rate", { scale: 100 }),
    settingField(setup, t("Most false rejects, %"), "max_false_reject_rate", { scale: 100 }),
  ];
  const asking = (question, path, text, content = () => ({}), then = () => {}) => {
    const button = html("button", { id: `teach-${path}` }, text);
    button.onclick = async () => {
      const sent = content();
      if (!(await confirmed(question(), text))) return;
      busy = true;
      update(setup.state());
      const done = await setup.change(path, sent);
      busy = false;
      if (done) then();
      update(setup.state());
    };
    return button;
  };
  let busy = false;
  const validate = html("button", { id: "start-validating", onclick: () => setup.change("job", { kind: "validate" }) }, t("Validate"));
  const report = html("a", { class: "button", href: setup.url("report.html"), download: "validation.html" }, t("Save the report"));
  const liveQuestion = () => {
    const { name, validation } = setup.state();
    const [escapes, rejects] = validation.checks.map(share);
    return t("Inspect with {name} from now on? Escapes: {escapes}. False rejects: {rejects}.", { name, escapes, rejects });
  };
  const live = asking(liveQuestion, "live", t("Go live"), undefined, () => {
    if (setup.status()) {
      toast(t("The recipe is live."));
      location.hash = "#live";
      return;
    }
    // Nothing answers while the station starts, and for a while that is no alarm.
    busy = true;
    show(found, empty(`${t("Starting")}…`));
    document.body.classList.add("starting");
    setTimeout(() => document.body.classList.remove("starting"), STARTS_WITHIN_MS);
  });
  const discard = asking(() => t("Discard the changes that are not live? The pictures stay."), "discard", t("Discard the draft"), undefined, () => navigate({ recipe: null }));
  const previous = () => setup.status()?.previous_recipe;
  const back = asking(() => t("Inspect with the version before this one again?"), "back", t("Go back a version"), () => ({ checksum: previous().checksum }), () => toast(t("The version before is live again.")));

  const update = (state) => {
    const [running, { validation }, status] = [showJob(job, setup, "validate") || busy, state, setup.status()];
    for (const limit of limits) limit.update(state);
    redraw(found, validation, () => (validation ? results(setup, state) : empty(t("Validate it on the other parts. Any change needs a new validation."))));
    validate.disabled = discard.disabled = back.disabled = running;
    validate.classList.toggle("primary", !validation);
    live.className = "big accept";
    live.disabled = running || !validation || validation.outcome === "fail" || (!state.changed.length && status?.recipe.number === state.number);
    report.hidden = !validation;
    discard.hidden = !status || !state.changed.length;
    back.hidden = !(previous()?.number === state.number && status.recipe.number === state.number);
  };
  const controls = panel(html("div", { class: "pair" }, limits.map(({ element }) => element)), validate, job, report, html("div", { class: "last" }, discard, back, live));
  return { elements: [found, controls], update };
}
