// One room as the chat app sees it. This is the only file that uses a room's handle, and it does not touch the DOM.

/** @import { Client, Message, Room } from "../client.js" */
/**
 * @typedef {Partial<Message> & { ts: number, note?: string }} Entry A message, or a note in its place.
 * @typedef {Entry & { status: "sending" | "sent" | "failed", problem?: string }} Outgoing
 */

const PAGE = 50;
const KEPT = 2000;
const KEPT_WHILE_READING_BACK = 20_000;
const TYPING_REPEAT_MS = 3000;
const TYPING_SHOWN_MS = 5000;

/** @type {Record<string, string>} */
const LEFT_REASONS = {
  banned: "you are banned from this room",
  removed: "you were removed from this room",
  forbidden: "you may no longer read this room",
};

/** The backend may put a user into a room whose history they may not read. @param {{ code: string }} error */
const withoutHistory = ({ code }) => (code === "forbidden" ? { messages: [], more: false } : undefined);

export class Conversation {
  /** @type {Entry[]} Oldest first. */ entries = [];
  /** @type {Outgoing[]} Own messages that have yet to come back from the room. */ outgoing = [];
  /** @type {Map<string, number>} Who is typing, with the timer that ends it. */ typing = new Map();
  /** @type {"unknown" | "more" | "failed" | "complete"} What lies before the first entry. */ past = "unknown";
  /** Why the user is not in the room. */ problem = "";
  /** Set while the reader is away from the newest entries, so that the older ones stay. */ readingBack = false;
  unread = 0;
  draft = "";
  /** @type {Room} */ #room;
  #client;
  #onChange;
  #readOnArrival;
  #loading = false;
  #typedAt = 0;

  /**
   * @param {Client} client @param {string} name
   * @param {number} readUpTo The `ts` of the newest message that the user has seen.
   * @param {(conversation: Conversation, arrived?: Message) => void} onChange
   */
  constructor(client, name, readUpTo, onChange) {
    this.name = name;
    this.readUpTo = this.#readOnArrival = readUpTo;
    this.#client = client;
    this.#onChange = onChange;
    this.#room = this.#join();
  }

  get users() {
    return this.#room.users;
  }

  /** A token's `info` may give a name to show in place of the id. @param {string | undefined} user */
  nameOf(user) {
    const name = user && this.users.get(user)?.name;
    return typeof name === "string" && name.trim() ? name : (user ?? "Server");
  }

  /** @param {Entry} entry */
  isOwn(entry) {
    return "status" in entry || (entry.user !== undefined && entry.user === this.#client.user);
  }

  markRead() {
    this.unread = 0;
    this.readUpTo = this.entries.findLast((entry) => !entry.note)?.ts ?? this.readUpTo;
  }

  /** @param {string} text */
  send(text) {
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    /** @type {Outgoing} */
    const message = { user: this.#client.user, data: { text, id }, ts: Date.now(), status: "sending" };
    this.outgoing.push(message);
    this.#typedAt = 0;
    this.deliver(message);
  }

  /** The key makes this safe to repeat after a failure whose outcome is unknown. @param {Outgoing} message */
  async deliver(message) {
    message.status = "sending";
    this.#onChange(this);
    try {
      await this.#room.publish(message.data, { key: message.data.id });
      message.status = "sent";
    } catch (error) {
      message.status = "failed";
      message.problem = /** @type {Error} */ (error).message;
    }
    this.#onChange(this);
  }

  /** @param {Outgoing} message */
  discard(message) {
    this.outgoing = this.outgoing.filter((other) => other !== message);
    this.#onChange(this);
  }

  noteTyping() {
    if (Date.now() - this.#typedAt < TYPING_REPEAT_MS) return;
    this.#typedAt = Date.now();
    this.#room.publish({ typing: true }, { volatile: true }).catch(() => {}); // a lost typing signal does no harm
  }

  async loadOlder() {
    const room = this.#room;
    const before = this.entries.find((entry) => entry.cursor)?.cursor;
    if (this.#loading || !before) return;
    this.#loading = true;
    const page = await room.history({ before, limit: PAGE }).catch(withoutHistory);
    this.#loading = false;
    if (room === this.#room && before === this.entries.find((entry) => entry.cursor)?.cursor) {
      this.entries.unshift(...(page?.messages ?? []));
      this.past = !page ? "failed" : page.more ? "more" : "complete";
    }
    this.#onChange(this);
  }

  /** Starts over from the newest messages. */
  rejoin() {
    this.leave();
    this.entries = [];
    this.outgoing = this.outgoing.filter((message) => message.status !== "sent");
    this.past = "unknown";
    this.problem = "";
    this.unread = 0;
    this.#readOnArrival = this.readUpTo;
    this.#room = this.#join();
    this.#onChange(this);
  }

  leave() {
    this.#room.leave();
  }

  #join() {
    const room = this.#client.join(this.name, { last: PAGE, presence: true });
    room.on("message", (message) => this.#receive(message));
    room.on("online", () => this.#onChange(this));
    room.on("offline", ({ user }) => this.#stopTyping(user));
    room.on("left", ({ reason }) => this.#exclude(LEFT_REASONS[reason] ?? `you are out of this room (${reason})`));
    room.ready.catch((error) => room === this.#room && this.#exclude(error.message));
    room.on("gap", () => {
      if (room.cursor) this.rejoin();
      this.#append({ ts: Date.now(), note: "Some messages may have been missed" });
      this.#onChange(this);
    });
    this.#learnWhetherEmpty(room);
    return room;
  }

  /** A replay has no end mark, so an empty one looks like a slow one. @param {Room} room */
  async #learnWhetherEmpty(room) {
    const page = await room.ready.then(() => room.history({ limit: 1 })).catch(withoutHistory);
    if (room !== this.#room || this.past !== "unknown") return;
    this.past = !page ? "failed" : page.more ? "more" : "complete";
    this.#onChange(this);
  }

  /** @param {string} problem */
  #exclude(problem) {
    this.problem = problem;
    this.#onChange(this);
  }

  /** @param {Message} message */
  #receive(message) {
    const { user, data, cursor, ts } = message;
    const own = this.isOwn(message);
    if (user && !cursor && data?.typing === true) return own || this.#startTyping(user);
    if (own) this.outgoing = this.outgoing.filter((sent) => sent.data.id !== data?.id);
    else if (ts > this.#readOnArrival) this.unread++;
    if (user && this.typing.has(user)) this.#stopTyping(user);
    this.#append(message);
    this.#onChange(this, message);
  }

  /** @param {Entry} entry */
  #append(entry) {
    const limit = this.readingBack ? KEPT_WHILE_READING_BACK : KEPT;
    if (this.entries.push(entry) <= limit) return;
    this.entries.splice(0, this.entries.length - limit + PAGE);
    if (this.#room.cursor) this.past = "more";
  }

  /** @param {string} user */
  #startTyping(user) {
    clearTimeout(this.typing.get(user));
    this.typing.set(
      user,
      setTimeout(() => this.#stopTyping(user), TYPING_SHOWN_MS),
    );
    this.#onChange(this);
  }

  /** @param {string} user */
  #stopTyping(user) {
    clearTimeout(this.typing.get(user));
    this.typing.delete(user);
    this.#onChange(this);
  }
}
