// The bans that are in force.

import { el } from "../ui/dom.js";
import { dateTime } from "../ui/format.js";
import { get } from "./api.js";
import { ban, unban } from "./ban-actions.js";
import { erase } from "./erase-actions.js";
import { emptyState, heading, person, phoneLine, rowAction } from "./parts.js";
import { roomLink } from "./routes.js";
import { pagedTable } from "./table.js";

/** @typedef {{ user: string, room?: string, reason?: string, since: string, until?: string }} Ban */

/** @param {Ban} ban */
const end = ({ until }) => (until ? dateTime(Date.parse(until)) : "No end");

/** @type {import("./routes.js").View} */
export function bansView({ signal }) {
  const table = pagedTable(signal, {
    key: (/** @type {Ban} */ { user, room }) => JSON.stringify([user, room]),
    load: (paging) => get("/bans", paging),
    columns: [
      {
        title: "User",
        kind: "name",
        cell: (item) => [person(item.user), phoneLine(item.until ? `Until ${end(item)}` : end(item))],
      },
      { title: "From", cell: ({ room }) => (room ? el("span", { class: "tags" }, roomLink(room)) : "Everywhere") },
      { title: "Reason", kind: "prose optional", cell: ({ reason }) => reason ?? "–" },
      { title: "Since", kind: "optional", cell: ({ since }) => dateTime(Date.parse(since)) },
      { title: "Until", kind: "optional", cell: end },
      {
        title: "Actions",
        kind: "actions",
        cell: (item) => rowAction("Unban", item.user, () => unban(item).then(refresh)),
      },
    ],
    empty: () => emptyState("ban", "Nobody is banned", "Ban a user here, or from a list of connections or members."),
  });
  const refresh = () => void table.refresh();
  const add = el("button", { id: "add-ban", class: "primary", click: () => ban({}).then(refresh) }, "Ban a user");
  const eraseUser = el("button", { id: "erase-user", click: () => erase() }, "Erase a user");
  return [
    heading("Bans", "They hold on every node, and across restarts.", eraseUser, add),
    el("section", { class: "card" }, table.element),
  ];
}
