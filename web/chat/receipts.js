// Read receipts. Each user keeps `{ read, ts }`, the cursor and time of the last message that
// they have read, in the slot of their own name. Where the room's rule forbids that, there are none.

/** @import { Room } from "../client.js" */
/** @import { Entry, Transcript } from "./transcript.js" */

// Every member gets every receipt, so a larger room sends them less often.
const MIN_PAUSE_MS = 500;
const PAUSE_PER_USER_MS = 100;

/** @param {any} value */
const isReceipt = (value) => typeof value?.read === "string" && typeof value.ts === "number";

export class Receipts {
  /** @type {Entry | undefined} */ #unsent;
  #synced = false;
  #pausing = false;
  #forbidden = false;
  #room;
  #me;

  /** @param {Room} room @param {string} me @param {() => void} onChange */
  constructor(room, me, onChange) {
    this.#room = room;
    this.#me = me;
    room.on("state", onChange);
    room.on("synced", () => {
      this.#synced = true;
      this.#send();
    });
  }

  /** @param {Entry | undefined} entry */
  markRead(entry) {
    this.#unsent = entry;
    this.#send();
  }

  /**
   * Groups the other users by the last message that they have read, unless they wrote it.
   * @param {Transcript} transcript @param {Entry[]} shown
   */
  readers(transcript, shown) {
    /** @type {Map<Entry, string[]>} */
    const readers = new Map();
    for (const [user, receipt] of this.#room.state) {
      if (user === this.#me || !isReceipt(receipt) || receipt.ts < shown[0]?.ts) continue;
      // The message may have been deleted since.
      const entry =
        transcript.get(receipt.read) ?? transcript.entries.findLast(({ cursor, ts }) => cursor && ts <= receipt.ts);
      if (!entry || entry.user === user) continue;
      if (!readers.get(entry)?.push(user)) readers.set(entry, [user]);
    }
    return readers;
  }

  async #send() {
    const entry = this.#unsent;
    if (!entry || !this.#synced || this.#pausing || this.#forbidden) return;
    this.#unsent = undefined;
    // Another tab may be further on, or the application may use the slot for something else.
    const stored = this.#room.state.get(this.#me);
    if (stored !== undefined && (!isReceipt(stored) || stored.read === entry.cursor || stored.ts > entry.ts)) return;
    this.#pausing = true;
    await this.#room.publish({ read: entry.cursor, ts: entry.ts }, { slot: this.#me }).catch(({ code }) => {
      this.#forbidden = code === "forbidden";
    });
    const resume = () => {
      this.#pausing = false;
      this.#send();
    };
    setTimeout(resume, Math.max(MIN_PAUSE_MS, this.#room.users.size * PAUSE_PER_USER_MS));
  }
}
