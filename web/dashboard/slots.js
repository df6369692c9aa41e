// A room's state: the stored value of each slot.

import { el } from "../ui/dom.js";
import { dateTime } from "../ui/format.js";
import { getWithSource, path } from "./api.js";
import { dataOf } from "./data.js";
import { emptyState } from "./parts.js";
import { pagedTable } from "./table.js";

/** @typedef {{ slot: string, user?: string, ts: number, encoding?: string, source: Record<string, string> }} Slot */

/** @param {AbortSignal} signal @param {string} room */
export function slotsCard(signal, room) {
  const table = pagedTable(signal, {
    key: (/** @type {Slot} */ { slot }) => slot,
    load: (paging) => getWithSource(path`/rooms/${room}/state`, paging, "items"),
    columns: [
      {
        title: "Slot",
        kind: "entry",
        cell: (item) => [
          el(
            "header",
            {},
            el("bdi", {}, item.slot),
            el(
              "span",
              { class: "muted" },
              item.user && el("bdi", {}, item.user),
              item.user && " · ",
              dateTime(item.ts),
            ),
          ),
          ...dataOf(item),
        ],
      },
    ],
    empty: () => emptyState("pulse", "No slots"),
  });
  const title = el("header", { class: "toolbar" }, el("h2", {}, "State"));
  return { element: el("section", { class: "card slots" }, title, table.element), refresh: table.refresh };
}
