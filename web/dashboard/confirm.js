// Asks before an action, and stays open to show why it failed.

import { el, setText } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { toast } from "../ui/toast.js";

/**
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.detail
 * @param {string} question.verb The label of the button that acts.
 * @param {boolean} [question.harmless]
 * @param {Element[]} [question.fields]
 * @param {(values: Record<string, string>) => Promise<{ missing_nodes?: string[] }>} question.act
 * @param {string} question.done What to say afterwards.
 * @returns {Promise<unknown>} Resolves when the dialog has closed.
 */
export function confirmAction({ title, detail, verb, harmless, fields = [], act, done }) {
  const problem = el("p", { class: "notice error", role: "alert" });
  const cancel = el("button", { type: "button", click: () => dialog.close() }, "Cancel");
  const accept = el("button", { class: harmless ? "primary" : "primary danger" }, verb);
  const form = el(
    "form",
    { submit },
    el("div", {}, el("h2", { id: "question" }, title), el("p", { class: "muted" }, detail)),
    ...fields,
    problem,
    el("footer", {}, cancel, accept),
  );
  /** @type {HTMLDialogElement} */
  const dialog = el("dialog", { "aria-labelledby": "question", close: () => dialog.remove() }, form);

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    accept.disabled = true;
    try {
      const values = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
      const { missing_nodes: missing } = await act(values);
      dialog.close();
      toast(missing ? `${done}, but there was no answer from ${missing.join(", ")}` : done);
    } catch (error) {
      const reason = sentence(/** @type {Error} */ (error).message);
      if (dialog.open) setText(problem, reason);
      else toast(reason);
      accept.disabled = false;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}
