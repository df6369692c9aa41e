// One room as the chat app sees it. This file joins the room and hands its events to the parts that
// it imports. None of them touches the DOM.

/** @import { Client, Message, Room } from "../client.js" */
/** @import { Pending } from "./outgoing.js" */
/** @import { Entry } from "./transcript.js" */
/**
 * @typedef {{ target: string, id?: string, text: string }} Edit The new text of a message, while it is being written.
 * @typedef {{ name: string, readUpTo?: string, draft?: string, edit?: Edit, unconfirmed?: Pending[] }} SavedRoom
 */
import { textOf } from "../ui/payload.js";
import { Outgoing } from "./outgoing.js";
import { Receipts } from "./receipts.js";
import { Transcript } from "./transcript.js";
import { isTypingSignal, Typing } from "./typing.js";
import { Unread } from "./unread.js";

/** @type {Record<string, string>} */
const LEFT_REASONS = {
  banned: "you are banned from this room",
  removed: "you were removed from this room",
  forbidden: "you may no longer read this room",
};

export class Conversation {
  transcript = new Transcript();
  /** Why the user is not in the room. */ problem = "";
  /** Whether the user may edit and delete their messages here. */ mayChange = false;
  /** @type {Room} */ #room;
  /** @type {Receipts} */ #receipts;
  #askedAboutChanges = false;
  #client;
  #changed;

  /**
   * @param {Client} client It must know its user. @param {SavedRoom} saved
   * @param {(conversation: Conversation, arrived?: Message) => void} onChange
   */
  constructor(client, { name, readUpTo, draft = "", edit, unconfirmed = [] }, onChange) {
    this.name = name;
    this.draft = draft;
    this.edit = edit;
    this.me = client.user ?? "";
    this.#client = client;
    this.#changed = (/** @type {Message | undefined} */ arrived = undefined) => onChange(this, arrived);
    this.typing = new Typing(this.#changed);
    this.unread = new Unread(client, readUpTo, this.#changed);
    this.outgoing = new Outgoing(client, () => this.#room, this.transcript, this.#changed);
    [this.#room, this.#receipts] = this.#join();
    this.outgoing.restore(unconfirmed);
  }

  /** @returns {SavedRoom} */
  get saved() {
    const { name, draft, edit } = this;
    return { name, readUpTo: this.unread.readUpTo, draft, edit, unconfirmed: this.outgoing.unconfirmed };
  }

  get hasDraft() {
    return Boolean(this.draft.trim() || this.edit);
  }

  /** Whether `users` is up to date. */
  get live() {
    return this.#client.state === "connected" && !this.problem;
  }

  get users() {
    return this.#room.users;
  }

  /** @param {string} user */
  statusOf(user) {
    return this.#room.statuses.get(user);
  }

  /** A token's `info` may give a name to show in place of the id. @param {string | undefined} user */
  nameOf(user) {
    const name = user && this.users.get(user)?.name;
    return typeof name === "string" && name.trim() ? name : (user ?? "Server");
  }

  /** @param {Entry[]} shown */
  readers(shown) {
    return this.#receipts.readers(this.transcript, shown);
  }

  markRead() {
    if (this.problem || this.transcript.past === "unknown") return;
    this.unread.markRead(this.#room.cursor);
    this.#receipts.markRead(this.transcript.newestStored);
  }

  /** @param {string} text */
  send(text) {
    this.typing.noteSent();
    this.outgoing.send(text);
  }

  noteTyping() {
    this.typing.signal(this.#room);
  }

  /** @param {Entry} entry */
  canDelete({ user, cursor }) {
    return this.mayChange && !this.problem && user === this.me && cursor !== undefined;
  }

  /** @param {Entry} entry */
  canEdit(entry) {
    return this.canDelete(entry) && textOf(entry.data) !== undefined;
  }

  /** @param {Edit} edit */
  async saveEdit({ target, id, text }) {
    if (text !== textOf(this.transcript.get(target)?.data)) await this.#room.edit(target, { text, id });
  }

  /** @param {Entry} entry */
  async delete({ cursor = "" }) {
    await this.#room.delete(cursor);
  }

  /** @param {number} [limit] */
  async loadOlder(limit) {
    if (!(await this.transcript.loadOlder(this.#room, limit))) return;
    for (const entry of this.transcript.entries) if (entry.user === this.me) this.#sawOwn(entry);
    this.#changed();
  }

  /** Starts over after a refusal. */
  rejoin() {
    this.transcript.clear();
    this.outgoing.noteGap();
    this.#replaceHandle();
  }

  leave() {
    this.#room.leave();
  }

  /** Conversations that are made together share one request. History is loaded when a room is shown. */
  #join() {
    const room = this.#client.join(this.name, { unread: this.unread.readUpTo, presence: true, state: true });
    this.unread.take(room);
    room.ready.catch((error) => room === this.#room && this.#exclude(error.message));
    room.on("left", ({ reason }) => this.#exclude(LEFT_REASONS[reason] ?? `you are out of this room (${reason})`));
    room.on("message", (message) => this.#receive(message));
    room.on("edited", ({ target, data, ts }) => {
      this.transcript.edit(target, data, ts);
      this.#changed();
    });
    room.on("deleted", ({ target }) => {
      this.transcript.delete(target);
      this.outgoing.arrived({ user: this.me, cursor: target }); // a replay leaves out a deleted message
      this.unread.recount(this.name);
      this.#changed();
    });
    room.on("purged", ({ cursor }) => {
      this.transcript.purge();
      this.unread.markRead(cursor);
      this.#changed();
    });
    room.on("gap", ({ cursor }) => this.#recover(cursor !== undefined));
    room.on("online", () => this.#changed());
    room.on("status", () => this.#changed());
    room.on("offline", ({ user }) => this.typing.stop(user));
    return /** @type {const} */ ([room, new Receipts(room, this.me, () => this.#changed())]);
  }

  /** The old handle leaves last, so that the connection stays in a room that only the backend can add it to. */
  #replaceHandle() {
    const old = this.#room;
    this.problem = "";
    this.#askedAboutChanges = false;
    [this.#room, this.#receipts] = this.#join();
    old.leave();
    this.#changed();
  }

  /** @param {boolean} stored Whether the room has history. */
  #recover(stored) {
    const sent = this.outgoing.noteGap();
    if (!stored) for (const message of sent) this.transcript.append(message);
    this.transcript.noteGap(stored);
    if (stored)
      this.#replaceHandle(); // for a new count of what is unread
    else this.#changed();
  }

  /** @param {string} problem */
  #exclude(problem) {
    this.problem = problem;
    this.#changed();
  }

  /** @param {Message} message */
  #receive(message) {
    const own = message.user === this.me;
    if (isTypingSignal(message)) return own || this.typing.start(message.user);
    if (own) this.#sawOwn(message);
    else this.unread.count++;
    // The gateway's count would include the user's own message.
    if (!this.unread.count) this.unread.markRead(message.cursor);
    this.typing.stop(message.user);
    this.transcript.append(message);
    this.#changed(message);
  }

  /** @param {Entry} entry */
  #sawOwn(entry) {
    this.outgoing.arrived(entry);
    if (entry.cursor && !this.#askedAboutChanges) this.#askAboutChanges();
  }

  /** The gateway does not tell a room's rule, but it checks the right to delete before it looks for the message. */
  async #askAboutChanges() {
    this.#askedAboutChanges = true;
    // The client takes not_found for success if it had to retry.
    const { code = "not_found" } = await this.#room.delete("no message").catch((error) => error);
    this.mayChange = code === "not_found";
    this.#askedAboutChanges = code !== "unavailable";
    this.#changed();
  }
}
