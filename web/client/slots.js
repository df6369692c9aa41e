/** @import { Frame } from "./frames.js" */

/** @param {Frame} push */
const fingerprint = ({ ts, user, data }) => JSON.stringify([ts, user, data instanceof Uint8Array ? data.join() : data]);

/** A room's state. Each join sends it all again, and of that only the differences are emitted. */
export class Slots {
  /** @type {Map<string, unknown>} */ values = new Map();
  /** @type {Map<string, Frame>} The push that gave each value. */ #pushes = new Map();
  /** @type {Set<string> | undefined} Until `synced`, the slots that this join has not sent. */ #unseen = new Set();
  #room;
  #emit;

  /** @param {string} room @param {(push: Frame) => void} emit */
  constructor(room, emit) {
    this.#room = room;
    this.#emit = emit;
  }

  /** The pushes that tell a new handle all that is known. */
  snapshot() {
    return [...this.#pushes.values(), ...(this.#unseen ? [] : [{ op: "synced", room: this.#room }])];
  }

  restart() {
    this.#unseen = new Set(this.values.keys());
  }

  /** @param {Frame} push */
  receive(push) {
    if (push.op === "synced") {
      for (const slot of this.#unseen ?? []) this.#apply({ op: "state", room: this.#room, slot, data: null });
      this.#unseen = undefined;
      this.#emit(push);
      return;
    }
    const known = this.#unseen?.delete(push.slot) && this.#pushes.get(push.slot);
    if (!known || fingerprint(known) !== fingerprint(push)) this.#apply(push);
  }

  clear() {
    this.values.clear();
    this.#pushes.clear();
    this.restart();
  }

  /** @param {Frame} push */
  #apply(push) {
    const { slot, data } = push;
    if (data !== null) {
      this.values.set(slot, data);
      this.#pushes.set(slot, push);
    } else if (!this.values.delete(slot) || !this.#pushes.delete(slot)) return;
    this.#emit(push);
  }
}
