// What an operator can do to users, rooms and nodes. Each asks first.

import { el } from "../ui/dom.js";
import { call, path } from "./api.js";
import { confirmAction } from "./confirm.js";

const BAN_HOURS = { "Until it is lifted": "", "One hour": "1", "One day": "24", "One week": "168" };

/** @param {string} user @param {string | undefined} room */
const banPath = (user, room) => (room ? path`/rooms/${room}/bans/${user}` : path`/users/${user}/ban`);

/** @param {string} label @param {string} name @param {Record<string, string | boolean | undefined>} attributes */
const field = (label, name, attributes) =>
  el("label", {}, label, el("input", { name, autocomplete: "off", ...attributes }));

/** @param {{ user?: string, room?: string }} target Without a user, the dialog asks for one. */
export function ban({ user, room }) {
  const lengths = Object.entries(BAN_HOURS).map(([label, value]) => el("option", { value }, label));
  const whoAndWhere = [
    field("User id", "user", { required: true }),
    field("Room", "room", { placeholder: "Everywhere" }),
  ];
  return confirmAction({
    title: `Ban ${user ?? "a user"}${room ? ` from ${room}` : ""}?`,
    detail: room
      ? "They leave the room now, and can neither read nor write there."
      : user
        ? "All their connections close now, and they cannot connect again."
        : "The ban takes effect at once, on every node.",
    fields: [
      ...(user ? [] : whoAndWhere),
      field("Reason", "reason", { placeholder: "Optional. The user can see it." }),
      el("label", {}, "Length", el("select", { name: "hours" }, ...lengths)),
    ],
    verb: "Ban",
    act({ reason, hours, ...typed }) {
      const until = hours ? new Date(Date.now() + Number(hours) * 3_600_000) : undefined;
      return call("PUT", banPath(user ?? typed.user, room ?? typed.room), JSON.stringify({ reason, until }));
    },
    done: `Banned ${user ?? "the user"}`,
  });
}

/** @param {{ user: string, room?: string }} target */
export const unban = ({ user, room }) =>
  confirmAction({
    title: `Lift the ban on ${user}?`,
    detail: room ? `They can use ${room} again, as far as their token allows.` : "They can connect again.",
    verb: "Unban",
    harmless: true,
    act: () => call("DELETE", banPath(user, room)),
    done: `Lifted the ban on ${user}`,
  });

/** @param {{ id: string, user: string }} connection */
export const kick = ({ id, user }) =>
  confirmAction({
    title: `Kick ${user}?`,
    detail: "This connection closes and does not come back by itself. The user can still open a new one.",
    verb: "Kick",
    act: () => call("DELETE", path`/connections/${id}`),
    done: `Kicked ${user}`,
  });

/** @param {string} room @param {string} user */
export const removeMember = (room, user) =>
  confirmAction({
    title: `Remove ${user} from ${room}?`,
    detail: "Their connections leave the room. They can join it again.",
    verb: "Remove",
    act: () => call("DELETE", path`/rooms/${room}/members/${user}`),
    done: `Removed ${user}`,
  });

/** @param {string} room */
export const purge = (room) =>
  confirmAction({
    title: `Purge the history of ${room}?`,
    detail: "All its stored messages are deleted. This cannot be undone.",
    verb: "Purge",
    act: () => call("DELETE", path`/rooms/${room}/messages`),
    done: "Purged the history",
  });

/** @param {string} node @param {boolean} last Whether no other node takes connections. */
export const drain = (node, last) =>
  confirmAction({
    title: `Drain ${node}?`,
    detail: `It closes its connections gradually, and takes no new ones until it is restarted. ${
      last ? "No other node is serving, so its clients have nowhere to go." : "Its clients reconnect to other nodes."
    }`,
    verb: "Drain",
    act: () => call("POST", path`/nodes/${node}/drain`),
    done: `Draining ${node}`,
  });
