// Roomcast's client (MIT licence). client.d.ts describes the API. A Link keeps the
// connection, an Outbox the unanswered requests, and a Subscription each room's cursor.

import { Emitter } from "./client/emitter.js";
import { failure } from "./client/errors.js";
import { Link } from "./client/link.js";
import { Outbox } from "./client/outbox.js";
import { Status } from "./client/status.js";
import { Subscription } from "./client/subscription.js";

/** @import * as API from "./client.js" */
/** @import { Frame } from "./client/frames.js" */

const MAX_QUEUE = 1000;

/** @type {typeof API.connect} */
export function connect(url, options = {}) {
  const events = new Emitter();
  /** @type {Map<string, Subscription>} */
  const rooms = new Map();
  const link = new Link(url, options, events, onState, onPush);
  const outbox = new Outbox(link, rooms, options.maxQueue ?? MAX_QUEUE);
  const status = new Status(outbox);
  const subscribe = (/** @type {string} */ name) => rooms.get(name) ?? new Subscription(name, rooms, outbox, events);

  function onState() {
    if (link.state === "connected") status.restore();
    else {
      outbox.interrupt();
      for (const room of [...rooms.values()]) room.interrupt(link.ended);
    }
    outbox.schedule();
  }

  /** @param {Frame} push */
  function onPush(push) {
    if (push.op === "joined" && !rooms.has(push.room)) subscribe(push.room).onJoined(push);
    if (push.op === "joined" || push.op === "direct") events.emit(push.op, push);
    else rooms.get(push.room)?.receive(push);
  }

  return {
    get state() {
      return link.state;
    },
    get transport() {
      return link.transport;
    },
    get user() {
      return link.hello.user;
    },
    on: events.on,
    join: (name, options) => subscribe(name).add({ ...options }, link.ended),
    publish: (name, data, options) => outbox.publish(name, data, options),
    setStatus: (value) => status.set(value),
    close() {
      outbox.flush();
      link.close(failure("unavailable", "the client is closed"));
    },
  };
}
