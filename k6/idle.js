// Many connections that say nothing. At the end one message in each room proves that all still work.
import { fill, makeOptions, pace, play, Seating, settle, sleep } from "./lib/run.js";
import { count, duration } from "./lib/settings.js";

const seating = new Seating(count("CONNECTIONS", 5000), count("ROOM_SIZE", 10));
/** Longer than two heartbeats, and than the idle timeout of most proxies. */
const DURATION = duration("DURATION", "70s");
/** Rooms that each virtual user wakes in a second. */
const WAKE_RATE = 100;

export { setup } from "./lib/run.js";
export const options = makeOptions(seating.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return play(async () => {
    const rooms = seating.rooms(prefix);
    await fill(rooms);
    await sleep(DURATION);
    await pace(WAKE_RATE, (rooms.length * 1000) / WAKE_RATE, (turn) => rooms[turn].publish());
    await settle(rooms);
  });
}
