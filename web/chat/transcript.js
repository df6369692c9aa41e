// The messages of one room that the page holds: those that arrive, and the pages of history before them.

/** @import { HistoryPage, Message, Room } from "../client.js" */
/** @typedef {Partial<Message> & { ts: number, note?: string }} Entry A message, or a note in its place. */

const PAGE = 50;
const KEPT = 2000;
const KEPT_WHILE_READING_BACK = 20_000;
const MISSED = "Some messages may have been missed";

export const LARGEST_PAGE = 1000;

export class Transcript {
  /** @type {Entry[]} Oldest first. */ entries = [];
  /** @type {"unknown" | "more" | "failed" | "complete"} What lies before the first entry. */ past = "unknown";
  /** Set while the reader is away from the newest entries, so that the older ones stay. */ readingBack = false;
  /** @type {Map<string | undefined, Entry>} */ #byCursor = new Map();
  /** @type {number | undefined} The time of a gap whose note waits for history to be loaded that far. */ #gapAt;
  /** @type {object | undefined} Stands for the request under way, and is dropped if its answer would not fit. */
  #loading;
  #loadedBack = 0;

  /** @param {string | undefined} cursor */
  get(cursor) {
    return this.#byCursor.get(cursor);
  }

  get newestStored() {
    return this.entries.findLast((entry) => entry.cursor);
  }

  /** @param {Entry} entry */
  append(entry) {
    if (this.get(entry.cursor)) return; // a page of history can be ahead of the pushes
    this.#index(entry);
    const limit = this.readingBack ? this.#loadedBack + KEPT_WHILE_READING_BACK : KEPT;
    if (this.entries.push(entry) <= limit) return;
    for (const { cursor } of this.entries.splice(0, this.entries.length - limit + PAGE)) {
      if (this.#byCursor.delete(cursor)) this.past = "more";
    }
  }

  /** @param {string} target @param {unknown} data @param {number} ts */
  edit(target, data, ts) {
    const entry = this.get(target);
    if (entry) Object.assign(entry, { data, edited: ts });
  }

  /** @param {string} target */
  delete(target) {
    const entry = this.get(target);
    if (!entry) return;
    this.#byCursor.delete(target);
    this.entries.splice(this.entries.lastIndexOf(entry), 1);
  }

  purge() {
    this.clear();
    this.#gapAt = undefined;
    this.past = "complete";
    this.append({ ts: Date.now(), note: "Earlier messages were deleted" });
  }

  /** Forgets everything, so that it is loaded again. */
  clear() {
    this.entries = [];
    this.#byCursor.clear();
    this.past = "unknown";
    this.#loading = undefined;
    this.#loadedBack = 0;
  }

  /** Edits and deletes may have been missed too, so stored messages are loaded again. @param {boolean} stored */
  noteGap(stored) {
    if (!stored) return this.append({ ts: Date.now(), note: MISSED });
    this.#gapAt = this.newestStored?.ts ?? this.#gapAt;
    this.clear();
  }

  /** Resolves with whether there is a change to draw. @param {Room} room */
  async loadOlder(room, limit = PAGE) {
    if (this.#loading) return false;
    const loading = (this.#loading = {});
    const oldest = () => this.entries.find((entry) => entry.cursor)?.cursor;
    const before = oldest();
    const page = await room.ready.then(() => room.history({ before, limit })).catch(withoutHistory);
    if (loading !== this.#loading) return false;
    this.#loading = undefined;
    if (!page) this.past = "failed";
    else if (before === oldest()) this.#prepend(page);
    return true;
  }

  /** @param {HistoryPage} page */
  #prepend({ messages, more }) {
    /** @type {Entry[]} */
    const older = [...messages];
    const gapAt = this.#gapAt ?? -1;
    const seen = older.findLastIndex((entry) => entry.ts <= gapAt) + 1;
    if (gapAt >= 0 && (seen || !more)) {
      older.splice(seen, 0, { ts: gapAt, note: MISSED });
      this.#gapAt = undefined;
    }
    for (const entry of older) this.#index(entry);
    this.entries.unshift(...older);
    this.#loadedBack = this.entries.length;
    this.past = more ? "more" : "complete";
  }

  /** @param {Entry} entry */
  #index(entry) {
    if (entry.cursor) this.#byCursor.set(entry.cursor, entry);
  }
}

/** The backend may put a user into a room whose history they may not read. @param {{ code: string }} error */
const withoutHistory = ({ code }) => (code === "forbidden" ? { messages: [], more: false } : undefined);
