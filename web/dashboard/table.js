// A live table of one page of an API list. It never holds more, however long the list is.

/** @import { Child } from "../ui/dom.js" */
/** @import { Page } from "./api.js" */
import { el, fill, keyedList, setText } from "../ui/dom.js";
import { count, sentence } from "../ui/format.js";
import { keepFocus, loadingState } from "./parts.js";
import { poll } from "./poll.js";

const PAGE_SIZE = 50;
const EVERY_MS = 3000;

/**
 * @template Item
 * @param {AbortSignal} signal
 * @param {object} table
 * @param {{ title: string, kind?: string, cell: (item: Item) => Child | Child[] }[]} table.columns
 *   The kinds are classes: name, number, prose, entry, optional (hidden on a phone) and actions.
 * @param {(item: Item) => string} table.key
 * @param {(paging: { after?: string, limit: number }) => Promise<Page<Item>>} table.load
 * @param {() => Element} table.empty
 * @param {number} [table.everyMs]
 */
export function pagedTable(signal, { columns, key, load, empty, everyMs = EVERY_MS }) {
  /** @type {{ after: string, skipped: number }[]} Where each page that led here began. */
  const trail = [];
  /** @type {(typeof trail)[number] | undefined} */
  let next;

  const titles = columns.map(({ title, kind }) =>
    el("th", { class: kind }, el("span", { class: kind === "actions" && "unseen" }, title)),
  );
  const body = el("tbody");
  const table = el("table", { hidden: true }, el("thead", {}, el("tr", {}, ...titles)), body);
  const problem = el("p", { class: "notice", role: "alert" });
  const placeholder = el("div", {}, loadingState());
  const range = el("span", { class: "muted" });
  const back = el("button", { class: "small", click: () => turn(() => trail.pop()) }, "Previous");
  const forward = el("button", { class: "small", click: () => turn(() => next && trail.push(next)) }, "Next");
  const pager = el("footer", { class: "pager", hidden: true }, range, back, forward);
  const showRows = keyedList(body, () => el("tr"), key);
  const frame = el("div", { class: "table-frame" }, table);
  const element = el("div", { class: "list", tabindex: "-1" }, problem, frame, placeholder, pager);

  const refresh = poll(signal, {
    everyMs,
    load: () => load({ after: trail.at(-1)?.after, limit: PAGE_SIZE }),
    show: (page) => keepFocus(element, () => show(page)),
    fail,
  });

  /** @param {() => void} move */
  function turn(move) {
    move();
    next = undefined;
    refresh().then(() => table.getBoundingClientRect().top < 0 && table.scrollIntoView());
  }

  /** @param {Page<Item>} page */
  function show({ items, next: after, missing_nodes: missing }) {
    if (!items.length && trail.length) return turn(() => trail.pop());
    const skipped = trail.at(-1)?.skipped ?? 0;
    next = after ? { after, skipped: skipped + items.length } : undefined;
    showRows(items).forEach((row, i) => updateCells(row, items[i]));
    table.hidden = !items.length;
    showPlaceholder(items.length ? undefined : empty());
    problem.className = "notice";
    setText(problem, missing ? `This list lacks what is on ${missing.join(", ")}.` : "");
    setText(range, `${count(skipped + 1)}–${count(skipped + items.length)}`);
    back.disabled = !trail.length;
    forward.disabled = !next;
    pager.hidden = back.disabled && forward.disabled;
  }

  /** @param {Error} error */
  function fail(error) {
    showPlaceholder(undefined);
    problem.className = "notice error";
    setText(problem, `Could not load this list. ${sentence(error.message)}`);
  }

  /** @param {Element | undefined} content */
  function showPlaceholder(content) {
    if (!content?.isEqualNode(placeholder.firstChild)) fill(placeholder, content);
  }

  /** A cell that has not changed stays, and keeps focus and selection. @param {Element} row @param {Item} item */
  function updateCells(row, item) {
    columns.forEach(({ kind, cell }, i) => {
      const fresh = el("td", { class: kind }, ...[cell(item)].flat());
      if (!row.children[i]) row.append(fresh);
      else if (!fresh.isEqualNode(row.children[i])) row.children[i].replaceWith(fresh);
    });
  }

  return {
    element,
    refresh,
    /** Goes to the first page, as after a change of filter. */
    restart: () => turn(() => trail.splice(0)),
  };
}
