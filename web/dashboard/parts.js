// Pieces that several views are made of.

/** @import { Child } from "../ui/dom.js" */
import { avatar } from "../ui/avatar.js";
import { el, setText } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { userLink } from "./routes.js";

const TYPING_PAUSE_MS = 200;
const HOT = 0.85;

/** @param {string} title @param {Child} summary @param {Child[]} actions */
export const heading = (title, summary, ...actions) =>
  el(
    "header",
    { class: "heading" },
    el("div", {}, el("h1", { tabindex: "-1" }, el("bdi", {}, title)), el("p", { class: "muted" }, summary)),
    actions.length > 0 && el("div", { class: "actions" }, ...actions),
  );

/** @param {import("../ui/icons.js").IconName} name @param {string} title @param {Child[]} detail */
export const emptyState = (name, title, ...detail) =>
  el("div", { class: "empty" }, icon(name), el("strong", {}, title), el("p", {}, ...detail));

export const loadingState = () =>
  el("div", { class: "empty", role: "status" }, el("span", { class: "spinner" }), "Loading…");

/** @param {string} user */
export const person = (user) => el("span", { class: "person" }, avatar(user), userLink(user));

/** What a phone shows under a name, in place of the optional columns. @param {string[]} facts */
export const phoneLine = (...facts) => el("span", { class: "phone-line muted" }, facts.join(" · "));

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

/** A bar that shows a share of a limit, with a line of text above it and one below. @param {Record<string, string>} attributes */
export function gauge(attributes) {
  const texts = [el("span"), el("strong"), el("span", { class: "muted" }), el("span", { class: "muted" })];
  const meter = el("div", { class: "meter" }, el("div"));
  const element = el("li", attributes, texts[0], texts[1], meter, texts[2], texts[3]);
  element.classList.add("gauge");
  return {
    element,
    /** @param {{ title: string, value: string, share: number, left: string, right: string }} reading */
    show({ title, value, share, left, right }) {
      [title, value, left, right].forEach((text, i) => setText(texts[i], text));
      meter.style.setProperty("--share", String(share));
      meter.classList.toggle("hot", share >= HOT);
    },
  };
}

/**
 * Redraws a list. If that takes away the button that has the focus, the list gets it, and not the top of the page.
 * @param {HTMLElement} list @param {() => void} redraw
 */
export function keepFocus(list, redraw) {
  const focused = document.activeElement;
  const within = focused && list.contains(focused);
  redraw();
  if (within && (!focused.checkVisibility() || focused.matches(":disabled"))) list.focus({ preventScroll: true });
}
