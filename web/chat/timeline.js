// The scrolling list of messages. It holds a window of a conversation's entries, which
// slides as the reader nears either edge, so a frame costs the same in a room of any size.

/** @import { Conversation } from "./conversation.js" */
/** @import { Entry, Transcript } from "./transcript.js" */
import { arrange, byId, el, fill, setText } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { MessageRow } from "./message-row.js";
import { LARGEST_PAGE } from "./transcript.js";

const WINDOW = 150;
const STEP = 50;
const MIN_ROW_PX = 30;
const NEAR_EDGE_PX = 400;
const AT_END_PX = 24;

export class Timeline {
  #scroller = byId("scroller");
  #list = byId("messages");
  /** @type {Conversation | undefined} */ #conversation;
  /** @type {Map<Entry, MessageRow>} */ #rows = new Map();
  /** @type {Entry | undefined} The window's first entry. An index would shift as history loads. */ #first;
  #start = 0;
  #reachesEnd = true;
  /** Set by the Home key, until the whole history is loaded. */ #seekingOldest = false;
  #drawnTop = 0;
  #beginning = "";
  #redraw;
  #onEdit;

  /** @param {() => void} redraw Asks for a call of draw. @param {(entry: Entry) => void} onEdit */
  constructor(redraw, onEdit) {
    this.#redraw = redraw;
    this.#onEdit = onEdit;
    this.#scroller.addEventListener("scroll", redraw, { passive: true });
    new ResizeObserver(redraw).observe(this.#scroller);
    addEventListener("keydown", (event) => this.#onKey(event));
    this.#list.addEventListener("click", ({ target }) => {
      // Whoever unfolds a message is reading it, and new ones must not scroll it away.
      if (!this.#conversation || !(target instanceof Element) || !target.matches(".unfold")) return;
      this.#conversation.transcript.readingBack = true;
      redraw();
    });
    byId("latest").addEventListener("click", () => this.showNewest());
  }

  /** @param {Conversation | undefined} conversation */
  show(conversation) {
    if (this.#conversation) this.#conversation.transcript.readingBack = false;
    this.#conversation = conversation;
    this.#rows.clear();
    this.#beginning = "";
    fill(this.#list);
    fill(byId("beginning"));
    this.showNewest();
  }

  showNewest() {
    if (this.#conversation) this.#conversation.transcript.readingBack = false;
    this.#seekingOldest = false;
    this.#drawnTop = this.#scroller.scrollTop;
    this.#redraw();
  }

  focus() {
    this.#scroller.focus();
  }

  /** The browser's own Home and End would stop at the ends of the window. @param {KeyboardEvent} event */
  #onKey(event) {
    const { key, target, shiftKey, altKey } = event;
    const inText = target instanceof HTMLInputElement || (target instanceof HTMLTextAreaElement && target.value);
    if (!this.#conversation || (key !== "Home" && key !== "End") || inText || shiftKey || altKey) return;
    event.preventDefault();
    if (key === "End") return this.showNewest();
    this.#seekingOldest = true;
    this.#redraw();
  }

  draw() {
    const conversation = this.#conversation;
    if (!conversation) return;
    const scroller = this.#scroller;
    const { transcript, outgoing, unread } = conversation;
    const { entries } = transcript;
    const above = scroller.scrollTop;
    const below = scroller.scrollHeight - scroller.clientHeight - above;
    // Only the reader's own scrolling stops the list from following new messages. A resize or a new row does not.
    if (this.#seekingOldest) transcript.readingBack = true;
    else if (!entries.length || (this.#reachesEnd && below <= AT_END_PX && above >= this.#drawnTop))
      transcript.readingBack = false;
    else if (above < this.#drawnTop && below > 1) transcript.readingBack = true;

    const start = (this.#start = this.#seekingOldest ? 0 : this.#slide(transcript, above, below));
    this.#first = entries[start];
    this.#reachesEnd = start + WINDOW >= entries.length;
    const shown = [...entries.slice(start, start + WINDOW), ...(this.#reachesEnd ? outgoing.messages : [])];

    const restore = this.#planScroll(transcript);
    this.#drawBeginning(conversation, start);
    this.#drawRows(conversation, shown);
    restore();
    this.#drawnTop = scroller.scrollTop;

    byId("latest").hidden = !transcript.readingBack;
    setText(byId("latest-label"), unread.count ? counted(unread.count, "new message") : "Latest");
    this.#loadMore(conversation, start === 0 && scroller.scrollTop < NEAR_EDGE_PX);
  }

  /** @param {Conversation} conversation @param {Entry[]} shown */
  #drawRows(conversation, shown) {
    const build = (/** @type {Entry} */ entry) => new MessageRow(conversation, entry, this.#onEdit);
    this.#rows = new Map(shown.map((entry) => [entry, this.#rows.get(entry) ?? build(entry)]));
    const rows = [...this.#rows.values()];
    const readers = conversation.readers(shown);
    rows.forEach((row, i) => row.update(shown[i - 1], readers.get(shown[i])));
    const elements = rows.map((row) => row.element);
    arrange(this.#list, elements);
  }

  /** @param {Conversation} conversation @param {boolean} nearOldest */
  #loadMore(conversation, nearOldest) {
    const { past } = conversation.transcript;
    if (!conversation.problem && (past === "unknown" || (past === "more" && nearOldest))) {
      conversation.loadOlder(this.#seekingOldest ? LARGEST_PAGE : undefined);
    } else if (this.#seekingOldest) {
      this.#seekingOldest = false;
      this.#redraw(); // all of a short room may be in view, and then nobody is reading back
    }
  }

  /** Returns a function that scrolls to the right place once the rows have changed. @param {Transcript} transcript */
  #planScroll({ readingBack }) {
    const scroller = this.#scroller;
    if (this.#seekingOldest) return () => (scroller.scrollTop = 0);
    return readingBack ? this.#saveScrollPosition() : () => (scroller.scrollTop = scroller.scrollHeight);
  }

  /** Returns where the window starts. @param {Transcript} transcript @param {number} above @param {number} below */
  #slide({ entries, readingBack }, above, below) {
    // In a flood every row is new in every frame, so the end shows little more than fills the screen.
    const tail = Math.min(WINDOW, Math.max(STEP, Math.ceil(this.#scroller.clientHeight / MIN_ROW_PX)));
    if (!readingBack) return Math.max(0, entries.length - tail);
    const last = Math.max(0, entries.length - WINDOW);
    const found = this.#first ? entries.indexOf(this.#first) : -1;
    const start = found >= 0 ? found : Math.min(this.#start, last); // the first entry may have been deleted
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
    const { name, problem, outgoing } = conversation;
    const { past, entries } = conversation.transcript;
    const state = problem ? "excluded" : start > 0 ? "more" : past;
    const empty = entries.length + outgoing.messages.length === 0;
    const key = JSON.stringify([name, state, empty]);
    if (key === this.#beginning) return;
    this.#beginning = key;

    const retry = () => conversation.loadOlder();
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
