import { isAfter } from "./cursors.js";
import { Emitter, logThrown, THREW } from "./emitter.js";

/** @import * as API from "../client.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Outbox } from "./outbox.js" */

/** @type {Record<string, "presence" | "state">} The option of `join` that each of these pushes needs. */
export const NEEDED_OPTION = {
  online: "presence",
  offline: "presence",
  status: "presence",
  state: "state",
  synced: "state",
};

/** @type {WeakSet<Frame>} Several handles may get one message. */
const confirmed = new WeakSet();

/** One caller of `join`: its options, its listeners and how far it has read. */
export class Member {
  events = new Emitter();
  admitted = false;
  gone = false;
  /** @type {string | undefined} */ cursor;
  /** @type {string | undefined} It has all up to here, while the gateway replays that for another member. */ ahead;
  /** @type {Frame[] | undefined} Pushes wait here while it catches up. */ #held;
  /** @type {Function} */ #resolve = () => {};
  /** @type {Function} */ #reject = () => {};
  /** @type {API.Room["ready"]} */
  ready = new Promise((resolve, reject) => {
    this.#resolve = resolve;
    this.#reject = reject;
  });
  #room;
  #outbox;

  /** @param {string} room @param {API.JoinOptions} options @param {Outbox} outbox */
  constructor(room, options, outbox) {
    this.#room = room;
    this.options = options;
    this.#outbox = outbox;
    this.ready.catch(() => {}); // awaiting it is optional
  }

  /**
   * Starts the member at the reply's cursor, with what it wants from before that.
   * @param {API.JoinOptions} asked What the gateway is sending anyway.
   * @param {Frame} reply @param {Frame[]} snapshot
   */
  async admit(asked, reply, snapshot) {
    const { since, last = 0 } = this.options;
    const { cursor } = reply;
    const recovered = since ? !!reply.recovered && since === asked.since : undefined;
    const unread = typeof this.options.unread === "string" ? reply.unread : undefined;
    const missing = recovered ? 0 : last - (asked.last ?? 0);
    const gap = { op: "gap", room: this.#room, cursor };
    const held = (this.#held = snapshot);
    this.admitted = true;
    this.cursor = cursor;
    // A join by the backend may come without the right to read history.
    const failed = (/** @type {Frame} */ error) => ({ messages: error.code === "forbidden" ? [] : [gap] });
    /** @type {Frame} */
    const past = await (cursor && missing > 0 ? this.#readUpTo(cursor, missing).catch(failed) : { messages: [] });
    const truncated = past.truncated || (reply.truncated && !recovered && missing >= 0);
    // Whoever awaits it may yet add listeners.
    await this.#resolve({ cursor, recovered, ...(truncated && { truncated }), ...(unread >= 0 && { unread }) });
    this.#held = undefined;
    for (const push of [...(recovered === false ? [gap] : []), ...past.messages, ...held]) this.#emit(push);
  }

  /** @param {Frame} push */
  deliver(push) {
    if (!this.admitted) return;
    if (this.ahead && push.cursor) {
      if (push.op !== "gap" && !isAfter(push.cursor, this.ahead)) return;
      this.ahead = undefined;
    }
    if (this.#held) this.#held.push(push);
    else this.#emit(push);
  }

  /** @param {API.RoomcastError} [error] */
  end(error) {
    this.gone = true;
    this.#reject(error);
  }

  /** Reads the newest messages that are not after a cursor. @param {string} cursor @param {number} count */
  async #readUpTo(cursor, count) {
    /** @type {Frame[]} */
    let messages = [];
    for (let before; messages.length < count;) {
      const limit = Math.min(count, 1000);
      /** @type {API.HistoryPage} */
      const page = await this.#outbox.request("history", this.#room, { before, limit }, () => this.gone);
      messages = [...page.messages.filter((message) => !isAfter(message.cursor ?? "", cursor)), ...messages];
      before = page.messages[0]?.cursor;
      // Only a page that is short says whether older messages were dropped.
      if (!page.more && page.messages.length < limit && messages.length < count) return { ...page, messages };
    }
    return { messages: messages.slice(-count) };
  }

  /** @param {Frame} push */
  #emit(push) {
    const option = NEEDED_OPTION[push.op];
    if (this.gone || (option && !this.options[option])) return;
    this.cursor = push.cursor ?? this.cursor;
    const results = this.events.emit(push.op, push);
    if (push.confirm) this.#confirm(push, results);
  }

  /** A message counts as seen if a listener has finished without an error. @param {Frame} push @param {any[]} results */
  async #confirm(push, results) {
    if (results.some((result) => result?.then)) {
      results = await Promise.all(results.map((result) => Promise.resolve(result).catch(logThrown)));
    }
    if (confirmed.has(push) || results.every((result) => result === THREW)) return;
    confirmed.add(push);
    // If it is refused, the backend hears that nobody saw the message, which is the safe mistake.
    this.#outbox.request("confirm", this.#room, { target: push.cursor }, () => false).catch(() => {});
  }
}
