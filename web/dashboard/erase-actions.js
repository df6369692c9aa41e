// Deleting what is stored: a message, a room's history, or all that a user has published.

import { counted } from "../ui/format.js";
import { call, get, path, unlessGone } from "./api.js";
import { bansOf } from "./ban-actions.js";
import { confirmAction, field, quoted, withoutUser } from "./confirm.js";
import { meantUser } from "./typed-names.js";

// Longer than the 90 s that the gateway allows itself to erase a user.
const ERASE_TIMEOUT_MS = 95_000;
const EXCERPT_LENGTH = 80;

/** @param {string} room @param {string} cursor @param {string} text What the list shows of it. */
export function deleteMessage(room, cursor, text) {
  const letters = [...text.slice(0, 2 * EXCERPT_LENGTH + 1)];
  const excerpt = letters.slice(0, EXCERPT_LENGTH).join("") + (letters.length > EXCERPT_LENGTH ? "…" : "");
  return confirmAction({
    title: "Delete this message?",
    verb: "Delete",
    plan: () => ({
      detail: `${quoted(excerpt)} leaves the history, and the room’s members are told. This cannot be undone.`,
      act: async () =>
        (await unlessGone(call("DELETE", path`/rooms/${room}/messages/${cursor}`)))
          ? "Deleted the message."
          : "The message had already left the history.",
    }),
  });
}

/** @param {string} room */
export const purge = (room) =>
  confirmAction({
    title: `Purge ${room}?`,
    verb: "Purge",
    async plan() {
      const { history, state } = await get(path`/rooms/${room}/storage`);
      const stored = `${counted(history?.messages ?? 0, "message")} and ${counted(state.slots, "slot")}`;
      return {
        detail: `This deletes the room’s history and state: ${stored}. Its members stay. It cannot be undone.`,
        act: () => call("DELETE", path`/rooms/${room}/messages`).then(() => `Purged ${stored}.`),
      };
    },
  });

/** @param {string} [user] Without one, the dialog asks for it. */
export const erase = (user) =>
  confirmAction({
    title: `Erase ${user ?? "a user"}?`,
    fields: user ? [] : [field("User id", "user", { required: true })],
    verb: "Erase",
    async plan(typed) {
      const who = user ?? (await meantUser(typed.user));
      const what = (/** @type {string} */ whose) =>
        `This deletes every message and slot value of ${whose}, in all rooms. It may take 90 s, and cannot be undone.`;
      if (!who) return withoutUser(what("one user"));
      const banned = (await bansOf(who)).some(({ room }) => !room);
      return {
        detail: what(quoted(who)) + (banned ? "" : " They are not banned, so they can publish again."),
        async act() {
          const { messages } = await call("DELETE", path`/users/${who}/messages`, undefined, ERASE_TIMEOUT_MS);
          return messages
            ? `Erased ${counted(messages, "message")} of ${quoted(who)}, and any slot values.`
            : `No stored message was from exactly ${quoted(who)}. Any slot values of theirs were erased.`;
        },
      };
    },
  });
