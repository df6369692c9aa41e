// A room's stored messages, a page at a time with the newest on top, under a form that publishes.

import { avatar } from "../ui/avatar.js";
import { el, fill, keyedList, setText } from "../ui/dom.js";
import { dateTime, sentence } from "../ui/format.js";
import { getWithSource, path } from "./api.js";
import { dataOf } from "./data.js";
import { deleteMessage, erase, purge } from "./erase-actions.js";
import { emptyState, keepFocus, loadingState, rowAction } from "./parts.js";
import { poll } from "./poll.js";
import { publishForm } from "./publish-form.js";
import { userLink } from "./routes.js";

/**
 * @typedef {{ cursor: string, user?: string, ts: number, edited?: number, encoding?: string,
 *   source: Record<string, string> }} Message
 */

const PAGE_SIZE = 30;
const EVERY_MS = 2000;

/** @param {AbortSignal} signal @param {string} room @param {() => void} onChange Called after each action. */
export function historyCard(signal, room, onChange) {
  /** @type {string[]} The `before` of each page that led here. */
  const trail = [];
  let oldest = "";

  const list = el("ol", { class: "history" });
  const showRows = keyedList(
    list,
    (/** @type {Message} */ message) => messageRow(room, message, () => refresh().then(onChange)),
    ({ cursor, edited, source }) => JSON.stringify([cursor, edited, edited && source.data]),
  );
  const dropped = el("p", { class: "muted remark", hidden: true }, "Older messages were dropped, or may have been.");
  const problem = el("p", { class: "notice error", role: "alert" });
  const placeholder = el("div", {}, loadingState());
  const newer = el("button", { class: "small", click: () => turn(() => trail.pop()) }, "Newer");
  const older = el("button", { class: "small", click: () => oldest && turn(() => trail.push(oldest)) }, "Older");
  const pager = el("footer", { class: "pager", hidden: true }, newer, older);
  const showNewest = () => turn(() => trail.splice(0));
  const frame = el("div", { class: "list", tabindex: "-1" }, problem, list, placeholder, dropped, pager);

  const refresh = poll(signal, {
    everyMs: EVERY_MS,
    load: () => getWithSource(path`/rooms/${room}/messages`, { before: trail.at(-1), limit: PAGE_SIZE }, "messages"),
    show: (page) => keepFocus(frame, () => show(page)),
    fail(error) {
      fill(placeholder);
      setText(problem, `Could not load the history. ${sentence(error.message)}`);
    },
  });

  /** @param {() => void} move */
  function turn(move) {
    move();
    oldest = "";
    refresh().then(() => list.getBoundingClientRect().top < 0 && list.scrollIntoView());
  }

  /** @param {{ messages: Message[], more: boolean, truncated?: boolean }} page */
  function show({ messages, more, truncated }) {
    if (!messages.length && trail.length) return showNewest();
    oldest = messages[0]?.cursor ?? "";
    showRows(messages.toReversed());
    setText(problem, "");
    fill(
      placeholder,
      !messages.length && emptyState("hash", "No stored messages", "None was stored, or all have gone."),
    );
    dropped.hidden = !truncated || !messages.length;
    newer.disabled = !trail.length;
    older.disabled = !more;
    pager.hidden = newer.disabled && older.disabled;
  }

  function afterAction() {
    showNewest();
    onChange();
  }

  const purgeButton = el(
    "button",
    { id: "purge", class: "small", click: () => purge(room).then(afterAction) },
    "Purge",
  );
  return el(
    "section",
    { class: "card" },
    el("header", { class: "toolbar" }, el("h2", {}, "Messages"), purgeButton),
    publishForm(room, afterAction),
    frame,
  );
}

/** @param {string} room @param {Message} message @param {() => void} onChange */
function messageRow(room, message, onChange) {
  const { cursor, user, ts, edited } = message;
  const data = dataOf(message);
  const text = data[0] ? data[0].textContent : "";
  const about = [
    user ? userLink(user) : el("span", {}, "Server"),
    el("time", { class: "muted", title: `Cursor ${cursor}` }, dateTime(ts)),
    edited !== undefined && el("span", { class: "muted edited", title: dateTime(edited) }, "edited"),
  ];
  const actions = [
    user && rowAction("Erase user", user, () => erase(user).then(onChange)),
    rowAction("Delete", `the message of ${dateTime(ts)}`, () => deleteMessage(room, cursor, text).then(onChange)),
  ];
  return el(
    "li",
    { "data-cursor": cursor },
    avatar(user),
    el("div", { class: "entry" }, el("header", {}, ...about), ...data),
    el("div", { class: "actions" }, ...actions),
  );
}
