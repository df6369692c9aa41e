// One room: its history, a way to publish to it, and its members.

import { el, fill } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { ban, removeMember } from "./actions.js";
import { get, path } from "./api.js";
import { historyCard } from "./history.js";
import { emptyState, heading, person, rowAction, searchField } from "./parts.js";
import { poll } from "./poll.js";
import { href } from "./routes.js";
import { pagedTable } from "./table.js";

/** @typedef {{ user: string, info?: unknown }} Member */

const EVERY_MS = 3000;

/** @type {import("./routes.js").View} */
export function roomView({ parameters: { name: room = "" }, signal }) {
  const summary = el("span", { id: "occupancy" }, "Loading…");
  const connections = href("/connections", { room });
  poll(signal, {
    everyMs: EVERY_MS,
    load: () => get(path`/rooms/${room}`),
    show(counts) {
      const [users, open] = [counted(counts.users, "user"), counted(counts.connections, "connection")];
      if (summary.textContent !== `${users} on ${open}`)
        fill(summary, `${users} on `, el("a", { class: "link", href: connections }, open));
    },
    fail: () => fill(summary, "The counts could not be loaded."),
  });
  return [
    heading(`#${room}`, summary),
    el("div", { class: "columns" }, historyCard(signal, room), membersCard(signal, room)),
  ];
}

/** @param {AbortSignal} signal @param {string} room */
function membersCard(signal, room) {
  let wanted = "";
  const table = pagedTable(signal, {
    key: (/** @type {Member} */ { user }) => user,
    load: (paging) => (wanted ? findMember(room, wanted) : get(path`/rooms/${room}/members`, paging)),
    columns: [
      {
        title: "User",
        kind: "name",
        cell: ({ user, info }) => [
          person(user),
          info !== undefined && el("code", { class: "info clip", title: JSON.stringify(info) }, JSON.stringify(info)),
        ],
      },
      {
        title: "Actions",
        kind: "actions",
        cell: ({ user }) => [
          rowAction("Remove", user, () => removeMember(room, user).then(refresh)),
          rowAction("Ban", user, () => ban({ user, room }).then(refresh)),
        ],
      },
    ],
    empty: () =>
      wanted
        ? emptyState("search", "No such member", "The user id must match exactly.")
        : emptyState("people", "Nobody is here"),
  });
  const refresh = () => void table.refresh();
  const search = searchField("Exact user id", "", (text) => {
    wanted = text;
    table.restart();
  });
  return el(
    "section",
    { class: "card members" },
    el("header", { class: "toolbar" }, el("h2", {}, "Members"), search),
    table.element,
  );
}

/** The list of members has no filter, but that of connections does. @param {string} room @param {string} user */
async function findMember(room, user) {
  const { items, missing_nodes } = await get("/connections", { room, user, limit: 1 });
  return { items: items.length ? [{ user }] : [], missing_nodes };
}
