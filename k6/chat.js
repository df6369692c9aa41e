// Many small rooms whose members all talk. Each room is spread over the nodes in WS_URL.
import { fill, makeOptions, pace, play, Seating, settle } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

const seating = new Seating(count("CONNECTIONS", 1000), count("ROOM_SIZE", 10));
const DURATION = duration("DURATION", "30s");
/** Messages a second in each room. */
const RATE = positive("RATE", 1);

export { setup } from "./lib/run.js";
export const options = makeOptions(seating.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return play(async () => {
    const rooms = seating.rooms(prefix);
    await fill(rooms);
    await pace(RATE * rooms.length, DURATION, (turn) => rooms[turn % rooms.length].publish());
    await settle(rooms);
  });
}
