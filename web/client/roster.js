/** @import { Frame } from "./frames.js" */
/** @import { Outbox } from "./outbox.js" */

/** Who is in a room. It emits only differences, so that it can be loaded again after a reconnect. */
export class Roster {
  /** @type {Map<string, unknown>} */ users = new Map();
  /** @type {Map<string, unknown>} */ statuses = new Map();
  /** @type {Set<string> | undefined} Users whose pushes are newer than the list being loaded. */ #changed;
  #room;
  #emit;

  /** @param {string} room @param {(push: Frame) => void} emit */
  constructor(room, emit) {
    this.#room = room;
    this.#emit = emit;
  }

  /** The pushes that tell a new handle all that is known. */
  snapshot() {
    return [...this.users.keys()].map((user) => ({ op: "online", room: this.#room, ...this.#describe(user) }));
  }

  /** @param {Frame} push */
  receive(push) {
    if (push.op === "status" && !this.#changed && !this.users.has(push.user)) return;
    this.#changed?.add(push.user);
    this.#apply(push);
  }

  /** @param {Outbox} outbox */
  async load(outbox) {
    const room = this.#room;
    const changed = (this.#changed = new Set());
    const stale = () => changed !== this.#changed;
    const pushes = new Map();
    let after;
    do {
      /** @type {Frame} */
      const page = await outbox.request("presence", room, { after, limit: 1000 }, stale);
      for (const entry of page.users) pushes.set(entry.user, { op: "online", room, ...entry });
      after = page.next;
    } while (after);
    if (stale()) return;
    this.stopLoading();
    const gone = [...this.users].filter(([user]) => !pushes.has(user));
    for (const push of [...gone.map(([user, info]) => ({ op: "offline", room, user, info })), ...pushes.values()]) {
      if (!changed.has(push.user)) this.#apply(push);
    }
  }

  stopLoading() {
    this.#changed = undefined;
  }

  clear() {
    this.stopLoading();
    this.users.clear();
    this.statuses.clear();
  }

  /** @param {string} user */
  #describe(user) {
    return { user, info: this.users.get(user), ...(this.statuses.has(user) && { status: this.statuses.get(user) }) };
  }

  /** @param {Frame} push */
  #apply(push) {
    const { op, user, info, status = null } = push;
    const known = this.users.has(user);
    const before = JSON.stringify(this.#describe(user));
    if (op === "offline" || status === null) this.statuses.delete(user);
    else this.statuses.set(user, status);
    if (op === "offline") return void (this.users.delete(user) && this.#emit(push));
    this.users.set(user, info ?? undefined);
    if (!known) this.#emit({ ...push, op: "online" });
    else if (before !== JSON.stringify(this.#describe(user))) this.#emit({ ...push, op: "status", status });
  }
}
