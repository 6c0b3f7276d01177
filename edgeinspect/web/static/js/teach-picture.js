// One collected picture in full: to change its label, outline its defects, or remove it.

import { byId, html, icon, show, toast } from "./dom.js";
import { fixed } from "./format.js";
import { t } from "./language.js";
import { drawingLayer, fitted, hint, polygon, thinned } from "./teach-parts.js";

const MOST_OUTLINES = 8;

export function openPicture(setup, id, reason) {
  const dialog = byId("picture-dialog");
  const current = () => setup.state().pictures.find((each) => each.id === id);
  const change = async (what, content) => {
    await setup.change(`pictures/${id}/${what}`, content);
    if (current()) draw();
    else dialog.close();
  };
  const { layer, kept } = drawingLayer(thinned, (outline) => {
    const outlines = [...current().outlines, outline];
    if (outlines.length > MOST_OUTLINES) toast(t("A picture may have {n} outlines at most.", { n: MOST_OUTLINES }), "scrap");
    else change("outlines", { outlines });
  });
  const { teaching, model } = setup.state();
  const score = teaching?.scores[id];
  const heat = score != null && fitted(setup.url(`heat/${id}.jpg`, { version: model }));
  const pictures = html("div", { class: "pictures", style: { "--columns": heat ? 2 : 1 } }, fitted(setup.url(`pictures/${id}.jpg`), layer), heat);
  const aside = html("aside", { class: "card" });
  const draw = () => {
    const { purpose, bad, outlines } = current();
    const outlinable = bad && purpose === "teach";
    const label = (asBad, text) => html("button", { class: "answer", "aria-pressed": String(bad === asBad), onclick: () => change("move", { purpose, bad: asBad }) }, text);
    const wide = (text, onclick) => html("button", { class: "wide", onclick }, text);
    layer.classList.toggle("idle", !outlinable);
    show(kept, outlines.map((outline) => polygon(outline, "defect")));
    show(
      aside,
      html("div", { class: "about" }, html("h2", {}, score == null ? t("Picture") : t("Score {n}", { n: fixed(score, 2) })), reason && html("p", { class: "reason" }, reason), outlinable && hint(t("Draw around each defect, to show it where to look."))),
      html(
        "div",
        { class: "judge" },
        label(false, t("OK")),
        label(true, t("NG")),
        outlines.length > 0 && wide(t("Remove the last outline"), () => change("outlines", { outlines: outlines.slice(0, -1) })),
        purpose === "validate" && wide(t("Teach with this picture"), () => change("move", { purpose: "teach", bad })),
        wide(t("Remove the picture"), () => change("remove")),
      ),
    );
  };
  if (!current()) return;
  draw();
  const close = html("button", { class: "close", "aria-label": t("Close"), onclick: () => dialog.close() }, icon("close"));
  show(dialog, close, html("div", { class: "part" }, html("div", { class: "card stage" }, pictures), aside));
  setup.signal.addEventListener("abort", () => dialog.close());
  dialog.showModal();
}
