// Who is typing in one room. The signal is a volatile message, repeated while the user types.

/** @import { Message, Room } from "../client.js" */

const REPEAT_MS = 3000;
const SHOWN_MS = 5000;

/** @param {Message} message */
export const isTypingSignal = ({ user, cursor, data }) => Boolean(user) && !cursor && data?.typing === true;

export class Typing {
  /** @type {Map<string | undefined, number>} Who is typing, with the timer that ends it. */ users = new Map();
  #signalledAt = 0;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @param {Room} room */
  signal(room) {
    if (Date.now() - this.#signalledAt < REPEAT_MS) return;
    this.#signalledAt = Date.now();
    room.publish({ typing: true }, { volatile: true }).catch(() => {}); // a lost signal does no harm
  }

  /** Lets the next signal go at once, because a message ends the last one for everybody. */
  noteSent() {
    this.#signalledAt = 0;
  }

  /** @param {string | undefined} user */
  start(user) {
    clearTimeout(this.users.get(user));
    const timer = setTimeout(() => this.stop(user), SHOWN_MS);
    this.users.set(user, timer);
    this.#onChange();
  }

  /** @param {string | undefined} user */
  stop(user) {
    clearTimeout(this.users.get(user));
    this.users.delete(user);
    this.#onChange();
  }
}
