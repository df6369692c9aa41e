// Pusher's clients in many private channels, to which a backend sends events through Pusher's HTTP API.
import { PusherMember, trigger } from "./lib/pusher.js";
import { awaitDeliveries, connectMembers, makeOptions, pace, RoomLayout, runScript } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

const layout = new RoomLayout(count("CONNECTIONS", 1000), count("ROOM_SIZE", 10));
const DURATION = duration("DURATION", "30s");
/** Events a second in each channel. */
const RATE = positive("RATE", 1);

export { setup } from "./lib/run.js";
export const options = makeOptions(layout.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const rooms = layout.rooms(prefix, PusherMember);
    await connectMembers(rooms);
    await pace(RATE * rooms.length, DURATION, (turn) => {
      const room = rooms[turn % rooms.length];
      const data = room.nextData("backend");
      return room.inOrder(() => trigger(room.name, data));
    });
    await awaitDeliveries(rooms);
  });
}
