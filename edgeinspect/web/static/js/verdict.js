// The live view's large card: the verdict, or why there is none.

import { byId, html, icon, redraw } from "./dom.js";
import { VERDICTS, figure, recentTime } from "./format.js";
import { language, t } from "./language.js";

const LARGEST_REASON_REM = 1.15;
const SMALLEST_REASON_REM = 0.75;
const card = byId("verdict");
const ruler = html("canvas").getContext("2d");

new ResizeObserver(fitReason).observe(card);

// `state` is one of the header's states, or has the same `text` and `why`.
export function showNoVerdict({ tone, text, why }) {
  const alarming = tone === "scrap";
  draw([text, why], alarming ? "alarm" : "neutral", alarming ? "warning" : "wait", text, html("p", { class: "reason" }, why));
}

export function showVerdict({ part, verdict, route, reason, time, latency_ms: latencyMs }, held) {
  const when = `${recentTime(time)} · ${figure(latencyMs, "ms")}`;
  draw(
    [part, time, held, when],
    verdict,
    verdict,
    VERDICTS[verdict],
    route && html("p", { class: "route clipped" }, `→ ${route}`),
    html("p", { class: "reason" }, reason === "no defect found" ? t("no defect found") : reason),
    html("div", { class: "split" }, html("b", {}, held ? t("Held: part {part}", { part }) : t("Part {part}", { part })), html("span", {}, when)),
  );
}

function draw(data, tone, symbol, word, ...rest) {
  const changed = redraw(card, data, () => {
    card.className = `card ${tone}`;
    return [html("div", { class: "word", style: { "--ems": widthInEms(word) } }, icon(symbol), word), rest];
  });
  if (changed) fitReason();
}

// The word is set as large as it fits, in whatever typeface the device has.
function widthInEms(word) {
  ruler.font = `800 100px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(word.toLocaleUpperCase(language)).width / 100;
}

// A long reason gets smaller type, and then a smaller word above it. One that is longer still can be scrolled.
function fitReason() {
  const reason = card.querySelector(".reason");
  if (!reason) return;
  const overflows = () => reason.scrollHeight > reason.clientHeight + 1;
  card.classList.remove("long-reason");
  reason.style.fontSize = `${LARGEST_REASON_REM}rem`;
  card.classList.toggle("long-reason", overflows());
  for (let rem = LARGEST_REASON_REM; rem >= SMALLEST_REASON_REM && overflows(); rem -= 0.05) reason.style.fontSize = `${rem}rem`;
}
