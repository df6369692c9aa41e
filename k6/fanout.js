// One large room, fed through the admin API. The last virtual user publishes, and the others listen.
import { call } from "./lib/api.js";
import { Room } from "./lib/room.js";
import { connectMembers, makeOptions, runScript, awaitDeliveries, sleep, vuIndex } from "./lib/run.js";
import { count, duration, positive, TIMEOUT, VUS } from "./lib/settings.js";

const CONNECTIONS = count("CONNECTIONS", 1000);
const DURATION = duration("DURATION", "30s");
/** Messages a second. */
const RATE = positive("RATE", 2);
/** Virtual users share no memory, so all work out beforehand what is to be sent. */
const MESSAGES = Math.ceil((RATE * DURATION) / 1000);
const LISTENERS = Math.min(VUS, CONNECTIONS);
const CENSUS_PERIOD = 200;

export { setup } from "./lib/run.js";
export const options = makeOptions(LISTENERS + 1, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(() => (vuIndex() < LISTENERS ? listen : feed)(`${prefix}:fanout`));
}

/** @param {string} name */
async function listen(name) {
  const [first, end] = [vuIndex(), vuIndex() + 1].map((i) => Math.floor((i * CONNECTIONS) / LISTENERS));
  const room = new Room(name, end - first, first);
  room.expected = MESSAGES;
  await connectMembers([room]);
  await untilFull(name, () => room.members.some((member) => member.ledger.distinct > 0));
  await sleep(DURATION);
  await awaitDeliveries([room]);
}

/** @param {string} name */
async function feed(name) {
  const room = new Room(name, 0);
  await untilFull(name, () => false);
  const start = Date.now();
  // One at a time, because requests that overlap have no order.
  for (let i = 0; i < MESSAGES; i++) {
    await sleep(start + (i * 1000) / RATE - Date.now());
    await call("POST /rooms/{room}/messages", { room: name }, { data: room.nextData("backend") });
  }
}

/**
 * Waits until every virtual user's members have joined.
 * @param {string} room
 * @param {() => boolean} begun reports that all have joined, even if some have since left
 */
async function untilFull(room, begun) {
  for (let most = 0, grew = Date.now(); !begun(); await sleep(CENSUS_PERIOD)) {
    const { connections } = await call("GET /rooms/{room}", { room });
    if (connections >= CONNECTIONS) return;
    if (connections > most) [most, grew] = [connections, Date.now()];
    // By then, a connection that is stuck has timed out and given its own reason.
    if (Date.now() - grew > 2 * TIMEOUT) throw new Error(`only ${most} of ${CONNECTIONS} connections joined`);
  }
}
