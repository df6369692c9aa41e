// One WebSocket, with requests as promises.
import { WebSocket } from "k6/experimental/websockets";
import { fail } from "./metrics.js";
import { TIMEOUT } from "./settings.js";

/** @typedef {Record<string, any>} Frame a reply or a push */

/** The id under which the opening handshake waits among the requests. */
const OPENING = 0;

/** @type {Set<Connection>} */
const live = new Set();

/** Closes this virtual user's connections, which would otherwise keep it running. */
export function closeAll() {
  for (const connection of live) connection.close();
}

export class Connection {
  /** Set before the gateway is asked to close this connection. */
  endExpected = false;
  #socket;
  #onPush;
  #nextId = OPENING + 1;
  #lastError = "";
  /** @type {Map<number | string, (outcome: Frame | Error) => void>} */
  #waiting = new Map();

  /**
   * @param {string} url
   * @param {(push: Frame) => void} onPush
   */
  constructor(url, onPush) {
    this.url = url;
    this.#onPush = onPush;
    this.opened = this.awaitReply(OPENING, "connecting");
    this.#socket = new WebSocket(url);
    this.#socket.onopen = () => this.#waiting.get(OPENING)?.({});
    this.#socket.onmessage = (event) => this.open && this.receive(JSON.parse(String(event?.data)));
    this.#socket.onerror = (event) => this.#ended(String(event?.error));
    this.#socket.onclose = () => this.#ended("closed by the gateway");
    live.add(this);
  }

  get open() {
    return live.has(this);
  }

  /**
   * @param {string} op
   * @param {object} [fields]
   * @returns {Promise<Frame>} the reply; an error reply rejects
   */
  request(op, fields) {
    if (!this.open) return Promise.reject(new Error(`${op} at ${this.url}: the connection has ended`));
    const id = this.#nextId++;
    this.send({ op, id, ...fields });
    return this.awaitReply(id, op);
  }

  /** Nothing is passed on after this, even what has already arrived. */
  close() {
    if (!live.delete(this)) return;
    this.#socket.close();
    this.#abandon("closed by the script");
  }

  /**
   * @protected
   * @param {Frame} frame
   */
  send(frame) {
    this.#socket.send(JSON.stringify(frame));
  }

  /**
   * @protected
   * @param {number | string} id
   * @param {string} what
   * @returns {Promise<Frame>}
   */
  awaitReply(id, what) {
    return new Promise((resolve, reject) => {
      /** @param {Frame | Error} outcome */
      const finish = (outcome) => {
        clearTimeout(timer);
        this.#waiting.delete(id);
        if (outcome instanceof Error) reject(new Error(`${what} at ${this.url}: ${outcome.message}`));
        else resolve(outcome);
      };
      const timer = setTimeout(() => finish(new Error(`no answer in ${TIMEOUT} ms`)), TIMEOUT);
      this.#waiting.set(id, finish);
    });
  }

  /**
   * @protected
   * @param {Frame} frame
   */
  receive(frame) {
    if (frame.op === "ok") {
      this.#waiting.get(frame.id)?.(frame);
    } else if (frame.op === "error") {
      // k6 reports no close code, but the gateway gives its reason in an error first.
      this.#lastError = `${frame.code}: ${frame.message}`;
      this.#waiting.get(frame.id)?.(new Error(this.#lastError));
    } else {
      this.#onPush(frame);
    }
  }

  /** @param {string} how */
  #ended(how) {
    if (!live.delete(this)) return;
    const cause = this.#lastError ? `${how}, after ${this.#lastError}` : how;
    if (this.#waiting.size === 0 && !this.endExpected) fail(`connection to ${this.url}: ${cause}`);
    this.#abandon(cause);
  }

  /** @param {string} cause */
  #abandon(cause) {
    for (const finish of this.#waiting.values()) finish(new Error(cause));
  }
}
