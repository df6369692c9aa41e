// A model of the gateway, behind a fake WebSocket and a fake fetch.

import { fakeFetch, fakeWebSocket, HEARTBEAT } from "./fake-network.js";

export const KEY_WINDOW = 120_000;

export class FakeGateway {
  /** Every connection that has got past the proxy, of either transport, oldest first. */
  sockets = [];
  /** Every request that has arrived, with its time as `at`. */
  requests = [];
  /** How many rooms each join had. Each of them is in `requests` as a join of its own. */
  joinSizes = [];
  firstRelease = false;
  maxMessage = 1024;
  /** The status of each of `others`. */
  statuses = new Map();
  /** Whether connections are accepted. */
  up = true;
  /** May stand in the way of a "websocket", an "sse" stream or a "post", as fake-network.js describes. */
  proxy = () => undefined;
  rate = 0;
  tokenLife = 0;
  /** How far its clock is ahead of the client's. */
  skew = 0;
  /** Users on other connections, in every room. */
  others = new Set();
  /** May answer a request in the model's place, with the fields of an error. */
  refuse = () => undefined;
  #logs = new Map();
  #keys = new Map();
  #slots = new Map();
  #expired = new Map();
  WebSocket = fakeWebSocket(this);
  fetch = fakeFetch(this);

  get socket() {
    return this.sockets.at(-1);
  }

  received(op) {
    return this.requests.filter((request) => request.op === op);
  }

  /** Rooms whose names start with "live:" keep no history. */
  log(room) {
    if (room.startsWith("live:")) return undefined;
    if (!this.#logs.has(room)) this.#logs.set(room, []);
    return this.#logs.get(room);
  }

  stored(room) {
    return this.#messages(room).map((message) => message.data);
  }

  /** The messages as they are now. */
  #messages(room) {
    return this.log(room).filter(({ op, gone }) => op === "message" && !gone);
  }

  expire(room) {
    this.#expired.set(room, this.log(room).length);
  }

  publish(room, data, { volatile, ...fields } = {}) {
    const log = volatile ? undefined : this.log(room);
    const message = { op: "message", room, data, ts: Date.now(), cursor: log && `c${log.length + 1}`, ...fields };
    log?.push(message);
    for (const socket of this.sockets) if (socket.rooms.has(room)) socket.push(message);
    return message.cursor;
  }

  /** Edits a message, or without data deletes it. */
  change(room, target, data) {
    const message = this.#messages(room).find(({ cursor }) => cursor === target);
    if (!message) return { op: "error", code: "not_found", message: "no such message" };
    Object.assign(message, data === undefined ? { gone: true } : { data, edited: Date.now() });
    return { cursor: this.publish(room, data, { op: message.gone ? "deleted" : "edited", target }) };
  }

  slots(room) {
    if (!this.#slots.has(room)) this.#slots.set(room, new Map());
    return this.#slots.get(room);
  }

  setSlot(room, slot, data) {
    const push = { op: "state", room, slot, data, ts: Date.now() };
    this.slots(room)[data === null ? "delete" : "set"](slot, push);
    for (const socket of this.sockets) if (socket.rooms.get(room)?.state) socket.push(push);
  }

  setPresent(room, user, present) {
    this.others[present ? "add" : "delete"](user);
    for (const socket of this.sockets) {
      if (socket.rooms.get(room)?.presence) socket.push({ op: present ? "online" : "offline", room, user });
    }
  }

  handle(socket, request) {
    const { op, id, rooms } = request;
    if (op === "join") this.joinSizes.push(rooms?.length ?? 1);
    const pushes = [];
    const results = (rooms ?? [request]).map((item) => {
      this.requests.push({ ...item, op, at: Date.now() });
      const refusal = this.refuse({ ...item, op });
      return refusal ? { op: "error", message: "refused", ...refusal } : this.#operations[op](item, socket, pushes);
    });
    const reply = rooms ? { results: results.map((result) => ({ ...result, op: undefined })) } : results[0];
    for (const frame of [{ op: "ok", id, ...reply }, ...pushes]) socket.push(frame);
    if (reply?.close) socket.end(reply.close);
  }

  #operations = {
    ping: () => ({}),
    status: () => ({}),
    confirm: ({ room }, { rooms }) => (rooms.has(room) ? {} : { op: "error", code: "forbidden" }),
    edit: ({ room, target, data }) => this.change(room, target, data),
    delete: ({ room, target }) => this.change(room, target),
    hello: ({ user = "ada" }, socket) => {
      const time = Date.now() + this.skew;
      socket.user = user;
      socket.expireIn(this.tokenLife);
      const limits = {
        heartbeat_ms: HEARTBEAT,
        key_window_ms: KEY_WINDOW,
        max_message: this.maxMessage,
        rate: this.rate,
      };
      return {
        user,
        time,
        binary: !this.firstRelease || undefined,
        expires: this.tokenLife ? time + this.tokenLife : undefined,
        ...limits,
      };
    },
    join: ({ room, since, last = 0, presence, state, unread }, socket, pushes) => {
      const log = this.log(room);
      const oldest = this.#expired.get(room) ?? 0;
      const recovered = since && Boolean(log) && position(since) >= oldest;
      const start = recovered ? position(since) : Math.max(oldest, log?.length - last);
      socket.rooms.set(room, { presence, state });
      const truncated = (!recovered && oldest > 0 && log.length - oldest < last) || undefined;
      pushes.push(...(log?.slice(start).filter(({ gone }) => !gone) ?? []));
      if (state) pushes.push(...this.slots(room).values(), { op: "synced", room });
      unread &&= this.#messages(room).filter(({ cursor }) => position(cursor) > position(unread)).length;
      return { cursor: log && `c${start}`, recovered, truncated, unread };
    },
    leave: ({ room }, socket) => void socket.rooms.delete(room),
    publish: ({ room, data, key, volatile, retry, slot }, { user }) => {
      if (slot) return this.setSlot(room, slot, data);
      if (retry && !this.log(room)) return { op: "error", code: "unavailable", message: "it would not be stored" };
      const first = this.#keys.get(`${room} ${key}`);
      if (first && Date.now() < first.at + KEY_WINDOW) return { cursor: first.cursor };
      const cursor = this.publish(room, data, { user, volatile });
      if (key && cursor) this.#keys.set(`${room} ${key}`, { cursor, at: Date.now() });
      return { cursor };
    },
    history: ({ room, before, after, limit = 100 }) => {
      const oldest = this.#expired.get(room) ?? 0;
      const range = this.log(room)
        .slice(after ? position(after) : oldest, before ? position(before) - 1 : Infinity)
        .filter(({ op, gone }) => op === "message" && !gone);
      const truncated = (!after && oldest > 0 && range.length < limit) || undefined;
      return { messages: after ? range.slice(0, limit) : range.slice(-limit), more: range.length > limit, truncated };
    },
    // Pages of two, so that every list takes several.
    presence: ({ after = "" }) => {
      const rest = [...this.others].sort().filter((user) => user > after);
      const users = rest.slice(0, 2).map((user) => ({ user, status: this.statuses.get(user) }));
      return { count: this.others.size, users, next: rest.length > 2 ? rest[1] : undefined };
    },
  };
}

const position = (cursor) => Number(cursor.slice(1));
