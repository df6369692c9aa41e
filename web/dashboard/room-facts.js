// How much is stored of a room, and for how long it is kept.

import { el, setText } from "../ui/dom.js";
import { bytes, count, counted, dateTime, sentence } from "../ui/format.js";
import { get, path } from "./api.js";
import { poll } from "./poll.js";

const EVERY_MS = 3000;
const UNITS = { day: 86_400_000, hour: 3_600_000, minute: 60_000, second: 1000 };

/** A setting is shown exactly, in the largest unit that allows that. @param {number} ms */
function exactly(ms) {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => ms % size === 0) ?? ["millisecond", 1];
  return counted(ms / size, unit);
}

/** @param {string} id @param {string} title */
function fact(id, title) {
  const [value, note] = [el("strong", {}, "–"), el("span", { class: "muted" })];
  return {
    element: el("div", { id }, el("dt", {}, title), el("dd", {}, value, note)),
    /** @param {string} text @param {string} remark */
    show(text, remark) {
      setText(value, text);
      setText(note, remark);
    },
  };
}

/** @param {AbortSignal} signal @param {string} room */
export function factsCard(signal, room) {
  const [size, retention, slots] = [fact("size", "History"), fact("retention", "Retention"), fact("slots", "State")];
  const facts = el("dl", {}, size.element, retention.element, slots.element);
  const problem = el("p", { class: "notice error", role: "alert" });
  const refresh = poll(signal, {
    everyMs: EVERY_MS,
    load: () => get(path`/rooms/${room}/storage`),
    show({ history, state }) {
      if (history) {
        const since = history.messages ? `About ${bytes(history.bytes)}, since ${dateTime(history.oldest_ts)}` : "";
        size.show(counted(history.messages, "message"), since);
        retention.show(`The last ${count(history.max_messages)}`, `Each for up to ${exactly(history.ttl_ms)}`);
      } else {
        size.show("Off", "Only present members get a message");
        retention.show("None", "");
      }
      slots.show(
        counted(state.slots, "slot"),
        state.ttl_ms ? `Each for up to ${exactly(state.ttl_ms)}` : "Each until it is replaced",
      );
      facts.classList.remove("stale");
      setText(problem, "");
    },
    fail({ message }) {
      facts.classList.add("stale");
      setText(problem, `Could not load the room’s size. ${sentence(message)}`);
    },
  });
  return { element: el("section", { class: "card panel facts" }, problem, facts), refresh };
}
