import { copyFields } from "./frames.js";

/** @import { Outbox } from "./outbox.js" */

/** Keeps the user's status, which the gateway forgets with each connection. */
export class Status {
  /** @type {unknown} */ #wanted = null;
  /** @type {unknown} */ #accepted = null;
  /** @type {Promise<void> | undefined} A request that is not sent yet, and so will carry the newest value. */ #unsent;
  #outbox;

  /** @param {Outbox} outbox */
  constructor(outbox) {
    this.#outbox = outbox;
  }

  /** @param {unknown} status */
  set(status) {
    this.#wanted = copyFields({ status }).status ?? null;
    return this.#send();
  }

  restore() {
    if (this.#wanted !== null) this.#send();
  }

  #send() {
    if (this.#unsent) return this.#unsent;
    /** @type {unknown} */
    let sent;
    const release = () => this.#unsent === answer && (this.#unsent = undefined);
    /** @type {Promise<void>} */
    const answer = new Promise((resolve, reject) => {
      if (this.#outbox.link.ended) throw this.#outbox.link.ended;
      this.#outbox.add({
        op: "status",
        needsUpgrade: true,
        stale: () => false,
        fields: () => {
          release();
          return { status: (sent = this.#wanted) };
        },
        resolve: () => {
          this.#accepted = sent;
          resolve();
        },
        reject: (error) => {
          release();
          if (error.code !== "unavailable" && this.#wanted === sent) this.#wanted = this.#accepted;
          reject(error);
        },
      });
    });
    answer.catch(() => {}); // awaiting it is optional
    return (this.#unsent = answer);
  }
}
