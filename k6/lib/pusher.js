// Pusher's protocol: a member of a private channel, and the signed HTTP API.
// Importing this makes PUSHER_APP_ID, PUSHER_KEY and PUSHER_SECRET required.
import { hmac, md5 } from "k6/crypto";
import http from "k6/http";
import { Connection } from "./connection.js";
import { Member } from "./room.js";
import { TIMEOUT, WS_URLS } from "./settings.js";

/** @typedef {import("./connection.js").Frame} Frame */

const [APP_ID, KEY, SECRET] = ["PUSHER_APP_ID", "PUSHER_KEY", "PUSHER_SECRET"].map((name) => {
  if (__ENV[name]) return __ENV[name].trim();
  throw new Error(`set ${name} to the gateway's --${name.toLowerCase().replaceAll("_", "-")}`);
});

/** The name of the events that the script sends. */
const EVENT = "k6";
const ESTABLISHED = "pusher:connection_established";
const SUBSCRIBED = "pusher_internal:subscription_succeeded";

/** @param {string} text */
const sign = (text) => hmac("sha256", SECRET, text, "hex");

/** @param {string} room whose colons a channel's name cannot have */
const channelOf = (room) => `private-${room.replaceAll(":", ".")}`;

/** @param {string} url one of WS_URL, beside which Pusher's paths are */
const baseOf = (url) => url.replace(/(\/ws)?\/*(\?.*)?$/, "");

/** One subscription. Pusher's replies have no id, so each is awaited under its event's name. */
class PusherConnection extends Connection {
  /**
   * k6 now and then drops a message that comes right behind the handshake, as the greeting does.
   * So a ping is sent at once: if its answer is the first to arrive, that has happened.
   */
  lostGreeting = false;
  #greeted = false;
  #room;
  #established;
  #awaited = ESTABLISHED;

  /**
   * @param {string} url
   * @param {string} room
   * @param {(push: Frame) => void} onPush gets events as the pushes of Roomcast's own protocol
   */
  constructor(url, room, onPush) {
    super(`${baseOf(url)}/app/${encodeURIComponent(KEY)}?protocol=7`, onPush);
    this.#room = room;
    this.#established = this.awaitReply(ESTABLISHED, "connecting");
    const pinged = this.opened.then(() => this.send({ event: "pusher:ping", data: {} }));
    this.opened = Promise.all([pinged, this.#established]);
  }

  async subscribe() {
    const socket = JSON.parse((await this.#established).data).socket_id;
    const channel = channelOf(this.#room);
    this.send({ event: "pusher:subscribe", data: { channel, auth: `${KEY}:${sign(`${socket}:${channel}`)}` } });
    return this.awaitReply((this.#awaited = SUBSCRIBED), "subscribing");
  }

  /**
   * @protected
   * @param {Frame} frame
   */
  receive({ event, channel, data }) {
    if (event === EVENT) {
      const room = channel === channelOf(this.#room) ? this.#room : channel;
      super.receive({ op: "message", room, data: JSON.parse(data) });
    } else if (event === "pusher:error") {
      super.receive({ op: "error", id: this.#awaited, code: data.code ?? "error", message: data.message });
    } else if (event === "pusher:ping") {
      this.send({ event: "pusher:pong", data: {} });
    } else if (event === "pusher:pong" && !this.#greeted) {
      this.lostGreeting = true;
      super.receive({ op: "error", id: ESTABLISHED, code: "error", message: `no ${ESTABLISHED}` });
    } else {
      this.#greeted ||= event === ESTABLISHED;
      super.receive({ op: "ok", id: event, data });
    }
  }
}

export class PusherMember extends Member {
  /** Tries once more after a lost greeting, without which it cannot subscribe. */
  async enter() {
    try {
      return await super.enter();
    } catch (error) {
      if (!(this.connection instanceof PusherConnection && this.connection.lostGreeting)) throw error;
      return super.enter();
    }
  }

  /**
   * @protected
   * @param {string} url
   */
  connect(url) {
    return new PusherConnection(url, this.room.name, (push) => this.onPush(push));
  }

  /** @protected */
  join() {
    return /** @type {PusherConnection} */ (this.connection).subscribe();
  }
}

/**
 * Sends an event to a room's channel through the first node, and rejects unless that succeeds.
 * @param {string} room
 * @param {unknown} data
 */
export async function trigger(room, data) {
  const body = JSON.stringify({ name: EVENT, channel: channelOf(room), data: JSON.stringify(data) });
  const path = `/apps/${APP_ID}/events`;
  const time = Math.floor(Date.now() / 1000);
  const query = `auth_key=${KEY}&auth_timestamp=${time}&auth_version=1.0&body_md5=${md5(body, "hex")}`;
  const url = baseOf(WS_URLS[0]).replace(/^ws/, "http") + path;
  const response = await http.asyncRequest(
    "POST",
    `${url}?${query}&auth_signature=${sign(`POST\n${path}\n${query}`)}`,
    body,
    {
      headers: { "Content-Type": "application/json" },
      tags: { name: "POST /apps/{id}/events" },
      timeout: TIMEOUT,
    },
  );
  if (response.status !== 200) {
    throw new Error(`POST ${url}: ${response.status ? `${response.status} ${response.body}` : response.error}`);
  }
}
