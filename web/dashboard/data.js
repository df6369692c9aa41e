// Shows the data of a message or a slot, with nothing left out or rounded.

import { el } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { fieldsOf, laidOut, partsOf } from "./json-source.js";

/** @param {{ data?: any, encoding?: string, source: Record<string, string> }} item */
export function dataOf({ data, encoding, source }) {
  if (encoding) return [asCode(data), note(`Binary, ${counted(atob(data).length, "byte")}, shown in base64`)];
  if (isWords(data)) return [asWords(data)];
  if (!isWords(data?.text)) return [asCode(laidOut(source.data))];
  // The chat app's { text, id } reads better as words.
  const { id } = fieldsOf(source.data);
  if (partsOf(source.data).length > (id ? 4 : 2)) return [asCode(laidOut(source.data))];
  return [asWords(data.text), id !== undefined && note(`id ${id}`)];
}

/** @param {unknown} value @returns {value is string} */
const isWords = (value) => typeof value === "string" && value.trim() !== "";
/** @param {string} text */
const asWords = (text) => el("p", { class: "payload", dir: "auto" }, text);
/** @param {string} text */
const asCode = (text) => el("pre", { class: "payload" }, text);
/** @param {string} text */
const note = (text) => el("code", { class: "note" }, text);
