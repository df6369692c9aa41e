// The rooms that have members.

import { el } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { get } from "./api.js";
import { emptyState, heading, searchField } from "./parts.js";
import { href, keepInAddress, roomLink } from "./routes.js";
import { pagedTable } from "./table.js";

/** @typedef {{ room: string, connections: number, users: number }} Room */

/** @type {import("./routes.js").View} */
export function roomsView({ parameters: { prefix }, signal }) {
  const table = pagedTable(signal, {
    key: (/** @type {Room} */ { room }) => room,
    load: (paging) => get("/rooms", { prefix, ...paging }),
    columns: [
      {
        title: "Room",
        kind: "name",
        cell: ({ room }) => el("span", { class: "person" }, icon("hash"), roomLink(room)),
      },
      { title: "Users", kind: "number", cell: ({ users }) => count(users) },
      { title: "Connections", kind: "number", cell: ({ connections }) => count(connections) },
    ],
    empty: () =>
      prefix
        ? emptyState(
            "search",
            "No occupied room starts with that",
            "Open ",
            roomLink(prefix),
            " to read its history or publish to it.",
          )
        : emptyState("hash", "Nobody is in a room", "Type a room’s name above to open it anyway."),
  });
  const search = searchField("Room name, or its start", prefix, (text) => {
    keepInAddress({ prefix: (prefix = text) });
    table.restart();
  });

  /** @param {Event} event */
  function open(event) {
    event.preventDefault();
    const name = search.querySelector("input")?.value;
    if (name) location.hash = href("/room", { name });
  }

  return [
    heading("Rooms", "A room is listed while somebody is in it."),
    el(
      "section",
      { class: "card" },
      el("form", { class: "toolbar", submit: open }, search, el("button", {}, "Open")),
      table.element,
    ),
  ];
}
