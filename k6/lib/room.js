// Rooms and their members, as one virtual user sees them.
import { Connection } from "./connection.js";
import { Ledger, makeData } from "./ledger.js";
import { connectTime, fail, sent } from "./metrics.js";
import { WS_URLS } from "./settings.js";
import { credentials } from "./token.js";

let membersMade = 0;

export class Member {
  ledger = new Ledger();
  /** @type {Connection | undefined} */
  connection;
  /** @type {string | undefined} where to resume; rooms without history have none */
  cursor;
  /** Its connection's id in the admin API. */
  id = "";
  /** Messages that the backend has sent to this user alone. */
  directs = 0;
  #node = membersMade++;
  #joinedAt = 0;

  /**
   * @param {Room} room
   * @param {string} user
   */
  constructor(room, user) {
    this.room = room;
    this.user = user;
  }

  get present() {
    return this.connection?.open ?? false;
  }

  /**
   * Connects, greets and joins. Each further call goes to the next node, and resumes.
   * @returns {Promise<import("./connection.js").Frame>} the reply to the join
   */
  async enter() {
    const started = Date.now();
    const since = this.cursor;
    this.#joinedAt = Infinity;
    this.connection = new Connection(WS_URLS[this.#node++ % WS_URLS.length], (push) => this.#onPush(push));
    try {
      await this.connection.opened;
      this.id = (await this.request("hello", credentials(this.user, this.room.name))).conn;
      const reply = await this.request("join", { room: this.room.name, since });
      this.cursor ??= reply.cursor;
      this.#joinedAt = Date.now();
      connectTime.add(this.#joinedAt - started);
      return reply;
    } catch (error) {
      this.connection.close();
      throw error;
    }
  }

  /**
   * @param {string} op
   * @param {object} [fields]
   */
  request(op, fields) {
    return this.connection?.request(op, fields) ?? Promise.reject(new Error(`${this.user} has not connected`));
  }

  /** Publishes one message. A refusal counts as a failure, and the message as lost. */
  async publish() {
    await this.request("publish", { room: this.room.name, data: this.room.nextData(this.user) }).catch(fail);
  }

  /** @param {import("./connection.js").Frame} push */
  #onPush(push) {
    this.cursor = push.cursor ?? this.cursor;
    if (push.op === "direct") {
      this.directs++;
    } else if (push.op === "gap") {
      fail(`the gateway reported a gap in ${push.room}`);
    } else if (push.op === "message" && push.room !== this.room.name) {
      fail(`a member of ${this.room.name} got a message of ${push.room}`);
    } else if (push.op === "message") {
      this.ledger.record(push.data, push.data.at >= this.#joinedAt);
    }
  }
}

export class Room {
  /** How many messages each member must have by the end. */
  expected = 0;
  /** @type {Map<string, number>} */
  #sentBy = new Map();
  #turn = 0;

  /**
   * @param {string} name
   * @param {number} size
   * @param {number} [firstMember] keeps users apart where several virtual users fill one room
   */
  constructor(name, size, firstMember = 0) {
    this.name = name;
    this.members = Array.from({ length: size }, (_, i) => new Member(this, `${name}:user${firstMember + i}`));
  }

  /**
   * Returns a sender's next message, which every member must then get.
   * @param {string} from
   */
  nextData(from) {
    const seq = this.#sentBy.get(from) ?? 0;
    this.#sentBy.set(from, seq + 1);
    this.expected++;
    sent.add(1);
    return makeData(from, seq);
  }

  /** Has the members publish in turn, one for each call. */
  async publish() {
    const present = this.members.filter((member) => member.present);
    await present[this.#turn++ % present.length]?.publish();
  }
}
