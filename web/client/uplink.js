import { concat, utf8 } from "./frames.js";
import { backoff } from "./time.js";

const MAX_BATCH_BYTES = 64 * 1024;
const BATCH_TIMEOUT_MS = 10_000;
const ACCEPTED = 204;
const BUSY = 429;
/** The statuses that no repeat would change. */
const FINAL = [400, 403, 409, 410, 413];

/**
 * Posts a stream's frames in numbered batches, one at a time. Any node takes a batch
 * to the stream, which ignores a repeat, so one that fails is simply sent again.
 */
export class Uplink {
  /** @type {Uint8Array[]} */ #frames = [];
  /** @type {any} */ #deadline;
  /** @type {any} */ #retry;
  /** @type {AbortController | undefined} */ #current;
  #number = 0;
  #posting = false;
  #pinged = false;
  #closing = false;
  #stopped = false;
  #key;
  #request;
  #onEnd;

  /** @param {string} key @param {(init: RequestInit) => Promise<Response>} request @param {(reason?: string) => void} onEnd */
  constructor(key, request, onEnd) {
    this.#key = key;
    this.#request = request;
    this.#onEnd = onEnd;
  }

  /** @param {string | Uint8Array} payload */
  send(payload, kind = typeof payload === "string" ? "t" : "b") {
    const bytes = typeof payload === "string" ? utf8(payload) : payload;
    this.#frames.push(concat([utf8(`${kind}${bytes.length}\n`), bytes]));
    this.#start();
  }

  /** Any batch is an answer, even an empty one. */
  answerPing() {
    this.#pinged = true;
    this.#start();
  }

  /** Ends once all that was sent has been posted. */
  close() {
    this.#closing = true;
    this.send("", "c");
  }

  stop() {
    this.#stopped = true;
    this.#current?.abort();
    clearTimeout(this.#deadline);
    clearTimeout(this.#retry);
  }

  /** What is sent together shares a batch. */
  #start() {
    if (!this.#posting) queueMicrotask(() => this.#postNext());
    this.#posting = true;
  }

  #postNext() {
    clearTimeout(this.#deadline);
    this.#posting = this.#pinged || this.#frames.length > 0;
    if (this.#stopped) return;
    if (!this.#posting) return void (this.#closing && this.#onEnd());
    let size = 0;
    const excess = this.#frames.findIndex((frame) => (size += frame.length) > MAX_BATCH_BYTES);
    const frames = this.#frames.splice(0, excess < 0 ? Infinity : excess || 1);
    this.#pinged = false;
    this.#setDeadline();
    this.#attempt(concat([utf8(`${this.#key} ${this.#number++}\n`), ...frames]), 0);
  }

  #setDeadline() {
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => this.#onEnd("its POST requests fail"), BATCH_TIMEOUT_MS);
  }

  /** @param {BodyInit} batch @param {number} failures */
  async #attempt(batch, failures) {
    const { signal } = (this.#current = new AbortController());
    const response = await this.#request({ method: "POST", body: batch, signal }).catch(() => {});
    response?.body?.cancel().catch(() => {});
    const status = response?.status ?? 0;
    // After a final refusal the stream is read until the deadline, since its last event says whether to reconnect.
    if (this.#stopped || FINAL.includes(status)) return;
    if (status === ACCEPTED) return this.#postNext();
    if (status === BUSY) this.#setDeadline();
    this.#retry = setTimeout(() => this.#attempt(batch, failures + 1), backoff(failures) / 20);
  }
}
