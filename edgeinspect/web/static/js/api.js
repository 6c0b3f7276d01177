// Talks to the station.

import { toast } from "./dom.js";
import { t } from "./language.js";
import { queryText } from "./route.js";

// Built from the origin, since fetch refuses an address that has a login in it.
export const address = (path, query = {}) => `${location.origin}/api/${path}${queryText(query)}`;

// `status` is the HTTP status, or 0 if no answer came.
const failure = (status, message) => Object.assign(new Error(message), { status });

async function request(url, timeoutMs, options = {}) {
  const headers = { "X-Requested-With": "page", "Content-Type": options.body instanceof Blob ? "application/octet-stream" : "application/json" };
  const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(timeoutMs) }).catch(() => null);
  const body = await response?.json().catch(() => undefined);
  if (response?.status === 401) throw failure(401, t("The station refuses this login."));
  if (body === undefined) throw failure(0, t("The station does not answer."));
  if (!response.ok) throw failure(response.status, body.error);
  return body;
}

export const get = (path, query, timeoutMs = 30000) => request(address(path, query), timeoutMs);

// A file is sent as it is, and any other body as JSON.
export const post = (path, body = {}, query = {}, timeoutMs = 15000) =>
  request(address(path, query), timeoutMs, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });

// The station's uptime minus this browser's clock.
let clockOffsetMs = null;

// The uptime was read between `askedAt` and now. An offset that fits stays, or a slow answer would make changes seem old.
export function noteUptime(uptimeMs, askedAt) {
  clockOffsetMs = Math.min(Math.max(clockOffsetMs ?? -Infinity, uptimeMs - performance.now()), uptimeMs - askedAt);
}

// Asks the station for a change, and says when, so that it is not made long afterwards.
// Resolves to the answer or, having told the operator why there is none, to null.
export function askStation(path, body) {
  const query = { uptime_ms: clockOffsetMs == null ? null : clockOffsetMs + performance.now() };
  return post(path, body, query, 310000).catch((error) => toast(error.message, "scrap") ?? null);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Runs `task` now, and again `pauseMs` after each run, until the signal aborts. A hidden tab asks for nothing.
export async function poll(task, pauseMs, signal, onError = () => {}) {
  while (!signal.aborted) {
    if (!document.hidden) await task().catch((error) => signal.aborted || onError(error));
    await sleep(pauseMs);
  }
}
