// Pieces that several views are made of.

/** @import { Child } from "../ui/dom.js" */
import { avatar } from "../ui/avatar.js";
import { el } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { userLink } from "./routes.js";

const TYPING_PAUSE_MS = 200;

/** @param {string} title @param {Child} summary @param {Child[]} actions */
export const heading = (title, summary, ...actions) =>
  el(
    "header",
    { class: "heading" },
    el("div", {}, el("h1", {}, el("bdi", {}, title)), el("p", { class: "muted" }, summary)),
    ...actions,
  );

/** @param {import("../ui/icons.js").IconName} name @param {string} title @param {Child[]} detail */
export const emptyState = (name, title, ...detail) =>
  el("div", { class: "empty" }, icon(name), el("strong", {}, title), el("p", {}, ...detail));

export const loadingState = () =>
  el("div", { class: "empty", role: "status" }, el("span", { class: "spinner" }), "Loading…");

/** @param {string} user */
export const person = (user) => el("span", { class: "person" }, avatar(user), userLink(user));

/** @param {string} label @param {string} subject What a screen reader adds to the label. @param {() => unknown} act */
export const rowAction = (label, subject, act) =>
  el("button", { class: "small", "aria-label": `${label} ${subject}`, click: act }, label);

/** @param {string} label @param {string | undefined} value @param {(text: string) => void} onSearch */
export function searchField(label, value, onSearch) {
  let timer = 0;
  const field = el("input", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    autocapitalize: "off",
    spellcheck: "false",
    input() {
      clearTimeout(timer);
      timer = setTimeout(() => field.isConnected && onSearch(field.value), TYPING_PAUSE_MS);
    },
  });
  return el("div", { class: "search" }, icon("search"), field);
}
