// Runs the first release's client.js, which the test has put beside this file, in a room that uses what came later.
import assert from "node:assert/strict";
import { connect } from "./client.mjs";

const { SOCKET, ADMIN, KEY, TOKEN } = process.env;

async function api(method, path, body) {
  const response = await fetch(`${ADMIN}/api/v1${path}`, { method, headers: { authorization: `Bearer ${KEY}` }, body: JSON.stringify(body) });
  assert.ok(response.ok, `${method} ${path}: ${response.status}`);
  return response.json();
}

const publish = async (fields) => (await api("POST", "/rooms/r/messages", fields)).cursor;

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 10));
}

/** Joins, and lists what the application is told. */
async function join(options) {
  const client = connect(SOCKET, { token: TOKEN });
  const room = client.join("r", { presence: true, ...options });
  const told = [];
  room.on("message", ({ data }) => told.push(data));
  room.on("gap", () => told.push("gap"));
  await room.ready;
  return { client, room, told };
}

async function expectTold(member, ...data) {
  await until(() => member.told.length >= data.length);
  assert.deepEqual(member.told.splice(0), data);
}

const first = await join({});
const one = await publish({ data: "one" });
const two = await publish({ data: "two", user: "eve" });
await api("PUT", `/rooms/r/messages/${one}`, { data: "changed" });
await api("DELETE", `/rooms/r/messages/${two}`);
await publish({ data: 1, slot: "price" });
await publish({ data: "AAE=", encoding: "base64" });
await first.room.publish("own");
await expectTold(first, "one", "two", "AAE=", "own");

// It resumes from the cursor of a change, which it took from a push that it does not know.
const { cursor } = await api("PUT", `/rooms/r/messages/${one}`, { data: "again" });
await until(() => first.room.cursor === cursor);
first.client.close();
await api("PUT", `/rooms/r/messages/${await publish({ data: "draft" })}`, { data: "final" });
await publish({ data: "erased", user: "eve" });
await api("DELETE", "/users/eve/messages");
await publish({ data: "last" });
const second = await join({ since: cursor });
await expectTold(second, "final", "last");

await api("DELETE", "/rooms/r/messages");
await publish({ data: "after the purge" });
await expectTold(second, "after the purge");
second.client.close();
