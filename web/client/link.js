import { failure } from "./errors.js";
import { encodeFrame } from "./frames.js";
import { backoff, now } from "./time.js";
import { chooseTransports, TRANSPORTS } from "./transports.js";

/** @import * as API from "../client.js" */
/** @import { Emitter } from "./emitter.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Transport } from "./transports.js" */

const TIMEOUT_MS = 10_000;
const FALLBACK_MS = 5000;
const WAKE_EVENTS = ["online", "offline", "pageshow", "visibilitychange"];
const JWT = /^[\w-]+\.[\w-]+\.[\w-]+$/;

/** Keeps one signed-in connection open. */
export class Link {
  /** @type {API.State} */ state = "connecting";
  /** @type {Frame} */ hello = {};
  /** @type {API.RoomcastError | undefined} */ ended;
  /** @type {Transport | undefined} */ #connection;
  /** @type {Frame} */ #refusal = {};
  /** @type {Map<number, { onReply: (reply: Frame) => void, cost: number }>} */ #calls = new Map();
  /** @type {any} The link's next deadline, whatever its phase. */ #timer;
  /** @type {any} */ #renewal;
  #url;
  #options;
  #transports;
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
  /** Whether the gateway has ever answered, which shows that the address and the origin are right. */
  #reached = false;
  #credit = 0;
  #creditAt = 0;

  /**
   * @param {string | URL} url @param {API.Options} options @param {Emitter} events
   * @param {() => void} onState @param {(push: Frame) => void} onPush
   */
  constructor(url, options, events, onState, onPush) {
    this.#url = new URL(url, globalThis.location?.href).href.replace(/^http/, "ws");
    this.#options = options;
    this.#transports = chooseTransports(options);
    this.transport = this.#transports[0];
    this.#events = events;
    this.#onState = onState;
    this.#onPush = onPush;
    for (const name of WAKE_EVENTS) globalThis.addEventListener?.(name, this.#wake);
    queueMicrotask(() => this.ended || events.emit("state", this.state));
    this.#open();
  }

  /** A node of the first release has none of the later features, and ignores their fields. */
  get firstRelease() {
    return !this.hello.binary;
  }

  /** The most that one request may cost of the rate. */
  get maxCost() {
    return Math.max(this.hello.rate || Infinity, 1);
  }

  /** Never answers before it returns. @param {Frame} request @param {(reply: Frame) => void} onReply */
  call(request, onReply, cost = 1) {
    const { payload, size } = encodeFrame({ id: ++this.#lastId, ...request });
    // The limit is unknown until hello is answered, so the gateway checks that one.
    const limit = this.state === "connected" ? this.hello.max_message : Infinity;
    if (size > limit) {
      const message = `a request has at most ${limit} bytes`;
      return queueMicrotask(() => onReply({ op: "error", code: "too_large", message }));
    }
    this.#calls.set(this.#lastId, { onReply, cost });
    this.#connection?.send(payload);
  }

  /**
   * How long a request must wait. Each holds its credit until it is answered,
   * so that even a batch which the network delays stays within the rate.
   * @param {number} cost
   */
  rateDelay(cost) {
    const { rate } = this.hello;
    if (!rate) return 0;
    const time = now();
    this.#credit = Math.min(this.maxCost, this.#credit + ((time - this.#creditAt) * rate) / 1000);
    this.#creditAt = time;
    for (const call of this.#calls.values()) cost += call.cost;
    return ((cost - this.#credit) * 1000) / rate;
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
    const { token: source, user, info } = this.#options;
    const token = typeof source === "function" ? checkToken(await source()) : source;
    return JSON.parse(JSON.stringify({ op: "hello", token, user, info, binary: true }));
  }

  async #open() {
    const epoch = this.#hangUp();
    this.#opening = true;
    this.#after(2 * TIMEOUT_MS, () => this.#drop());
    try {
      const hello = await this.#buildHello();
      if (epoch === this.#epoch) this.#dial(hello, this.#transports);
    } catch (error) {
      if (epoch !== this.#epoch) return;
      this.#drop();
      this.#report(error);
    }
  }

  /**
   * Tries transports in turn, until the gateway answers over one. A proxy may refuse one, hold it, or let it open and carry nothing.
   * @param {Frame} hello @param {API.Transport[]} names @param {string[]} causes Why the earlier ones failed.
   */
  #dial(hello, [name, ...others], causes = []) {
    this.#hangUp();
    this.#opening = true;
    let answered = false;
    const onClose = (code = 0, reason = "") => {
      if (answered || code >= 4000) return this.#drop(code, reason);
      if (reason) causes.push(`${name}: ${reason}`);
      if (others.length) return this.#dial(hello, others, causes);
      this.#drop(code, reason);
      if (!this.#reached && !this.ended) this.#reportUnreachable(causes);
    };
    // The wait grows, in case the network is just slow and the others do not work at all.
    const patience = Math.min(2 * TIMEOUT_MS, others.length ? FALLBACK_MS * (this.#failures || 1) : Infinity);
    const wait = () => this.#after(patience, () => onClose(0, "no answer"));
    const onOpen = () => {
      wait();
      this.call(hello, (reply) => this.#onHello(reply));
    };
    const onFrame = (/** @type {Frame} */ frame) => {
      answered = this.#reached = true;
      this.transport = name;
      this.#receive(frame);
    };
    wait();
    try {
      this.#connection = TRANSPORTS[name](this.#url, { onOpen, onFrame, onClose }, this.#options);
    } catch (error) {
      onClose(0, String(error));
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
    const call = this.#calls.get(frame.id);
    if (call) {
      this.rateDelay(0);
      this.#credit -= call.cost;
      this.#calls.delete(frame.id);
      call.onReply(frame);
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
    this.call({ op: "ping" }, () => {});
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

  /** A browser does not tell a page why a handshake failed. @param {string[]} causes */
  #reportUnreachable(causes) {
    const origin = globalThis.location?.origin;
    const error = failure(
      "unavailable",
      `cannot connect to ${this.#url}: check that the gateway is running, that this is its address (the path is /ws), ` +
        `that any proxy passes WebSocket or /events${origin ? `, and that --allowed-origins has ${origin}` : ""}` +
        (causes.length ? ` (${causes.join("; ")})` : ""),
    );
    if (!this.#events.emit("error", error).length && this.#failures === 1) console.warn(error.message);
  }

  /** Returns a new epoch, by which late answers know that they are stale. */
  #hangUp() {
    // What an abandoned connection still holds could arrive after what the next one sends.
    this.#connection?.close(Boolean(this.ended));
    clearTimeout(this.#timer);
    clearTimeout(this.#renewal);
    this.#connection = undefined;
    this.#opening = false;
    this.#refusal = {};
    this.#calls.clear();
    return ++this.#epoch;
  }
}

/** The gateway's refusal of, say, a proxy's error page would be final. @param {unknown} result */
function checkToken(result) {
  const token = typeof result === "string" ? result.trim() : result;
  if (!token) return undefined;
  if (typeof token === "string" && JWT.test(token)) return token;
  throw new TypeError(`the token function gave something that is not a token: ${String(token).slice(0, 30)}`);
}
