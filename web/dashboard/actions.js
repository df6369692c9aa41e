// What an operator can do to connections and nodes. Each asks first.

import { counted } from "../ui/format.js";
import { call, path, unlessGone } from "./api.js";
import { confirmAction, quoted, unconfirmed } from "./confirm.js";

/** @param {{ id: string, user: string }} connection */
export const kick = ({ id, user }) =>
  confirmAction({
    title: `Kick ${user}?`,
    verb: "Kick",
    plan: () => ({
      detail: "This one connection closes, and is told not to reconnect. The user can still open a new one.",
      act: async () =>
        (await unlessGone(call("DELETE", path`/connections/${id}`)))
          ? `Kicked one connection of ${quoted(user)}.`
          : "That connection had already closed. Nobody was kicked.",
    }),
  });

/** Resolves with what happened. @param {string} room @param {string} user */
export async function removeFromRoom(room, user) {
  const answer = await call("DELETE", path`/rooms/${room}/members/${user}`);
  const result = answer.connections
    ? `Removed ${counted(answer.connections, "connection")} of ${quoted(user)} from the room.`
    : `${quoted(user)} was no longer in the room, so nobody was removed.`;
  return result + unconfirmed(answer);
}

/** @param {string} room @param {string} user */
export const removeMember = (room, user) =>
  confirmAction({
    title: `Remove ${user} from ${room}?`,
    verb: "Remove",
    plan: () => ({
      detail: "Their connections leave the room. They can join it again.",
      act: () => removeFromRoom(room, user),
    }),
  });

/** @param {string} node @param {() => boolean} isLast Whether no other node takes connections. */
export const drain = (node, isLast) =>
  confirmAction({
    title: `Drain ${node}?`,
    verb: "Drain",
    plan: () => ({
      detail: "It closes its connections gradually, and takes no new ones until it is restarted.",
      warning: isLast() ? "No other node is serving, so its clients have nowhere to go." : undefined,
      act: () => call("POST", path`/nodes/${node}/drain`).then(() => `${quoted(node)} has begun to drain.`),
    }),
  });

/** @param {string} node */
export const forget = (node) =>
  confirmAction({
    title: `Forget ${node}?`,
    verb: "Forget",
    harmless: true,
    plan: () => ({
      detail:
        "It is no longer shown as missing. Do this for a node that will not come back. If it does, it joins as usual.",
      async act() {
        const answer = await unlessGone(call("DELETE", path`/nodes/${node}`));
        return answer ? `Forgot ${quoted(node)}.${unconfirmed(answer)}` : `${quoted(node)} was no longer missing.`;
      },
    }),
  });
