// The user's messages to one room, from when they are sent until the room shows them.

/** @import { Client, Room, RoomcastError } from "../client.js" */
/** @import { Entry, Transcript } from "./transcript.js" */
/**
 * @typedef {object} Delivery
 * @property {"sending" | "checking" | "sent" | "failed"} status
 * @property {number} after The gateway's time of the room's newest message when this one was written.
 * @property {boolean} [inDoubt] It may be in the room although the page has not seen it arrive.
 * @property {string} [problem]
 * @property {string} [storedAt] Its cursor, from the answer.
 * @typedef {Entry & Delivery} Pending
 */
import { sentence } from "../ui/format.js";
import { LARGEST_PAGE } from "./transcript.js";

// Messages get their time from different nodes.
const CLOCK_SKEW_MS = 60_000;

export class Outgoing {
  /** @type {Pending[]} */ messages = [];
  #client;
  #room;
  #transcript;
  #onChange;

  /**
   * @param {Client} client @param {() => Room} room The room's present handle.
   * @param {Transcript} transcript @param {() => void} onChange
   */
  constructor(client, room, transcript, onChange) {
    this.#transcript = transcript;
    this.#client = client;
    this.#room = room;
    this.#onChange = onChange;
  }

  get unconfirmed() {
    return this.messages.filter((message) => message.status !== "sent");
  }

  /** @param {string} text */
  send(text) {
    const after = this.#transcript.newestStored?.ts ?? 0;
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    /** @type {Pending} */
    const message = { user: this.#client.user, data: { text, id }, ts: Date.now(), after, status: "sending" };
    this.messages.push(message);
    this.#publish(message);
  }

  /** Takes over what was unconfirmed when the page was reloaded or the session ended. @param {Pending[]} messages */
  restore(messages) {
    this.messages.push(...messages);
    for (const message of messages) if (message.status !== "failed" || message.inDoubt) this.#resolveDoubt(message);
  }

  /** The gateway forgets a key after minutes, so only history can keep a later retry from doubling. @param {Pending} message */
  async retry(message) {
    const outcome = message.inDoubt ? await this.#findInHistory(message) : "absent";
    if (outcome === "found") this.discard(message);
    else if (outcome === "failed")
      this.#fail(message, "May not have been sent. The room’s history cannot be read now.");
    else if (this.messages.includes(message)) this.#publish(message);
  }

  /** @param {Pending} message */
  discard(message) {
    this.messages = this.messages.filter((other) => other !== message);
    this.#onChange();
  }

  /** Drops the message that this one from the room is a copy of. @param {Partial<Entry>} entry */
  arrived(entry) {
    this.messages = this.messages.filter((message) => !isCopy(entry, message));
  }

  /** After a gap, no message is sure to come back. Drops and returns those that are known to be sent. */
  noteGap() {
    const sent = this.messages.filter((message) => message.status === "sent");
    this.messages = this.unconfirmed;
    for (const message of this.messages) message.inDoubt ||= message.status === "sending";
    return sent;
  }

  /** @param {Pending} message */
  async #publish(message) {
    message.status = "sending";
    this.#onChange();
    try {
      const { cursor } = await this.#room().publish(message.data, { key: message.data.id });
      Object.assign(message, { status: "sent", storedAt: cursor });
      // The answer may be about an earlier attempt, whose push will not come again.
      if (cursor && (message.inDoubt || this.#transcript.get(cursor))) this.discard(message);
      else this.#onChange();
    } catch (cause) {
      const error = /** @type {RoomcastError} */ (cause);
      if (error.code === "unavailable") this.#resolveDoubt(message);
      else this.#fail(message, `Not sent. ${sentence(error.message)}`);
    }
  }

  /** @param {Pending} message */
  async #resolveDoubt(message) {
    message.inDoubt = true;
    const outcome = await this.#findInHistory(message);
    if (outcome === "found") this.discard(message);
    else this.#fail(message, outcome === "absent" ? "Not sent." : "May not have been sent.");
  }

  /**
   * This waits for as long as the client is offline.
   * @param {Pending} message @returns {Promise<"found" | "absent" | "unknowable" | "failed">}
   */
  async #findInHistory(message) {
    message.status = "checking";
    this.#onChange();
    const room = this.#room();
    try {
      for (let before; this.messages.includes(message);) {
        const { messages, more, truncated } = await room.history({ before, limit: LARGEST_PAGE });
        if (messages.some((entry) => isCopy(entry, message))) break;
        if (messages[0]?.ts < message.after - CLOCK_SKEW_MS) return "absent";
        if (!more) return room.cursor && !truncated ? "absent" : "unknowable";
        before = messages[0].cursor;
      }
      return "found";
    } catch (error) {
      return /** @type {RoomcastError} */ (error).code === "forbidden" ? "unknowable" : "failed";
    }
  }

  /** @param {Pending} message @param {string} problem */
  #fail(message, problem) {
    Object.assign(message, { status: "failed", problem });
    this.#onChange();
  }
}

/** A publish hook may replace the data, and then only the cursor tells. @param {Partial<Entry>} entry @param {Pending} message */
const isCopy = ({ user, data, cursor }, message) =>
  user === message.user && (data?.id === message.data.id || (cursor !== undefined && cursor === message.storedAt));
