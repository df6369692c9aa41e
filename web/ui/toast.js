// A passing note at the foot of the page.

import { byId, el, fill } from "./dom.js";

const SHOWN_MS = 5000;

/** @param {import("./dom.js").Child[]} content */
export function toast(...content) {
  const note = el("div", { class: "toast" }, ...content);
  fill(byId("toasts"), note);
  setTimeout(() => note.remove(), SHOWN_MS);
}
