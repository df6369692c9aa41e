// One room: its size, its history, its members and its state.

import { el, fill } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { removeMember } from "./actions.js";
import { get, getWithSource, path } from "./api.js";
import { ban } from "./ban-actions.js";
import { historyCard } from "./history.js";
import { emptyState, heading, person, rowAction, searchField } from "./parts.js";
import { poll } from "./poll.js";
import { factsCard } from "./room-facts.js";
import { href } from "./routes.js";
import { slotsCard } from "./slots.js";
import { pagedTable } from "./table.js";
import { meantUser } from "./typed-names.js";

/** @typedef {{ user: string, source?: Record<string, string> }} Member */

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
  const [facts, slots] = [factsCard(signal, room), slotsCard(signal, room)];
  const history = historyCard(signal, room, () => [facts, slots].forEach((card) => card.refresh()));
  const side = el("div", { class: "stack" }, membersCard(signal, room), slots.element);
  return [heading(`#${room}`, summary), facts.element, el("div", { class: "columns" }, history, side)];
}

/** @param {AbortSignal} signal @param {string} room */
function membersCard(signal, room) {
  let wanted = "";
  const table = pagedTable(signal, {
    key: (/** @type {Member} */ { user }) => user,
    load: (paging) =>
      wanted ? findMember(room, wanted) : getWithSource(path`/rooms/${room}/members`, paging, "items"),
    columns: [
      {
        title: "User",
        kind: "name",
        cell: ({ user, source }) => [
          person(user),
          ...["info", "status"].map((name) => {
            const text = source?.[name];
            return text && el("code", { class: "info clip", title: text }, `${name} ${text}`);
          }),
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
    wanted = text.trim() && text;
    table.restart();
  });
  return el(
    "section",
    { class: "card members" },
    el("header", { class: "toolbar" }, el("h2", {}, "Members"), search),
    table.element,
  );
}

/** The list of members has no filter, but that of connections does. @param {string} room @param {string} typed */
async function findMember(room, typed) {
  const user = await meantUser(typed);
  const { items, missing_nodes } = await get("/connections", { room, user, limit: 1 });
  return { items: items.length ? [{ user }] : [], missing_nodes };
}
