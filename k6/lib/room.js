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
    this.#joinedAt = Infinity;
    this.connection = this.connect(WS_URLS[this.#node++ % WS_URLS.length]);
    try {
      await this.connection.opened;
      const reply = await this.join();
      this.#joinedAt = Date.now();
      connectTime.add(this.#joinedAt - started);
      return reply;
    } catch (error) {
      this.connection.close();
      throw error;
    }
  }

  /**
   * @protected
   * @param {string} url
   */
  connect(url) {
    return new Connection(url, (push) => this.onPush(push));
  }

  /**
   * @protected
   * @param {object} [fields] more for the join
   */
  async join(fields) {
    this.id = (await this.request("hello", credentials(this.user, this.room.name))).conn;
    const reply = await this.request("join", { room: this.room.name, since: this.cursor, ...fields });
    this.cursor ??= reply.cursor;
    return reply;
  }

  /** How many of the room's messages it has yet to get. */
  missing() {
    return Math.max(0, this.room.expected - this.ledger.distinct);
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

  /**
   * @protected
   * @param {import("./connection.js").Frame} push
   */
  onPush(push) {
    this.cursor = push.cursor ?? this.cursor;
    if (push.op === "direct") {
      this.directs++;
    } else if (push.op === "gap") {
      fail(`the gateway reported a gap in ${push.room}`);
    } else if (push.room && push.room !== this.room.name) {
      fail(`a member of ${this.room.name} got a ${push.op} of ${push.room}`);
    } else if (push.op === "message") {
      this.ledger.record(push.data, push.data.at >= this.#joinedAt);
    } else if (push.op === "state") {
      this.ledger.recordValue(push.slot, push.data, push.data?.at >= this.#joinedAt);
    }
  }
}

export class Room {
  /** How many messages each member must have by the end. */
  expected = 0;
  /** @type {Map<string, number>} how many messages each sender has made */
  sentBy = new Map();
  #turn = 0;
  /** @type {Promise<unknown>} */
  #lastCall = Promise.resolve();

  /**
   * @param {string} name
   * @param {number} size
   * @param {number} [firstMember] keeps users apart where several virtual users fill one room
   * @param {typeof Member} [Kind]
   */
  constructor(name, size, firstMember = 0, Kind = Member) {
    this.name = name;
    this.members = Array.from({ length: size }, (_, i) => new Kind(this, `${name}:user${firstMember + i}`));
  }

  /**
   * Returns a sender's next message, which every member must then get.
   * @param {string} from
   */
  nextData(from) {
    const seq = this.sentBy.get(from) ?? 0;
    this.sentBy.set(from, seq + 1);
    this.expected++;
    sent.add(1);
    return makeData(from, seq);
  }

  /**
   * Makes an HTTP call once the room's earlier ones have ended, because calls that overlap have no order.
   * @param {() => Promise<unknown>} call
   */
  inOrder(call) {
    return (this.#lastCall = this.#lastCall.then(call, call));
  }

  /** Has the members publish in turn, one for each call. */
  async publish() {
    const present = this.members.filter((member) => member.present);
    await present[this.#turn++ % present.length]?.publish();
  }
}
