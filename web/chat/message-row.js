// One entry of the timeline.

/** @import { Conversation, Entry, Outgoing } from "./conversation.js" */
import { avatar } from "../ui/avatar.js";
import { el, fill } from "../ui/dom.js";
import { clockTime, dateTime, day, sameDay, sentence } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { payload } from "../ui/payload.js";

const RUN_MS = 5 * 60_000;

/** @param {Conversation} conversation @param {Entry} entry */
export function buildRow(conversation, entry) {
  if (entry.note) return el("li", { class: "note" }, entry.note);
  const own = conversation.isOwn(entry);
  const name = conversation.nameOf(entry.user);
  return el(
    "li",
    { class: own ? "message own" : "message", "data-name": name },
    el("div", { class: "day" }, day(entry.ts)),
    !own && avatar(entry.user, name),
    el(
      "div",
      { class: "byline" },
      el("bdi", { class: own ? "unseen" : "clip", title: entry.user }, own ? "You" : name),
      el("time", { title: dateTime(entry.ts) }, clockTime(entry.ts)),
    ),
    el("div", { class: "bubble" }, payload(entry.data)),
    own && el("div", { class: "delivery" }),
  );
}

/**
 * Sets what may change about a row after it is built.
 * @param {Element} row @param {Conversation} conversation @param {Entry | Outgoing} entry @param {Entry} [previous]
 */
export function updateRow(row, conversation, entry, previous) {
  if (entry.note) return;
  const newDay = !previous || !sameDay(previous.ts, entry.ts);
  const continues = !newDay && !previous.note && previous.user === entry.user && entry.ts - previous.ts < RUN_MS;
  row.classList.toggle("new-day", newDay);
  row.classList.toggle("continues", continues);

  // A name is known only while its owner is online, and presence may load after the messages.
  if (entry.user && conversation.users.has(entry.user) && !conversation.isOwn(entry)) {
    const name = conversation.nameOf(entry.user);
    if (row.getAttribute("data-name") !== name) {
      row.setAttribute("data-name", name);
      row.replaceChildren(...buildRow(conversation, entry).children);
    }
  }

  const status = "status" in entry ? entry.status : "sent";
  if (!conversation.isOwn(entry) || row.getAttribute("data-status") === status) return;
  row.setAttribute("data-status", status);
  fill(/** @type {Element} */ (row.lastElementChild), ...delivery(conversation, entry));
}

/** @param {Conversation} conversation @param {Entry | Outgoing} entry */
function delivery(conversation, entry) {
  if (!("status" in entry) || entry.status === "sent") return [icon("check"), el("span", { class: "unseen" }, "Sent")];
  if (entry.status === "sending") return ["Sending…"];
  return [
    el("span", { role: "alert" }, `Not sent. ${sentence(entry.problem ?? "")}`),
    el("button", { class: "retry", click: () => conversation.deliver(entry) }, "Retry"),
    el("button", { click: () => conversation.discard(entry) }, "Discard"),
  ];
}
