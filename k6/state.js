// Rooms whose slots the backend keeps changing. A member may skip values, but must never
// go back to an older one, and must end with the last. So must one that joins afterwards.
import { publishBatch } from "./lib/api.js";
import { expect, fail, lost } from "./lib/metrics.js";
import { Member } from "./lib/room.js";
import { awaitDeliveries, connectMembers, countdown, makeOptions, pace, RoomLayout, runScript } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

/** @typedef {import("./lib/room.js").Room} Room */

const layout = new RoomLayout(count("CONNECTIONS", 1000), count("ROOM_SIZE", 10));
const DURATION = duration("DURATION", "30s");
/** Changes a second in each room. They go to its slots in turn. */
const RATE = positive("RATE", 2);
const SLOTS = Array.from({ length: count("SLOTS", 10) }, (_, i) => `slot${i}`);

export { setup } from "./lib/run.js";
export const options = makeOptions(layout.vus, DURATION);

class Watcher extends Member {
  /** @type {number | undefined} how many slots lacked their last value when the gateway said synced */
  missingAtSync;

  /** @protected */
  join() {
    return super.join({ state: true });
  }

  /**
   * @protected
   * @param {import("./lib/connection.js").Frame} push
   */
  onPush(push) {
    if (push.op === "synced") this.missingAtSync = this.missing();
    super.onPush(push);
  }

  /** How many slots lack their last value. */
  missing() {
    return [...this.room.sentBy].filter(([slot, sent]) => this.ledger.slots.get(slot) !== sent - 1).length;
  }
}

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const rooms = layout.rooms(prefix, Watcher);
    await connectAndSync(rooms);
    await pace(RATE * rooms.length, DURATION, (turn) =>
      change(rooms[turn % rooms.length], SLOTS[Math.floor(turn / rooms.length) % SLOTS.length]),
    );
    await awaitDeliveries(rooms);
    await joinLate(rooms);
  });
}

/** @param {Room[]} rooms */
async function connectAndSync(rooms) {
  await connectMembers(rooms);
  const members = /** @type {Watcher[]} */ (rooms.flatMap((room) => room.members));
  const waiting = await countdown(() => members.filter((member) => member.missingAtSync === undefined).length);
  expect(waiting === 0, `every member gets synced, but ${waiting} did not`);
  return members;
}

/**
 * @param {Room} room
 * @param {string} slot
 */
function change(room, slot) {
  const data = room.nextData(slot);
  return room.inOrder(() => publishBatch([{ room: room.name, slot, data }]));
}

/**
 * Replaces each room's members by a new one, which must have every last value by the time of synced.
 * @param {Room[]} rooms
 */
async function joinLate(rooms) {
  for (const room of rooms) {
    for (const member of room.members) member.connection?.close();
    room.members = [new Watcher(room, `${room.name}:late`)];
  }
  for (const member of await connectAndSync(rooms)) lost.add(member.missingAtSync ?? member.missing());
}

/**
 * Clears the slots, which unlike messages never expire. k6 calls this after Ctrl-C too.
 * @param {string} prefix
 */
export async function teardown(prefix) {
  const cleared = layout.names(prefix).flatMap((room) => SLOTS.map((slot) => ({ room, slot, data: null })));
  await publishBatch(cleared).catch((error) => fail(`the slots of ${prefix}:* were not cleared: ${error}`));
}
