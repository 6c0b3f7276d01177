// Follows the station, and shows the view that the address names.

import { get, noteUptime, poll } from "./api.js";
import * as coil from "./coil.js";
import { byId } from "./dom.js";
import * as rejects from "./gallery.js";
import * as live from "./live.js";
import { showPart } from "./part.js";
import * as review from "./review.js";
import { currentRoute } from "./route.js";
import * as setup from "./setup.js";
import { showConnecting, showFailure, showNoStation, showStatus } from "./shell.js";
import * as station from "./station.js";
import * as teach from "./teach.js";
import * as trends from "./trends.js";
import { showNoVerdict } from "./verdict.js";

// Each may export open(signal), whose signal aborts when the view is left, onRoute(settings) and onStatus(status).
const VIEWS = { live, rejects, review, trends, coil, setup, teach, station };
const ANSWER_WITHIN_MS = 3000;

let shownName;
let leaving = new AbortController();
let following = new AbortController();

// Only the latest answer may stand as the verdict: not one from before the view was left or the tab was hidden.
function follow() {
  following.abort();
  following = new AbortController();
  const [view, { signal }] = [VIEWS[shownName], following];
  const update = async () => {
    const askedAt = performance.now();
    const answer = await get("live", { rejects_only: live.waitsForReject() }, ANSWER_WITHIN_MS);
    if (signal.aborted) return;
    if (!answer.status) return setUpFirst();
    // The station that was just set up has started.
    if (document.body.classList.contains("no-station")) location.replace("#live");
    noteUptime(answer.status.uptime_ms, askedAt);
    const state = showStatus(answer.status);
    view.onStatus?.(answer.status);
    if (state.name !== "ready") showNoVerdict(state);
    if (view === live) await live.update(answer, state, signal);
  };
  live.forgetVerdict();
  poll(update, view === live ? 200 : 700, signal, (error) => showNoVerdict(showFailure(error)));
}

function setUpFirst() {
  showNoStation();
  teach.onStatus(null);
  if (shownName !== "teach") location.replace("#teach");
}

function route() {
  const { view, settings } = currentRoute();
  const name = Object.hasOwn(VIEWS, view) ? view : "live";
  if (name !== shownName) {
    shownName = name;
    leaving.abort();
    leaving = new AbortController();
    for (const other of Object.keys(VIEWS)) {
      byId(`view-${other}`).hidden = other !== name;
      document.querySelector(`nav [href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
    }
    follow();
    VIEWS[name].open?.(leaving.signal);
  }
  VIEWS[name].onRoute?.(settings);
  showPart(settings.part);
}

addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => {
  showConnecting();
  follow();
});
showConnecting();
route();
