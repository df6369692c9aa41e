// A user's picture: an initial, on a colour that follows from the id.

import { el } from "./dom.js";
import { icon } from "./icons.js";

const HUES = [25, 60, 100, 145, 200, 240, 275, 310, 350];

/** @param {string | undefined} user Absent for the backend. @param {string} [name] */
export function avatar(user, name = user) {
  if (!user || !name) return el("span", { class: "avatar backend", "aria-hidden": "true" }, icon("server"));
  const initial = name.match(/[\p{L}\p{N}]/u)?.[0] ?? [...name][0];
  const picture = el("span", { class: "avatar", "aria-hidden": "true" }, initial.toUpperCase());
  const hash = [...user].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 1_000_003, 0);
  picture.style.setProperty("--hue", String(HUES[hash % HUES.length]));
  return picture;
}
