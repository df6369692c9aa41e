// Does this deployment work? A few members of one room try every request.
import { expect } from "./lib/metrics.js";
import { Room } from "./lib/room.js";
import { connectMembers, makeOptions, pace, runScript, awaitDeliveries } from "./lib/run.js";
import { count, duration, positive, WS_URLS } from "./lib/settings.js";

const CONNECTIONS = count("CONNECTIONS", Math.max(2, WS_URLS.length));
const DURATION = duration("DURATION", "2s");
const RATE = positive("RATE", 10);

export { setup } from "./lib/run.js";
export const options = makeOptions(1, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const room = new Room(`${prefix}:smoke`, CONNECTIONS);
    await connectMembers([room]);
    await pace(RATE, DURATION, () => room.publish());
    await awaitDeliveries([room]);

    const [member] = room.members;
    await member.request("ping");
    const presence = await member.request("presence", { room: room.name });
    expect(presence.count === CONNECTIONS, `presence counts ${CONNECTIONS} users, not ${presence.count}`);
    if (member.cursor) {
      const { messages } = await member.request("history", { room: room.name, limit: 1 });
      expect(messages[0]?.data.seq >= 0, "history has the last message");
    }
    await member.request("leave", { room: room.name });
  });
}
