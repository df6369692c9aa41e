// A backend's mix of admin API calls, checked against connected members. It kicks only its own.
import { call } from "./lib/api.js";
import { expect } from "./lib/metrics.js";
import { countdown, connectMembers, makeOptions, pace, runScript, RoomLayout, awaitDeliveries } from "./lib/run.js";
import { count, duration, positive } from "./lib/settings.js";

/** @typedef {import("./lib/room.js").Room} Room */

const layout = new RoomLayout(count("CONNECTIONS", 100), count("ROOM_SIZE", 10));
const DURATION = duration("DURATION", "30s");
/** Rounds of calls a second in each room. */
const RATE = positive("RATE", 1);
const BATCH = 5;

export { setup } from "./lib/run.js";
export const options = makeOptions(layout.vus, DURATION);

/** @param {string} prefix */
export default function (prefix) {
  return runScript(async () => {
    await call("GET /nodes");
    const rooms = layout.rooms(prefix);
    await connectMembers(rooms);
    let directs = 0;
    await pace(RATE * rooms.length, DURATION, async (turn) => {
      const room = rooms[turn % rooms.length];
      // Rounds may overlap, so each is a sender with an order of its own.
      await publish(room, `round${turn}`);
      await call("POST /users/{user}/messages", { user: room.members[0].user }, { data: turn });
      directs++;
      await inspect(room);
    });
    await awaitDeliveries(rooms);
    const arrived = () => rooms.reduce((sum, room) => sum + room.members[0].directs, 0);
    await countdown(() => directs - arrived());
    expect(arrived() === directs, `${directs} direct messages arrive, not ${arrived()}`);
    await kick(rooms[0].members[0]);
  });
}

/**
 * @param {Room} room
 * @param {string} sender
 */
async function publish(room, sender) {
  await call("POST /rooms/{room}/messages", { room: room.name }, { data: room.nextData(sender) });
  const messages = Array.from({ length: BATCH }, () => ({ room: room.name, data: room.nextData(sender) }));
  /** @type {{ results: { code?: string }[] }} */
  const { results } = await call("POST /messages", {}, { messages });
  expect(results.length === BATCH && !results.some(({ code }) => code), `a batch succeeds: ${JSON.stringify(results)}`);
}

/** @param {Room} room */
async function inspect({ name, members }) {
  const names = { room: name, user: members[0].user };
  const { connections } = await call("GET /rooms/{room}", names);
  expect(connections === members.length, `${name} has ${members.length} connections, not ${connections}`);
  const lists = ["GET /rooms?prefix={room}", "GET /rooms/{room}/members", "GET /connections?user={user}", "GET /nodes"];
  for (const route of lists) {
    const page = await call(route, names);
    expect(page.items.length > 0 && !page.missing_nodes?.length, `${route} lists something, and every node answers`);
  }
  if (members[0].cursor) {
    const history = await call("GET /rooms/{room}/messages?limit=5", names);
    expect(history.messages.length > 0, `${name} has history`);
  }
}

/** @param {import("./lib/room.js").Member} member */
async function kick(member) {
  if (member.connection) member.connection.endExpected = true;
  await call("DELETE /connections/{id}", { id: member.id });
  expect((await countdown(() => Number(member.present))) === 0, "a kicked connection is closed");
}
