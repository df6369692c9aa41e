// Many connections that say nothing. At the end one message in each room proves that all still work.
import { connectMembers, makeOptions, pace, runScript, RoomLayout, awaitDeliveries, sleep } from "./lib/run.js";
import { count, duration } from "./lib/settings.js";

const layout = new RoomLayout(count("CONNECTIONS", 5000), count("ROOM_SIZE", 10));
/** Longer than two heartbeats, and than the idle timeout of most proxies. */
const DURATION = duration("DURATION", "70s");
/** Rooms that each virtual user wakes in a second. */
const WAKE_RATE = 100;

export { setup } from "./lib/run.js";
export const options = makeOptions(layout.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const rooms = layout.rooms(prefix);
    await connectMembers(rooms);
    await sleep(DURATION);
    await pace(WAKE_RATE, (rooms.length * 1000) / WAKE_RATE, (turn) => rooms[turn].publish());
    await awaitDeliveries(rooms);
  });
}
