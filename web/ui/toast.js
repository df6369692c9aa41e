// A passing note at the foot of the page.

import { byId, el, fill } from "./dom.js";

const SHOWN_MS = 5000;
// A longer note stays for as long as it takes to read.
const MS_PER_LETTER = 80;

/** @param {import("./dom.js").Child[]} content */
export function toast(...content) {
  const note = el("div", { class: "toast" }, ...content);
  fill(byId("toasts"), note);
  setTimeout(() => note.remove(), Math.max(SHOWN_MS, note.textContent.length * MS_PER_LETTER));
}
