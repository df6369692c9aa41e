// Asks before something that cannot be undone.

import { el } from "../ui/dom.js";

/**
 * @param {string} title @param {string} detail @param {string} verb The label of the button that agrees.
 * @returns {Promise<boolean>}
 */
export function ask(title, detail, verb) {
  const cancel = el("button", { type: "button", autofocus: true, click: () => dialog.close() }, "Cancel");
  const agree = el("button", { type: "button", class: "primary danger", click: () => dialog.close(verb) }, verb);
  const question = el("div", {}, el("h2", { id: "question" }, title), el("p", { class: "muted" }, detail));
  /** @type {HTMLDialogElement} */
  const dialog = el(
    "dialog",
    { "aria-labelledby": "question" },
    el("form", {}, question, el("footer", {}, cancel, agree)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === verb);
    });
  });
}
