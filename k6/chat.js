// Many small rooms whose members all talk. Each room is spread over the nodes in WS_URL.
import { connectMembers, makeOptions, pace, runScript, RoomLayout, awaitDeliveries } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

const layout = new RoomLayout(count("CONNECTIONS", 1000), count("ROOM_SIZE", 10));
const DURATION = duration("DURATION", "30s");
/** Messages a second in each room. */
const RATE = positive("RATE", 1);

export { setup } from "./lib/run.js";
export const options = makeOptions(layout.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const rooms = layout.rooms(prefix);
    await connectMembers(rooms);
    await pace(RATE * rooms.length, DURATION, (turn) => rooms[turn % rooms.length].publish());
    await awaitDeliveries(rooms);
  });
}
