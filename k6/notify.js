// A backend that notifies many users. Each has a room of their own, and their devices are its members.
import { broadcast, online, publishBatch } from "./lib/api.js";
import { expect } from "./lib/metrics.js";
import { awaitDeliveries, connectMembers, makeOptions, pace, RoomLayout, runScript } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

const layout = new RoomLayout(count("CONNECTIONS", 1000), count("ROOM_SIZE", 2));
const DURATION = duration("DURATION", "30s");
/** Rounds a second. Each sends two messages to every user. */
const RATE = positive("RATE", 0.5);

export { setup } from "./lib/run.js";
export const options = makeOptions(layout.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    const inboxes = layout.rooms(prefix);
    for (const { name, members } of inboxes) {
      for (const device of members) device.user = name;
    }
    await connectMembers(inboxes);
    await pace(RATE, DURATION, () => notify(inboxes));
    await awaitDeliveries(inboxes);
  });
}

/**
 * Sends one message to all users and another to each, and asks who is online.
 * @param {import("./lib/room.js").Room[]} inboxes
 */
async function notify(inboxes) {
  const users = inboxes.map(({ name }) => name);
  // Every inbox gets every broadcast, so all give it the same number.
  const [forAll] = inboxes.map((inbox) => inbox.nextData("broadcast"));
  const forEach = inboxes.map((inbox) => ({ room: inbox.name, data: inbox.nextData("batch") }));
  await inboxes[0].inOrder(() => Promise.all([broadcast(users, forAll), publishBatch(forEach)]));
  const found = await online(users);
  expect(found.length === users.length, `${users.length} users are online, not ${found.length}`);
}
