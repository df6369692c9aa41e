// Storms of reconnecting clients. One member of each room stays and publishes. The others all
// drop at once, come back at once on the next node, and must get what they missed. Needs history.
import { Counter } from "k6/metrics";
import { expect, fail } from "./lib/metrics.js";
import { connectMembers, makeOptions, pace, runScript, RoomLayout, awaitDeliveries, sleep } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

const layout = new RoomLayout(count("CONNECTIONS", 1000), count("ROOM_SIZE", 10));
const DURATION = duration("DURATION", "30s");
/** Messages a second in each room. */
const RATE = positive("RATE", 1);
const STORMS = count("STORMS", 3);

const resumed = new Counter("resumed");

export { setup } from "./lib/run.js";
const common = makeOptions(layout.vus, DURATION);
export const options = { ...common, thresholds: { ...common.thresholds, resumed: ["count>0"] } };

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const rooms = layout.rooms(prefix);
    await connectMembers(rooms);
    if (!rooms[0].members[0].cursor) throw new Error("resuming needs history, which is off for these rooms");
    await Promise.all([
      pace(RATE * rooms.length, DURATION, async (turn) => rooms[turn % rooms.length].members[0]?.publish()),
      storms(rooms.flatMap((room) => room.members.slice(1))),
    ]);
    await awaitDeliveries(rooms);
  });
}

/**
 * In each storm's share of the time, members are away for the middle third.
 * @param {import("./lib/room.js").Member[]} members
 */
async function storms(members) {
  const start = Date.now();
  /** @param {number} thirds */
  const until = (thirds) => sleep(start + (thirds * DURATION) / STORMS / 3 - Date.now());
  for (let storm = 0; storm < STORMS; storm++) {
    await until(3 * storm + 1);
    for (const member of members) member.connection?.close();
    await until(3 * storm + 2);
    await Promise.all(members.map((member) => resume(member).catch(fail)));
  }
}

/** @param {import("./lib/room.js").Member} member */
async function resume(member) {
  const { recovered } = await member.enter();
  expect(recovered === true, `${member.user} recovers from its cursor`);
  if (recovered) resumed.add(1);
}
