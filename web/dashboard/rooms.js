// The rooms that have members, or those that have history.

import { el, fill } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { get } from "./api.js";
import { emptyState, heading, searchField } from "./parts.js";
import { href, keepInAddress, roomLink } from "./routes.js";
import { pagedTable } from "./table.js";
import { meantPrefix, meantRoom } from "./typed-names.js";

/** @typedef {{ room: string, connections: number, users: number }} Room */

// Each page of that list reads the names of all stored rooms.
const STORED_EVERY_MS = 15_000;

/** @type {import("./routes.js").View} */
export function roomsView({ parameters: { prefix = "", stored: storedFlag }, signal }) {
  const stored = storedFlag === "true";
  const kind = stored ? "history" : "members";
  /** @param {boolean} withHistory */
  const address = (withHistory) => href("/rooms", { prefix, stored: withHistory ? "true" : "" });
  const otherList = () =>
    el("a", { class: "link", href: address(!stored) }, `rooms with ${stored ? "members" : "history"}`);

  const table = pagedTable(signal, {
    everyMs: stored ? STORED_EVERY_MS : undefined,
    key: (/** @type {Room} */ { room }) => room,
    load: (paging) => listRooms(prefix, stored, paging),
    columns: [
      {
        title: "Room",
        kind: "name",
        cell: ({ room }) => el("span", { class: "person" }, icon("hash"), roomLink(room)),
      },
      { title: "Users", kind: "number", cell: ({ users }) => count(users) },
      { title: "Connections", kind: "number", cell: ({ connections }) => count(connections) },
    ],
    empty() {
      const none = stored ? "No room has history" : "Nobody is in a room";
      const title = prefix ? `No room with ${kind} starts with that` : none;
      return emptyState(prefix ? "search" : "hash", title, "Look among the ", otherList(), ".");
    },
  });

  const choices = [false, true].map((withHistory) =>
    el("a", { "aria-current": withHistory === stored && "page" }, withHistory ? "With history" : "With members"),
  );
  const anyway = el("p", { id: "open-anyway", class: "muted" });

  async function drawLinks() {
    choices.forEach((link, i) => (link.href = address(i > 0)));
    const typed = prefix;
    const name = await meantRoom(typed);
    if (typed === prefix) fill(anyway, ...(name ? ["Any name is a room. Open ", roomLink(name), "."] : []));
  }
  drawLinks();

  const search = searchField("Room name, or its start", prefix, (text) => {
    keepInAddress({ prefix: (prefix = text), stored: storedFlag });
    drawLinks();
    table.restart();
  });

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    const typed = search.querySelector("input")?.value;
    const name = typed?.trim() && (await onlyMatch(typed));
    if (name && !signal.aborted) location.hash = href("/room", { name });
  }

  const summary = stored ? "Those with stored messages, with or without members." : "Those that somebody is in now.";
  const lists = el("nav", { class: "choices", "aria-label": "Rooms to list" }, ...choices);
  return [
    heading("Rooms", summary),
    el("section", { class: "card" }, el("form", { class: "toolbar", submit }, search, lists), table.element),
    anyway,
  ];
}

/** @param {string} typed @param {boolean} stored @param {{ after?: string, limit: number }} paging */
const listRooms = async (typed, stored, paging) =>
  get("/rooms", { prefix: await meantPrefix(typed, stored), stored: String(stored), ...paging });

/** Returns the room in use that has exactly this name, or is the only one to start with it. @param {string} typed */
async function onlyMatch(typed) {
  const pages = await Promise.allSettled([false, true].map((stored) => listRooms(typed, stored, { limit: 2 })));
  /** @type {Room[]} */
  const found = pages.flatMap((page) => (page.status === "fulfilled" ? page.value.items : []));
  const [names, exact] = [new Set(found.map(({ room }) => room)), await meantRoom(typed)];
  if (names.has(exact)) return exact;
  return names.size === 1 ? found[0].room : undefined;
}
