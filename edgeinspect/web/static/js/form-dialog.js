// Asks for a few values in a dialog, which stays open with the reason while the station refuses them.

import { html } from "./dom.js";
import { t } from "./language.js";

export const field = (label, control) => html("label", {}, label, control);

// `submit` gets the fields by name. Resolves to true once it has succeeded, and to false if the user cancels.
export function askFor(title, fields, action, submit) {
  const problem = html("p", { class: "refusal", role: "alert" });
  const send = html("button", { class: "primary" }, action);
  const cancel = html("button", { type: "button", onclick: () => dialog.close() }, t("Cancel"));
  const onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close("done");
    } catch (error) {
      problem.textContent = error.message;
    }
    send.disabled = false;
  };
  const form = html("form", { onsubmit }, html("h2", {}, title), fields, problem, html("div", { class: "split" }, cancel, send));
  const dialog = html("dialog", { class: "form-dialog", "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      // A toast may have moved into the dialog.
      document.body.append(...dialog.querySelectorAll("#toast"));
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}
