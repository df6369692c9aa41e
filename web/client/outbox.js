import { failure } from "./errors.js";
import { copyFields, utf8 } from "./frames.js";
import { backoff, now } from "./time.js";

/** @import * as API from "../client.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Link } from "./link.js" */
/** @import { Subscription } from "./subscription.js" */

/**
 * @typedef {object} Request
 * @property {string} op
 * @property {string} [room]
 * @property {() => Frame} fields Read at each attempt.
 * @property {(reply: Frame) => void} resolve
 * @property {(error: API.RoomcastError) => void} reject
 * @property {() => boolean} [stale] Marks the client's own requests, which are retried until then.
 * @property {boolean} [volatile]
 * @property {string} [slot]
 * @property {string} [target]
 * @property {boolean} [needsUpgrade] A node of the first release would refuse or misread it.
 * @property {boolean} [inFlight]
 * @property {API.RoomcastError} [refusal]
 * @property {number} [failures]
 * @property {number} [due]
 * @property {number} [keyExpires]
 * @property {number} [deadline] Set once a write may have been stored.
 */

const WRITES = ["publish", "edit", "delete"];
const MAX_JOIN_ROOMS = 1000;
const ROOMS_PER_COST = 10;
/** More than a many-room join takes besides its items. */
const JOIN_OVERHEAD = 50;

/** @type {Record<string, number>} The user comes online with their status, and only a member can confirm. */
const URGENCY = { status: 2, join: 1, leave: -1 };

/** Holds requests until they are answered, and sends each room's in order. */
export class Outbox {
  /** @type {Set<Request>} */ #queue = new Set();
  /** @type {any} */ #timer;
  #scheduled = false;
  #keyPrefix = crypto.getRandomValues(new Uint32Array(3)).join("-");
  #lastKey = 0;
  #rooms;
  #limit;

  /** @param {Link} link @param {Map<string | undefined, Subscription>} rooms @param {number} limit */
  constructor(link, rooms, limit) {
    this.link = link;
    this.#rooms = rooms;
    this.#limit = limit;
  }

  /** @param {Request} request */
  add(request) {
    this.#queue.add(request);
    this.schedule();
  }

  /** @type {(op: string, room: string, fields?: Frame, stale?: () => boolean) => Promise<any>} */
  request(op, room, fields = {}, stale) {
    return new Promise((resolve, reject) => {
      if (this.link.ended) throw this.link.ended;
      if (!stale && [...this.#queue].filter((request) => !request.stale).length >= this.#limit) {
        throw failure("limit_reached", `${this.#limit} requests are waiting`);
      }
      const copy = copyFields(fields);
      const { volatile, slot, target, data } = copy;
      const needsUpgrade = "slot" in copy || "target" in copy || data instanceof Uint8Array;
      this.add({ op, room, fields: () => copy, resolve, reject, stale, volatile, slot, target, needsUpgrade });
    });
  }

  /** @type {API.Client["publish"]} */
  publish(room, data, { slot, volatile, key = volatile ? undefined : `${this.#keyPrefix}-${++this.#lastKey}` } = {}) {
    return this.request("publish", room, { data, key, slot, volatile });
  }

  interrupt() {
    const { ended } = this.link;
    const lost = failure("unavailable", "the connection was lost before the answer");
    for (const request of this.#queue) {
      if (ended) this.#fail(request, request.inFlight || request.deadline ? lost : ended);
      else if (request.inFlight && WRITES.includes(request.op)) {
        this.#failOvertaken(request);
        this.#markUncertain(request, lost);
      }
      request.inFlight = false;
    }
  }

  schedule() {
    if (!this.#scheduled) queueMicrotask(() => this.flush());
    this.#scheduled = true;
  }

  flush() {
    this.#scheduled = false;
    clearTimeout(this.#timer);
    const { ready, soonest } = this.#collect();
    let wait = soonest;
    while (ready.length) {
      const batch = ready.splice(0, this.#batchSize(ready));
      const cost = Math.ceil(batch.length / ROOMS_PER_COST);
      const delay = this.link.rateDelay(cost);
      if (delay > 0) {
        wait = Math.min(wait, delay);
        break;
      }
      this.#send(batch, cost);
    }
    if (wait < Infinity) this.#timer = setTimeout(() => this.flush(), Math.ceil(wait));
  }

  /** Ends the requests that can no longer be sent. Returns those that can now, and the time until the next can. */
  #collect() {
    const { state, firstRelease } = this.link;
    const queue = [...this.#queue].sort((a, b) => (URGENCY[b.op] ?? 0) - (URGENCY[a.op] ?? 0));
    const busy = new Set(queue.filter((request) => request.inFlight).map((request) => request.room));
    const joining = new Set(queue.filter(({ op }) => op === "join").map((request) => request.room));
    const held = new Set();
    const ready = [];
    let soonest = Infinity;
    for (const request of queue) {
      const { room, due = 0, deadline = Infinity } = request;
      const giveUp = (/** @type {string} */ why) => this.#fail(request, failure("unavailable", why));
      const wait = due - now();
      if (request.inFlight) continue;
      if (request.stale?.()) this.#queue.delete(request);
      else if (now() >= deadline) giveUp(request.refusal?.message ?? "it is too late to retry safely");
      else if (request.volatile && state === "reconnecting") giveUp("not connected");
      else if (state !== "connected" || held.has(room) || (request.op === "confirm" && joining.has(room))) continue;
      else if (request.needsUpgrade && firstRelease) giveUp("this needs a newer release of the gateway");
      // A refused request must first learn whether it was overtaken.
      else if (wait > 0 || (request.refusal && busy.has(room))) {
        held.add(room);
        if (wait > 0) soonest = Math.min(soonest, wait);
      } else {
        busy.add(room);
        ready.push(request);
      }
    }
    return { ready, soonest };
  }

  /** How many requests from the front go in one frame. Only joins share one. @param {Request[]} ready */
  #batchSize(ready) {
    const { firstRelease, maxCost, hello } = this.link;
    const most = firstRelease ? 1 : Math.min(MAX_JOIN_ROOMS, Math.floor(maxCost) * ROOMS_PER_COST);
    let count = 0;
    for (let size = JOIN_OVERHEAD; count < most && ready[count]?.op === "join"; count++) {
      const { room, fields } = ready[count];
      size += utf8(JSON.stringify({ ...fields(), room })).length + 1;
      if (size > hello.max_message) break;
    }
    return count || 1;
  }

  /** @param {Request[]} batch @param {number} cost */
  #send(batch, cost) {
    const items = batch.map((request) => {
      request.inFlight = true;
      request.refusal = undefined;
      // The rest of the window allows for a retry's time in transit.
      request.keyExpires = now() + 0.8 * this.link.hello.key_window_ms;
      return { ...request.fields(), room: request.room, retry: request.deadline ? true : undefined };
    });
    const onReply = (/** @type {Frame} */ reply) => {
      this.schedule();
      batch.forEach((request, i) => this.#answered(request, reply.results?.[i] ?? reply));
    };
    this.link.call({ op: batch[0].op, ...(items.length > 1 ? { rooms: items } : items[0]) }, onReply, cost);
  }

  /** @param {Request} request @param {Frame} reply */
  #answered(request, reply) {
    request.inFlight = false;
    if (!this.#queue.has(request)) return;
    const deletedAlready = request.op === "delete" && request.deadline && reply.code === "not_found";
    if (reply.code && !deletedAlready) return this.#refused(request, reply);
    this.#failOvertaken(request);
    this.#queue.delete(request);
    request.resolve(deletedAlready ? {} : reply);
  }

  /** @param {Request} request @param {Frame} reply */
  #refused(request, { code, message, retry_after_ms: wait }) {
    const error = (request.refusal = failure(code, message));
    request.failures = (request.failures ?? 0) + 1;
    request.due = now() + (wait ?? backoff(request.failures - 1));
    if (code === "rate_limited" || (code === "unavailable" && request.stale)) return;
    // A retry in a room without history also gets unavailable, and never succeeds.
    const maySucceed = !request.deadline || request.slot || this.#rooms.get(request.room)?.cursor;
    if (code === "unavailable" && WRITES.includes(request.op) && maySucceed) this.#markUncertain(request, error);
    else this.#fail(request, error);
  }

  /** A write's outcome is unknown. @param {Request} request @param {API.RoomcastError} error */
  #markUncertain(request, error) {
    const room = this.#rooms.get(request.room);
    request.deadline ??= request.keyExpires;
    if (request.volatile || (room?.joinedOnce && !room.cursor && !request.slot)) this.#fail(request, error);
  }

  /** Fails the refused writes that could now only arrive out of order. @param {Request} winner */
  #failOvertaken(winner) {
    if (!WRITES.includes(winner.op) || winner.volatile) return;
    for (const request of this.#queue) {
      if (request === winner) return;
      const { op, room, slot, target, refusal } = request;
      if (refusal && op === winner.op && room === winner.room && slot === winner.slot && target === winner.target) {
        this.#fail(request, refusal);
      }
    }
  }

  /** @param {Request} request @param {API.RoomcastError} error */
  #fail(request, error) {
    this.#queue.delete(request);
    // Whatever stopped a retry, the first attempt may have been stored.
    request.reject(request.deadline ? failure("unavailable", error.message) : error);
  }
}
