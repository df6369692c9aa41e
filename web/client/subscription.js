import { isAfter } from "./cursors.js";
import { failure } from "./errors.js";
import { Member, NEEDED_OPTION } from "./member.js";
import { Roster } from "./roster.js";
import { Slots } from "./slots.js";

/** @import * as API from "../client.js" */
/** @import { Emitter } from "./emitter.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Outbox } from "./outbox.js" */

/** The connection's membership of a room, which all handles share. */
export class Subscription {
  /** @type {string | undefined} Where the gateway's stream has got to, and a reconnect resumes. */ cursor;
  joinedOnce = false;
  /** @type {Set<Member>} */ #members = new Set();
  /** @type {API.JoinOptions} The last join that was answered on this connection. */ #granted = {};
  /** Until the join reply, pushes belong to an earlier join. */
  #live = false;
  #joining = false;
  #roster;
  #slots;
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
    this.#roster = new Roster(room, this.#emitAll);
    this.#slots = new Slots(room, this.#emitAll);
  }

  /** @type {(options: API.JoinOptions, ended?: API.RoomcastError) => API.Room} */
  add(options, ended) {
    const room = this.#room;
    const outbox = this.#outbox;
    const member = new Member(room, options, outbox);
    this.#members.add(member);
    if (ended) this.#end(ended);
    else if (this.#live) this.#admitHere();
    this.#sync();
    return {
      name: room,
      ready: member.ready,
      users: this.#roster.users,
      statuses: this.#roster.statuses,
      state: this.#slots.values,
      get cursor() {
        return member.cursor;
      },
      on: member.events.on,
      publish: (data, options) => outbox.publish(room, data, options),
      edit: (target, data) => outbox.request("edit", room, { target, data }),
      delete: (target) => outbox.request("delete", room, { target }),
      history: (query) => outbox.request("history", room, query),
      presence: (query) => outbox.request("presence", room, query),
      leave: () => this.#remove(member),
    };
  }

  /** The stream of pushes starts, or starts again. @param {Frame} reply @param {API.JoinOptions} asked */
  onJoined(reply, asked = {}) {
    const missed = this.joinedOnce && !reply.recovered;
    this.#live = this.joinedOnce = true;
    this.cursor = reply.cursor;
    if (missed) this.#emitAll({ op: "gap", room: this.#room, cursor: this.cursor });
    this.#admit(asked, reply);
    this.#admitHere();
  }

  /** @param {Frame} push */
  receive(push) {
    if (!this.#live) return;
    if (push.op === "left") this.#end(failure("forbidden", `out of the room: ${push.reason}`), push);
    else if (NEEDED_OPTION[push.op] === "presence") this.#roster.receive(push);
    else if (NEEDED_OPTION[push.op] === "state") this.#slots.receive(push);
    else {
      this.cursor = push.cursor ?? this.cursor;
      this.#emitAll(push);
    }
  }

  /** @param {API.RoomcastError} [ended] */
  interrupt(ended) {
    this.#live = false;
    this.#granted = {};
    this.#roster.stopLoading();
    if (ended || !this.#members.size) this.#end(ended);
    this.#sync();
  }

  #waiting() {
    return [...this.#members].filter((member) => !member.admitted);
  }

  /** The join that the members need next. @returns {API.JoinOptions} */
  #nextJoin() {
    const wanted = (/** @type {"presence" | "state"} */ option) =>
      [...this.#members].some((member) => member.options[option]) || undefined;
    const { since, last, unread } = this.#waiting()[0]?.options ?? {};
    const start = !this.joinedOnce ? { since, last } : { since: this.#live ? this.cursor && since : this.cursor };
    return { ...start, unread, presence: wanted("presence"), state: wanted("state") };
  }

  /** Brings the gateway in line with what the members want, one join at a time. */
  #sync() {
    const stale = () => !this.#members.size;
    if (stale() || this.#joining) return;
    let asked = this.#nextJoin();
    const { presence, state } = this.#granted;
    if (this.#live && !this.#waiting().length && asked.presence === presence && asked.state === state) return;
    this.#joining = true;
    this.#outbox.add({
      op: "join",
      room: this.#room,
      stale,
      fields: () => (asked = this.#nextJoin()),
      resolve: (reply) => stale() || this.#onAnswered(asked, reply),
      reject: (error) => stale() || this.#onRefused(error),
    });
  }

  /** @param {API.JoinOptions} asked @param {Frame} reply */
  #onAnswered(asked, reply) {
    this.#granted = asked;
    if (asked.state) this.#slots.restart();
    else this.#slots.clear();
    if (!this.#live) this.onJoined(reply, asked);
    else if (asked.since) this.#onMoved(asked, reply);
    else this.#admit(asked, { ...reply, cursor: this.cursor });
    this.#joining = false;
    if (!asked.presence) this.#roster.clear();
    else if (this.#members.size) this.#roster.load(this.#outbox).catch(() => {}); // the room's rule may hide them
    this.#sync();
  }

  /** A later member's `since` has moved the stream. @param {API.JoinOptions} asked @param {Frame} reply */
  #onMoved(asked, reply) {
    const here = this.cursor ?? "";
    if (reply.recovered && !isAfter(reply.cursor, here)) {
      for (const member of this.#members) if (member.admitted) member.ahead ??= here;
      this.cursor = reply.cursor;
      this.#admit(asked, reply);
    } else {
      // It may have skipped what the others lack, so the next join moves it back.
      this.#live = false;
      for (const member of this.#admit(asked, reply)) member.ahead = reply.cursor;
    }
  }

  /** @param {API.RoomcastError} error */
  #onRefused(error) {
    this.#joining = false;
    if (this.#outbox.link.ended) return;
    const listeners = [...this.#members].map((member) => member.events);
    // A room that the backend has added goes on, without what the join asked for.
    if (this.#live) for (const member of this.#waiting()) member.admit({}, { cursor: this.cursor }, this.#snapshot());
    else this.#end(error, this.joinedOnce ? { room: this.#room, reason: error.code } : undefined);
    if (listeners.map((events) => events.emit("error", error).length).includes(0)) this.#events.emit("error", error);
  }

  /** Admits and returns the members that a reply answers in full. @param {API.JoinOptions} asked @param {Frame} reply */
  #admit(asked, reply) {
    const answered = this.#waiting().filter(
      ({ options: { since, unread } }) =>
        !reply.cursor || ((!since || since === asked.since) && (typeof unread !== "string" || unread === asked.unread)),
    );
    for (const member of answered) member.admit(asked, reply, this.#snapshot());
    return answered;
  }

  /** Admits the members that need no join of their own. */
  #admitHere() {
    this.#admit({ since: this.cursor }, { cursor: this.cursor, recovered: true });
  }

  #snapshot() {
    return [...this.#roster.snapshot(), ...this.#slots.snapshot()];
  }

  #emitAll = (/** @type {Frame} */ push) => {
    for (const member of [...this.#members]) member.deliver(push);
  };

  /** @param {Member} member */
  #remove(member) {
    if (!this.#members.delete(member)) return;
    member.end(failure("unavailable", "left before the join was answered"));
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
    this.#roster.clear();
    this.#slots.clear();
    for (const member of members) {
      member.end(error);
      if (left) member.events.emit("left", left);
    }
  }
}
