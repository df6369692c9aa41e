// Shows a message's data, which may be any JSON.

import { el } from "./dom.js";

const MAX_INLINE = 48;
// Indenting multiplies the size of deeply nested data.
const MAX_INDENTED = 4000;

/** Returns the words of a plain string or of the chat app's `{ text, id }`. @param {any} data @returns {string | undefined} */
export function textOf(data) {
  const isChat = typeof data?.text === "string" && Object.keys(data).every((key) => key === "text" || key === "id");
  const text = isChat ? data.text : data;
  return typeof text === "string" && text.trim() ? text : undefined;
}

/** @param {unknown} data */
export function payload(data) {
  const text = textOf(data);
  return text ? el("p", { class: "payload", dir: "auto" }, text) : el("pre", { class: "payload" }, asJSON(data));
}

/** @param {unknown} data */
function asJSON(data) {
  try {
    const compact = JSON.stringify(data);
    if (compact.length <= MAX_INLINE || compact.length > MAX_INDENTED) return compact;
    const indented = JSON.stringify(data, null, 2);
    return indented.length > 2 * MAX_INDENTED ? compact : indented;
  } catch {
    return "(nested too deeply to show)";
  }
}
