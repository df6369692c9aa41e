// The bans that are in force.

import { el } from "../ui/dom.js";
import { dateTime } from "../ui/format.js";
import { ban, unban } from "./actions.js";
import { get } from "./api.js";
import { emptyState, heading, person, rowAction } from "./parts.js";
import { roomLink } from "./routes.js";
import { pagedTable } from "./table.js";

/** @typedef {{ user: string, room?: string, reason?: string, since: string, until?: string }} Ban */

/** @type {import("./routes.js").View} */
export function bansView({ signal }) {
  const table = pagedTable(signal, {
    key: (/** @type {Ban} */ { user, room }) => JSON.stringify([user, room]),
    load: (paging) => get("/bans", paging),
    columns: [
      { title: "User", kind: "name", cell: ({ user }) => person(user) },
      { title: "From", cell: ({ room }) => (room ? el("span", { class: "tags" }, roomLink(room)) : "Everywhere") },
      { title: "Reason", kind: "prose optional", cell: ({ reason }) => reason ?? "–" },
      { title: "Since", kind: "optional", cell: ({ since }) => dateTime(Date.parse(since)) },
      { title: "Until", kind: "optional", cell: ({ until }) => (until ? dateTime(Date.parse(until)) : "No end") },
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
  return [
    heading("Bans", "They hold on every node, and across restarts.", add),
    el("section", { class: "card" }, table.element),
  ];
}
