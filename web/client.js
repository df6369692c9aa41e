// Roomcast's client (MIT licence). client.d.ts describes the API. A Link keeps the
// socket, an Outbox the unanswered requests, and a Subscription each room's cursor.

/** @import * as API from "./client.js" */
/** @typedef {Record<string, any>} Frame */

const TIMEOUT_MS = 10_000;
const MAX_BACKOFF_MS = 20_000;
const MAX_QUEUE = 1000;
const WAKE_EVENTS = ["online", "offline", "pageshow", "visibilitychange"];

/** @type {typeof API.connect} */
export function connect(url, options = {}) {
  const events = new Emitter();
  /** @type {Map<string, Subscription>} */
  const rooms = new Map();
  const link = new Link(url, options, events, onState, onPush);
  const outbox = new Outbox(link, rooms, options.maxQueue ?? MAX_QUEUE);
  const subscribe = (/** @type {string} */ name) => rooms.get(name) ?? new Subscription(name, rooms, outbox, events);

  function onState() {
    if (link.state !== "connected") {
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
    get user() {
      return link.hello.user;
    },
    on: events.on,
    join: (name, options) => subscribe(name).add({ ...options }, link.ended),
    publish: (name, data, options) => outbox.publish(name, data, options),
    close() {
      outbox.flush();
      link.close(failure("unavailable", "the client is closed"));
    },
  };
}

/** @type {(code: string, message: string, closeCode?: number) => API.RoomcastError} */
const failure = (code, message, closeCode) => Object.assign(new Error(message), { code, closeCode });

/** Full jitter. @param {number} failures */
const backoff = (failures) => Math.random() * Math.min(MAX_BACKOFF_MS, 1000 * 2 ** failures);

let wallClock = 0;
let elapsed = 0;
/** A clock that counts a device's sleep, and never runs backwards. */
function now() {
  const time = Date.now();
  elapsed += Math.max(0, time - wallClock);
  wallClock = time;
  return elapsed;
}

class Emitter {
  /** @type {Set<{ name: string, listener: Function }>} */
  #entries = new Set();

  /** @type {(name: string, listener: Function) => () => void} */
  on = (name, listener) => {
    const entry = { name, listener };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  };

  /** Returns whether anybody listened. @param {string} name @param {unknown} value */
  emit(name, value) {
    const entries = [...this.#entries].filter((entry) => entry.name === name);
    for (const entry of entries) {
      try {
        if (this.#entries.has(entry)) entry.listener(value);
      } catch (error) {
        console.error(error);
      }
    }
    return entries.length > 0;
  }
}

/** Keeps one signed-in socket open. */
class Link {
  /** @type {API.State} */ state = "connecting";
  /** @type {Frame} */ hello = {};
  /** @type {API.RoomcastError | undefined} */ ended;
  /** @type {WebSocket | undefined} */ #socket;
  /** @type {Frame} */ #refusal = {};
  /** @type {Map<number, (reply: Frame) => void>} */ #calls = new Map();
  /** @type {any} The link's next deadline, whatever its phase. */ #timer;
  /** @type {any} */ #renewal;
  #url;
  #options;
  #events;
  #onState;
  #onPush;
  #lastId = 0;
  #epoch = 0;
  #failures = 0;
  #connectedAt = 0;
  #notBefore = 0;
  #probing = false;
  #opening = false;
  #credit = 0;
  #creditAt = 0;

  /**
   * @param {string | URL} url @param {API.Options} options @param {Emitter} events
   * @param {() => void} onState @param {(push: Frame) => void} onPush
   */
  constructor(url, options, events, onState, onPush) {
    this.#url = new URL(url, globalThis.location?.href).href.replace(/^http/, "ws");
    this.#options = options;
    this.#events = events;
    this.#onState = onState;
    this.#onPush = onPush;
    for (const name of WAKE_EVENTS) globalThis.addEventListener?.(name, this.#wake);
    queueMicrotask(() => this.ended || events.emit("state", this.state));
    this.#open();
  }

  /** @param {string} json @param {(reply: Frame) => void} onReply */
  call(json, onReply) {
    const text = `{"id":${++this.#lastId},${json.slice(1)}`;
    // The limit is unknown until hello is answered, so the gateway checks that one.
    const limit = this.state === "connected" ? this.hello.max_message : Infinity;
    if (new TextEncoder().encode(text).length > limit) {
      return onReply({ op: "error", code: "too_large", message: `a request has at most ${limit} bytes` });
    }
    this.#calls.set(this.#lastId, onReply);
    this.#socket?.send(text);
  }

  /**
   * How long the next request must wait. Each holds its credit until it is
   * answered, so that even a batch which the network delays stays within the rate.
   */
  rateDelay() {
    const { rate } = this.hello;
    if (!rate) return 0;
    const time = now();
    this.#credit = Math.min(Math.max(rate, 1), this.#credit + ((time - this.#creditAt) * rate) / 1000);
    this.#creditAt = time;
    return ((this.#calls.size + 1 - this.#credit) * 1000) / rate;
  }

  /** @param {API.RoomcastError} error */
  close(error) {
    if (this.ended) return;
    this.ended = error;
    this.#hangUp();
    for (const name of WAKE_EVENTS) globalThis.removeEventListener?.(name, this.#wake);
    this.#enter("closed");
    if (error.code !== "unavailable") this.#events.emit("error", error);
  }

  /** @param {API.State} state */
  #enter(state) {
    const changed = state !== this.state;
    this.state = state;
    this.#onState();
    if (changed && state === this.state) this.#events.emit("state", state);
  }

  /** @param {number} delay @param {() => void} action */
  #after(delay, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delay);
  }

  async #buildHello() {
    const { token, user, info } = this.#options;
    return JSON.stringify({ op: "hello", token: typeof token === "function" ? await token() : token, user, info });
  }

  async #open() {
    const epoch = this.#hangUp();
    this.#opening = true;
    this.#after(2 * TIMEOUT_MS, () => this.#drop());
    try {
      const hello = await this.#buildHello();
      if (epoch !== this.#epoch) return;
      /** @type {WebSocket} */
      const socket = (this.#socket = new (this.#options.WebSocket ?? WebSocket)(this.#url, "roomcast.v1"));
      socket.onerror = () => this.#drop();
      socket.onclose = ({ code, reason }) => this.#drop(code, reason);
      socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
      socket.onopen = () => {
        socket.onerror = () => {}; // a close follows, with the code
        this.call(hello, (reply) => this.#onHello(reply));
      };
    } catch (error) {
      if (epoch !== this.#epoch) return;
      this.#drop();
      this.#report(error);
    }
  }

  /** @param {any} cause */
  #report(cause) {
    this.#events.emit("error", Object.assign(failure("unavailable", `cannot sign in: ${cause}`), { cause }));
  }

  /** @param {Frame} reply */
  #onHello(reply) {
    const renewed = this.state === "connected";
    if (reply.op === "error") {
      this.#refusal = reply;
      if (renewed) this.#renewIn(reply.retry_after_ms ?? backoff(2));
      // No close follows a malformed hello, and no retry would fix it.
      else if (reply.code === "bad_request") this.close(failure(reply.code, reply.message));
      if (renewed && reply.code === "too_large") {
        this.#events.emit("error", failure(reply.code, `the new token is past --max-message: ${reply.message}`));
      }
      return;
    }
    this.hello = reply;
    this.#refusal = {};
    const life = reply.expires - reply.time;
    if (life && typeof this.#options.token === "function") this.#renewIn(Math.max(life * 0.7, life - 120_000));
    if (renewed) return;
    this.#credit = reply.rate;
    this.#connectedAt = this.#creditAt = now();
    this.#watch();
    this.#enter("connected");
  }

  /** @param {number} delay */
  #renewIn(delay) {
    const epoch = this.#epoch;
    const renew = async () => {
      try {
        const hello = await this.#buildHello();
        if (epoch === this.#epoch) this.call(hello, (reply) => this.#onHello(reply));
      } catch (error) {
        if (epoch !== this.#epoch) return;
        this.#renewIn(backoff(2));
        this.#report(error);
      }
    };
    this.#renewal = setTimeout(renew, Math.min(Math.max(delay, 250), 2 ** 31 - 1));
  }

  /** @param {Frame} frame */
  #receive(frame) {
    if (this.state === "connected") this.#watch();
    const onReply = this.#calls.get(frame.id);
    if (onReply) {
      this.rateDelay();
      this.#credit--;
      this.#calls.delete(frame.id);
      onReply(frame);
    } else if (frame.op === "error") this.#refusal = frame;
    else this.#onPush(frame);
  }

  #watch() {
    this.#probing = false;
    this.#after(this.hello.heartbeat_ms + TIMEOUT_MS / 2, () => this.#probe());
  }

  /** Silence alone proves nothing: the tab may have been frozen, with beats unread. */
  #probe() {
    if (this.#probing) return;
    this.#probing = true;
    this.#after(TIMEOUT_MS, () => this.#drop());
    this.call('{"op":"ping"}', () => {});
  }

  #wake = (/** @type {Event} */ { type }) => {
    if (type === "visibilitychange" && document.hidden) return;
    if (this.state === "connected") this.#probe();
    else if (now() >= this.#notBefore && (type === "online" || (type !== "offline" && !this.#opening))) this.#open();
  };

  #drop(code = 0, reason = "") {
    const refusal = this.#refusal;
    const { message = reason || `closed with code ${code}`, retry_after_ms: wait = 0 } = refusal;
    // A fixed token that has expired can never work again.
    if ((code >= 4400 && code < 4500) || (code === 4002 && typeof this.#options.token !== "function")) {
      return this.close(failure(code > 4401 ? "forbidden" : "unauthorized", message, code));
    }
    if (this.state === "connected" && now() - this.#connectedAt >= TIMEOUT_MS) this.#failures = 0;
    this.#hangUp();
    this.#notBefore = now() + wait;
    this.#after(wait + backoff(this.#failures++), () => this.#open());
    this.#enter("reconnecting");
    if (refusal.code) this.#events.emit("error", failure(refusal.code, message, code));
  }

  /** Returns a new epoch, by which late answers know that they are stale. */
  #hangUp() {
    const socket = this.#socket;
    if (socket) {
      socket.onopen = socket.onmessage = socket.onclose = socket.onerror = () => {};
      socket.close(1000);
    }
    clearTimeout(this.#timer);
    clearTimeout(this.#renewal);
    this.#socket = undefined;
    this.#opening = false;
    this.#refusal = {};
    this.#calls.clear();
    return ++this.#epoch;
  }
}

/**
 * @typedef {object} Request
 * @property {string} op
 * @property {string} room
 * @property {() => Frame} fields Read at each attempt.
 * @property {(reply: Frame) => void} resolve
 * @property {(error: API.RoomcastError) => void} reject
 * @property {() => boolean} [stale] Marks the client's own requests, which are retried until then.
 * @property {boolean} [volatile]
 * @property {boolean} [inFlight]
 * @property {API.RoomcastError} [refusal]
 * @property {number} [failures]
 * @property {number} [due]
 * @property {number} [keyExpires]
 * @property {number} [deadline] Set once a publish may have been stored.
 */

/** Holds requests until they are answered, and sends each room's in order. */
class Outbox {
  /** @type {Set<Request>} */ #queue = new Set();
  /** @type {any} */ #timer;
  #scheduled = false;
  #keyPrefix = crypto.getRandomValues(new Uint32Array(3)).join("-");
  #lastKey = 0;
  #rooms;
  #limit;

  /** @param {Link} link @param {Map<string, Subscription>} rooms @param {number} limit */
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
      const copy = JSON.parse(JSON.stringify(fields));
      this.add({ op, room, fields: () => copy, resolve, reject, stale, volatile: fields.volatile });
    });
  }

  /** @type {API.Client["publish"]} */
  publish(room, data, { volatile, key = volatile ? undefined : `${this.#keyPrefix}-${++this.#lastKey}` } = {}) {
    return this.request("publish", room, { data, key, volatile });
  }

  interrupt() {
    const { ended } = this.link;
    const lost = failure("unavailable", "the connection was lost before the answer");
    for (const request of this.#queue) {
      if (ended) this.#fail(request, request.inFlight || request.deadline ? lost : ended);
      else if (request.inFlight && request.op === "publish") {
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
    const held = new Set();
    let soonest = Infinity;
    const joinsFirst = [...this.#queue].sort((a, b) => +(b.op === "join") - +(a.op === "join"));
    for (const request of joinsFirst) {
      const { room, due = 0, deadline = Infinity } = request;
      if (request.inFlight || !this.#queue.has(request)) continue;
      if (request.stale?.()) this.#queue.delete(request);
      else if (now() >= deadline) this.#fail(request, failure("unavailable", "it is too late to retry safely"));
      else if (request.volatile && this.link.state === "reconnecting") {
        this.#fail(request, failure("unavailable", "not connected"));
      } else if (this.link.state === "connected" && !held.has(room)) {
        const wait = Math.max(due - now(), this.link.rateDelay());
        if (wait > 0) soonest = Math.min(soonest, wait);
        // A refused request must first learn whether it was overtaken.
        if (wait > 0 || (request.refusal && joinsFirst.some((r) => r.inFlight && r.room === room))) held.add(room);
        else this.#send(request);
      }
    }
    if (soonest < Infinity) this.#timer = setTimeout(() => this.flush(), Math.ceil(soonest));
  }

  /** @param {Request} request */
  #send(request) {
    const { op, room } = request;
    request.inFlight = true;
    request.refusal = undefined;
    // The rest of the window allows for a retry's time in transit.
    request.keyExpires = now() + 0.8 * this.link.hello.key_window_ms;
    const json = JSON.stringify({ ...request.fields(), op, room, retry: request.deadline ? true : undefined });
    this.link.call(json, (reply) => {
      request.inFlight = false;
      this.schedule();
      if (reply.op === "error") return this.#refused(request, reply);
      this.#failOvertaken(request);
      this.#queue.delete(request);
      request.resolve(reply);
    });
  }

  /** @param {Request} request @param {Frame} reply */
  #refused(request, { code, message, retry_after_ms: wait }) {
    const error = (request.refusal = failure(code, message));
    request.failures = (request.failures ?? 0) + 1;
    request.due = now() + (wait ?? backoff(request.failures - 1));
    if (code === "rate_limited" || (code === "unavailable" && request.stale)) return;
    // A retry in a room without history also gets unavailable, and never succeeds.
    const maySucceed = !request.deadline || this.#rooms.get(request.room)?.cursor;
    if (code === "unavailable" && request.op === "publish" && maySucceed) this.#markUncertain(request, error);
    else this.#fail(request, error);
  }

  /** A publish's outcome is unknown. @param {Request} request @param {API.RoomcastError} error */
  #markUncertain(request, error) {
    const room = this.#rooms.get(request.room);
    request.deadline ??= request.keyExpires;
    if (request.volatile || (room?.joinedOnce && !room.cursor)) this.#fail(request, error);
  }

  /** Fails the refused publishes that could now only arrive out of order. @param {Request} winner */
  #failOvertaken(winner) {
    if (winner.op !== "publish" || winner.volatile) return;
    for (const request of this.#queue) {
      if (request === winner) return;
      if (request.refusal && request.op === "publish" && request.room === winner.room) {
        this.#fail(request, request.refusal);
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

/**
 * One caller of join. Its pushes are held while it catches up.
 * @typedef {API.JoinOptions & { events: Emitter, resolve: Function, reject: Function,
 *   admitted?: boolean, held?: Frame[], cursor?: string }} Member
 */

/** The connection's membership of a room, which all handles share. */
class Subscription {
  /** @type {string | undefined} */ cursor;
  /** @type {Set<Member>} */ #members = new Set();
  /** @type {Map<string, unknown>} */ #users = new Map();
  /** @type {Set<string> | undefined} Users whose pushes are newer than the list being loaded. */ #changed;
  joinedOnce = false;
  /** Until the join reply, pushes belong to an earlier join. */
  #live = false;
  #joining = false;
  #watching = false;
  #room;
  #rooms;
  #outbox;
  #events;

  /** @param {string} room @param {Map<string, Subscription>} rooms @param {Outbox} outbox @param {Emitter} events */
  constructor(room, rooms, outbox, events) {
    this.#room = room;
    this.#rooms = rooms.set(room, this);
    this.#outbox = outbox;
    this.#events = events;
  }

  /** @type {(options: API.JoinOptions, ended?: API.RoomcastError) => API.Room} */
  add(options, ended) {
    const room = this.#room;
    const member = /** @type {Member} */ ({ ...options, events: new Emitter() });
    const ready = new Promise((resolve, reject) => Object.assign(member, { resolve, reject }));
    ready.catch(() => {}); // awaiting it is optional
    this.#members.add(member);
    if (ended) this.#end(ended);
    else if (this.#live) this.#admit(member, { since: this.cursor }, { recovered: true });
    this.#sync();
    return {
      name: room,
      ready,
      users: this.#users,
      get cursor() {
        return member.cursor;
      },
      on: member.events.on,
      publish: (data, options) => this.#outbox.publish(room, data, options),
      history: (query) => this.#outbox.request("history", room, query),
      presence: (query) => this.#outbox.request("presence", room, query),
      leave: () => this.#remove(member),
    };
  }

  /** @param {Frame} reply @param {API.JoinOptions} asked */
  onJoined(reply, asked = {}) {
    const missed = this.joinedOnce && !reply.recovered;
    this.#live = this.joinedOnce = true;
    this.cursor = reply.cursor;
    if (missed) this.#emitAll({ op: "gap", room: this.#room, cursor: this.cursor });
    for (const member of this.#members) if (!member.admitted) this.#admit(member, asked, reply);
  }

  /** @param {Frame} push */
  receive(push) {
    if (!this.#live) return;
    if (push.op === "left") this.#end(failure("forbidden", `out of the room: ${push.reason}`), push);
    else if (push.op === "online" || push.op === "offline") {
      this.#changed?.add(push.user);
      this.#notePresence(push);
    } else {
      this.cursor = push.cursor ?? this.cursor;
      this.#emitAll(push);
    }
  }

  /** @param {API.RoomcastError} [ended] */
  interrupt(ended) {
    this.#live = this.#watching = false;
    this.#changed = undefined;
    if (ended || !this.#members.size) this.#end(ended);
    this.#sync();
  }

  /** Brings the server in line with what the members want, one join at a time. */
  #sync() {
    const wanted = () => [...this.#members].some((member) => member.presence);
    const stale = () => !this.#members.size;
    if (stale() || this.#joining || (this.#live && wanted() === this.#watching)) return;
    this.#joining = true;
    /** @type {API.JoinOptions} */
    let asked;
    this.#outbox.add({
      op: "join",
      room: this.#room,
      stale,
      fields: () => {
        const [first] = this.#members;
        const start = this.joinedOnce ? { since: this.cursor } : { since: first.since, last: first.last };
        return (asked = { ...(this.#live ? {} : start), presence: wanted() });
      },
      resolve: (reply) => {
        this.#joining = false;
        this.#watching = !!asked.presence;
        if (!this.#live) this.onJoined(reply, asked);
        this.#changed = undefined;
        if (this.#watching)
          this.#loadUsers().catch(() => {}); // the room's rule may hide them
        else this.#users.clear();
        this.#sync();
      },
      reject: (error) => {
        this.#joining = false;
        if (this.#outbox.link.ended) return;
        const listeners = [...this.#members].map((member) => member.events);
        if (!this.#live) this.#end(error, this.joinedOnce ? { room: this.#room, reason: error.code } : undefined);
        if (listeners.map((events) => events.emit("error", error)).includes(false)) this.#events.emit("error", error);
      },
    });
  }

  /** @param {Member} member @param {API.JoinOptions} asked What the server is sending anyway. @param {Frame} reply */
  async #admit(member, asked, reply) {
    const { cursor } = this;
    const room = this.#room;
    const recovered = member.since ? !!reply.recovered && member.since === asked.since : undefined;
    const missing = recovered ? 0 : (member.last ?? 0) - (asked.last ?? 0);
    const gap = { op: "gap", room, cursor };
    /** @type {Frame[]} */
    const held = [...this.#users].map(([user, info]) => ({ op: "online", room, user, info }));
    Object.assign(member, { admitted: true, held, cursor });
    // A join by the backend may come without the right to read history.
    const unread = (/** @type {Frame} */ error) => ({ messages: error.code === "forbidden" ? [] : [gap] });
    /** @type {Frame} */
    const page = await (cursor && missing > 0 ? this.#upTo(cursor, missing).catch(unread) : { messages: [] });
    const past = page.messages;
    const cut = page.truncated || (reply.truncated && !recovered && (member.last ?? 0) >= (asked.last ?? 0));
    await member.resolve({ cursor, recovered, ...(cut && { truncated: true }) }); // whoever awaits it may yet add listeners
    member.held = undefined;
    for (const push of [...(recovered === false ? [gap] : []), ...past, ...held]) this.#deliver(member, push);
  }

  /** History's bounds are exclusive, so this needs the cursor's successor. @param {string} cursor @param {number} limit */
  async #upTo(cursor, limit) {
    const read = (/** @type {Frame} */ query) => this.#outbox.request("history", this.#room, query);
    const newest = await read({ limit });
    // Only an answer that comes later can prove that none of those lies past the cursor.
    const [next] = (await read({ after: cursor, limit: 1 })).messages;
    return next ? read({ before: next.cursor, limit }) : newest;
  }

  async #loadUsers() {
    const room = this.#room;
    const changed = (this.#changed = new Set());
    const stale = () => changed !== this.#changed;
    const present = new Map();
    let after;
    do {
      /** @type {API.PresencePage} */
      const page = await this.#outbox.request("presence", room, { after, limit: 1000 }, stale);
      for (const { user, info } of page.users) present.set(user, info);
      after = page.next;
    } while (after);
    if (stale()) return;
    this.#changed = undefined;
    for (const [user, info] of [...this.#users, ...present]) {
      if (!changed.has(user)) this.#notePresence({ op: present.has(user) ? "online" : "offline", room, user, info });
    }
  }

  /** @param {Frame} push */
  #notePresence(push) {
    if (this.#users.has(push.user) === (push.op === "online")) return;
    if (!this.#users.delete(push.user)) this.#users.set(push.user, push.info);
    this.#emitAll(push);
  }

  /** @param {Frame} push */
  #emitAll(push) {
    for (const member of [...this.#members]) if (member.admitted) this.#deliver(member, push);
  }

  /** @param {Member} member @param {Frame} push */
  #deliver(member, push) {
    if (!this.#members.has(member) || (push.op.endsWith("line") && !member.presence)) return;
    if (member.held) return void member.held.push(push);
    member.cursor = push.cursor ?? member.cursor;
    member.events.emit(push.op, push);
  }

  /** @param {Member} member */
  #remove(member) {
    if (!this.#members.delete(member)) return;
    member.reject(failure("unavailable", "left before the join was answered"));
    if (this.#members.size) return this.#sync();
    this.#end();
    const stale = () => this.#rooms.has(this.#room);
    if (this.#outbox.link.state === "connected") this.#outbox.request("leave", this.#room, {}, stale).catch(() => {});
  }

  /** @param {API.RoomcastError} [error] @param {Frame} [left] */
  #end(error, left) {
    const members = [...this.#members];
    if (this.#rooms.get(this.#room) === this) this.#rooms.delete(this.#room);
    this.#members.clear();
    this.#users.clear();
    this.#changed = undefined;
    for (const member of members) {
      member.reject(error);
      if (left) member.events.emit("left", left);
    }
  }
}
