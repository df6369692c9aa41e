// How many of a room's messages the user has not seen: the gateway's count at the join, and those that came since.

/** @import { Client, Room } from "../client.js" */

export class Unread {
  count = 0;
  /** @type {string | undefined} The cursor up to which the user has read. */ readUpTo;
  /** @type {"idle" | "running" | "again"} */ #recount = "idle";
  #client;
  #onChange;

  /** @param {Client} client @param {string | undefined} readUpTo @param {() => void} onChange */
  constructor(client, readUpTo, onChange) {
    this.#client = client;
    this.readUpTo = readUpTo;
    this.#onChange = onChange;
  }

  /** @param {string | undefined} cursor */
  markRead(cursor) {
    this.count = 0;
    this.readUpTo = cursor ?? this.readUpTo;
  }

  /** Takes the count from a handle that has just joined with `readUpTo` as its `unread`. @param {Room} room */
  take(room) {
    const asked = this.readUpTo;
    const onReady = (/** @type {Awaited<Room["ready"]>} */ { cursor, unread }) => {
      if (asked === this.readUpTo) this.count = unread ?? this.count;
      this.readUpTo ??= cursor;
      this.#onChange();
    };
    return room.ready.then(onReady, () => {}); // whoever owns the handle reports a refusal
  }

  /** Only the gateway knows whether a deleted message was among the unread ones. @param {string} name */
  async recount(name) {
    const running = this.#recount !== "idle";
    this.#recount = "again";
    if (running) return;
    while (this.#recount === "again" && this.count) {
      this.#recount = "running";
      const room = this.#client.join(name, { unread: this.readUpTo });
      await this.take(room);
      room.leave();
    }
    this.#recount = "idle";
  }
}
