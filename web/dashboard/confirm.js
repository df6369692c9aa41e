// Asks before an action, with what it will do now, and then says what it did or why it failed.

import { el, setText } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { toast } from "../ui/toast.js";

/**
 * @typedef {object} Plan
 * @property {string} detail What will happen.
 * @property {string} [warning] The action waits for another press if this was not yet shown.
 * @property {string} [verb] Replaces the question's.
 * @property {() => Promise<string>} act Resolves with what happened.
 */

const TYPING_PAUSE_MS = 250;

/**
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.verb The label of the button that acts.
 * @param {boolean} [question.harmless]
 * @param {Element[]} [question.fields]
 * @param {(values: Record<string, string>) => Plan | Promise<Plan>} question.plan
 *   Called when the dialog opens, when a field changes, and again just before acting.
 * @returns {Promise<unknown>} Resolves when the dialog has closed.
 */
export function confirmAction({ title, verb, harmless, fields = [], plan }) {
  const detail = el("p", { id: "consequence", class: "muted", "aria-live": "polite" }, "Checking…");
  const warning = el("p", { class: "notice", role: "alert" });
  const problem = el("p", { class: "notice error", role: "alert" });
  const cancel = el("button", { type: "button", click: () => dialog.close() }, "Cancel");
  const accept = el("button", { class: harmless ? "primary" : "primary danger" }, verb);
  const form = el(
    "form",
    { class: "checking", submit, input },
    el("h2", { id: "question" }, title),
    ...fields,
    detail,
    warning,
    problem,
    el("footer", {}, cancel, accept),
  );
  const labels = { "aria-labelledby": "question", "aria-describedby": "consequence" };
  /** @type {HTMLDialogElement} */
  const dialog = el("dialog", { ...labels, close: () => dialog.remove() }, form);
  let [timer, latest] = [0, 0];

  /** Resolves with nothing if a later call has overtaken it. */
  async function showPlan() {
    const turn = ++latest;
    const values = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const [outcome] = await Promise.allSettled([(async () => plan(values))()]);
    if (turn !== latest || !dialog.open) return undefined;
    const next = outcome.status === "fulfilled" ? outcome.value : undefined;
    form.classList.remove("checking");
    setText(detail, next?.detail ?? "");
    setText(warning, next?.warning ?? "");
    setText(accept, next?.verb ?? verb);
    setText(problem, outcome.status === "rejected" ? sentence(outcome.reason.message) : "");
    return next;
  }

  function input() {
    clearTimeout(timer);
    timer = setTimeout(showPlan, TYPING_PAUSE_MS);
  }

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (accept.ariaDisabled) return;
    accept.ariaDisabled = "true"; // a disabled button would lose the focus
    clearTimeout(timer);
    const warned = warning.textContent;
    try {
      const next = await showPlan();
      if (next && (!next.warning || next.warning === warned)) {
        toast(await next.act());
        dialog.close();
      }
    } catch (error) {
      const { message, uncertain } = /** @type {import("./api.js").CallError} */ (error);
      const reason = sentence(message) + (uncertain ? " It may or may not have taken effect." : "");
      if (dialog.open) setText(problem, reason);
      else toast(reason);
    }
    accept.ariaDisabled = null;
  }

  document.body.append(dialog);
  dialog.showModal();
  showPlan();
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}

/** @param {string} label @param {string} name @param {Record<string, string | boolean>} attributes */
export const field = (label, name, attributes) =>
  el("label", {}, label, el("input", { name, autocomplete: "off", autocapitalize: "off", ...attributes }));

/** Quotes a name, which shows any space at its ends. @param {string} name */
export const quoted = (name) => `“${name}”`;

/** Ends a result with the nodes that it may not hold for. @param {{ missing_nodes?: string[] }} answer */
export const unconfirmed = ({ missing_nodes: missing }) =>
  missing ? ` There was no answer from ${missing.join(", ")}.` : "";

/** The plan of a dialog whose user id has yet to be typed. @param {string} detail @returns {Plan} */
export const withoutUser = (detail) => ({ detail, act: () => Promise.reject(new Error("type a user id")) });
