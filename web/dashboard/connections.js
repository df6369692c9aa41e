// The open connections.

import { el, fill, keyedList } from "../ui/dom.js";
import { bytes, counted, duration } from "../ui/format.js";
import { kick } from "./actions.js";
import { get } from "./api.js";
import { ban } from "./ban-actions.js";
import { emptyState, heading, person, phoneLine, rowAction, searchField } from "./parts.js";
import { keepInAddress, roomLink } from "./routes.js";
import { pagedTable } from "./table.js";
import { meantRoom, meantUser } from "./typed-names.js";

/**
 * @typedef {{ id: string, user: string, dialect: string, node: string, rooms: string[], address: string,
 *   age_ms: number, queued_bytes: number }} Connection
 */

const ROOMS_SHOWN = 2;

/** @type {import("./routes.js").View} */
export function connectionsView({ parameters: { user, room, node }, cluster, signal }) {
  const filters = { user, room, node };
  const table = pagedTable(signal, {
    key: (/** @type {Connection} */ { id }) => id,
    async load(paging) {
      const [user, room] = await Promise.all([meantUser(filters.user), meantRoom(filters.room)]);
      return get("/connections", { ...filters, user, room, ...paging });
    },
    columns: [
      { title: "User", kind: "name", cell: ({ user, dialect, node }) => [person(user), phoneLine(dialect, node)] },
      { title: "Rooms", kind: "optional", cell: ({ rooms }) => roomsCell(rooms) },
      { title: "Node", kind: "optional", cell: ({ node }) => node },
      {
        title: "Address",
        kind: "optional",
        cell: ({ address, id }) => el("code", { title: `Connection ${id}` }, address),
      },
      { title: "Dialect", kind: "optional", cell: ({ dialect }) => el("code", { class: "tag" }, dialect) },
      { title: "Age", kind: "number", cell: ({ age_ms }) => duration(age_ms) },
      { title: "Queued", kind: "number optional", cell: ({ queued_bytes }) => bytes(queued_bytes) },
      {
        title: "Actions",
        kind: "actions",
        cell: ({ id, user }) => [
          rowAction("Kick", user, () => kick({ id, user }).then(refresh)),
          rowAction("Ban", user, () => ban({ user }).then(refresh)),
        ],
      },
    ],
    empty: () =>
      Object.values(filters).some(Boolean)
        ? emptyState("search", "No connection matches", "A user id or a room must match exactly.")
        : emptyState("plug", "Nobody is connected", "Clients show here as soon as they have signed in."),
  });
  const refresh = () => void table.refresh();

  /** @param {keyof typeof filters} name */
  const filterBy = (name) => (/** @type {string} */ value) => {
    filters[name] = value;
    keepInAddress(filters);
    table.restart();
  };

  const summary = el("span");
  const nodes = el("select", { "aria-label": "Node", change: ({ target }) => filterBy("node")(target.value) });
  const showNodes = keyedList(nodes, (/** @type {string} */ name) =>
    el("option", { value: name, selected: name === filters.node }, name || "All nodes"),
  );

  function drawCluster() {
    const total = cluster.traffic.samples.at(-1)?.connections;
    fill(summary, total === undefined ? "Across the cluster." : `${counted(total, "connection")} across the cluster.`);
    showNodes([...new Set(["", ...cluster.nodes.map(({ name }) => name), filters.node ?? ""])]);
  }
  cluster.addEventListener("change", drawCluster, { signal });
  drawCluster();

  const fields = [
    searchField("Exact user id", user, filterBy("user")),
    searchField("Exact room", room, filterBy("room")),
    nodes,
  ];
  return [
    heading("Connections", summary),
    el("section", { class: "card" }, el("div", { class: "toolbar" }, ...fields), table.element),
  ];
}

/** @param {string[]} rooms */
function roomsCell(rooms) {
  const rest = rooms.slice(ROOMS_SHOWN);
  const more = rest.length > 0 && el("span", { class: "muted", title: rest.join("\n") }, `+${rest.length}`);
  return el("span", { class: "tags" }, ...rooms.slice(0, ROOMS_SHOWN).map(roomLink), more);
}
