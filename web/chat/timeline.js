// The scrolling list of messages. It holds a window of a conversation's entries, which
// slides as the reader nears either edge, so a frame costs the same in a room of any size.

/** @import { Conversation, Entry } from "./conversation.js" */
import { byId, el, fill, keyedList, setText } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { buildRow, updateRow } from "./message-row.js";

const WINDOW = 150;
const STEP = 50;
const MIN_ROW_PX = 30;
const NEAR_EDGE_PX = 400;
const AT_END_PX = 24;

export class Timeline {
  #scroller = byId("scroller");
  #list = byId("messages");
  /** @type {Conversation | undefined} */ #conversation;
  /** @type {(entries: Entry[]) => Element[]} */ #showRows = () => [];
  /** @type {Entry | undefined} The window's first entry. An index would shift as history loads. */ #first;
  #reachesEnd = true;
  #drawnTop = 0;
  #beginning = "";
  #redraw;

  /** @param {() => void} redraw Asks for a call of draw. */
  constructor(redraw) {
    this.#redraw = redraw;
    this.#scroller.addEventListener("scroll", redraw, { passive: true });
    new ResizeObserver(redraw).observe(this.#scroller);
    byId("latest").addEventListener("click", () => {
      this.showNewest();
      this.#scroller.focus();
    });
  }

  /** @param {Conversation} conversation */
  show(conversation) {
    if (this.#conversation) this.#conversation.readingBack = false;
    this.#conversation = conversation;
    this.#showRows = keyedList(this.#list, (entry) => buildRow(conversation, entry));
    this.showNewest();
  }

  showNewest() {
    if (this.#conversation) this.#conversation.readingBack = false;
    this.#drawnTop = this.#scroller.scrollTop;
    this.#redraw();
  }

  draw() {
    const conversation = this.#conversation;
    if (!conversation) return;
    const scroller = this.#scroller;
    const { entries, outgoing } = conversation;
    const above = scroller.scrollTop;
    const below = scroller.scrollHeight - scroller.clientHeight - above;
    // Only the reader's own scrolling stops the list from following new messages. A resize or a new row does not.
    if (!entries.length || (this.#reachesEnd && below <= AT_END_PX && above >= this.#drawnTop))
      conversation.readingBack = false;
    else if (above < this.#drawnTop && below > 1) conversation.readingBack = true;

    const start = this.#slide(conversation, above, below);
    this.#first = entries[start];
    this.#reachesEnd = start + WINDOW >= entries.length;
    const shown = [...entries.slice(start, start + WINDOW), ...(this.#reachesEnd ? outgoing : [])];

    const restore = conversation.readingBack
      ? this.#saveScrollPosition()
      : () => (scroller.scrollTop = scroller.scrollHeight);
    this.#drawBeginning(conversation, start);
    this.#showRows(shown).forEach((row, i) => updateRow(row, conversation, shown[i], shown[i - 1]));
    restore();
    this.#drawnTop = scroller.scrollTop;

    byId("latest").hidden = !conversation.readingBack;
    setText(byId("latest-label"), conversation.unread ? counted(conversation.unread, "new message") : "Latest");
    if (start === 0 && conversation.past === "more" && scroller.scrollTop < NEAR_EDGE_PX) conversation.loadOlder();
  }

  /** Returns where the window starts. @param {Conversation} conversation @param {number} above @param {number} below */
  #slide({ entries, readingBack }, above, below) {
    // In a flood every row is new in every frame, so the end shows little more than fills the screen.
    const tail = Math.min(WINDOW, Math.max(STEP, Math.ceil(this.#scroller.clientHeight / MIN_ROW_PX)));
    if (!readingBack) return Math.max(0, entries.length - tail);
    const last = Math.max(0, entries.length - WINDOW);
    const start = Math.max(0, this.#first ? entries.indexOf(this.#first) : 0);
    if (above < NEAR_EDGE_PX) return Math.max(0, start - STEP);
    return below < NEAR_EDGE_PX ? Math.max(start, Math.min(last, start + STEP)) : start;
  }

  /** Returns a function that scrolls the rows being read back to where they are now. Safari has no scroll anchoring. */
  #saveScrollPosition() {
    const { top } = this.#scroller.getBoundingClientRect();
    // The bottom edge, because a row loses its byline when an earlier one by its author loads.
    const edge = (/** @type {Element} */ row) => row.getBoundingClientRect().bottom;
    const anchor = [...this.#list.children].find((row) => edge(row) > top);
    const before = anchor ? edge(anchor) : 0;
    return () => {
      const moved = anchor?.isConnected ? edge(anchor) - before : 0;
      if (moved) this.#scroller.scrollTop += moved;
    };
  }

  /** @param {Conversation} conversation @param {number} start */
  #drawBeginning(conversation, start) {
    const { name, problem, past, entries, outgoing } = conversation;
    const state = problem ? "excluded" : start > 0 ? "more" : past;
    const empty = entries.length + outgoing.length === 0;
    const key = JSON.stringify([name, state, empty]);
    if (key === this.#beginning) return;
    this.#beginning = key;

    const retry = () => (entries.some((entry) => entry.cursor) ? conversation.loadOlder() : conversation.rejoin());
    const loading = [el("span", { class: "spinner", role: "status", "aria-label": "Loading messages" })];
    const content = {
      excluded: [],
      unknown: loading,
      more: loading,
      failed: ["Earlier messages could not be loaded.", el("button", { click: retry }, "Try again")],
      complete: [
        icon("hash"),
        el("strong", {}, "Welcome to ", el("bdi", {}, name)),
        empty ? "No messages yet. Say hello, or share the link." : "There are no earlier messages.",
      ],
    };
    fill(byId("beginning"), el("div", { class: "empty" }, ...content[state]));
  }
}
