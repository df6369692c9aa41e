// Clients of one room publish until some of them have been cut off and are back. Then each must
// have every message once, in one order. The argument is a proxy that refuses WebSocket.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

const [, , proxy] = process.argv;
const source = await (await fetch(`${proxy}/client.js`)).text();
const { connect } = await import(`data:text/javascript,${encodeURIComponent(source)}`);

async function until(done) {
  while (!done()) await sleep(10);
}

const members = Array.from({ length: 6 }, (_, i) => {
  const user = `user${i}`;
  const client = connect(`${proxy}/ws`, { user });
  const member = { user, client, room: client.join("room"), got: [], sent: [], wasCut: false };
  member.room.on("message", ({ user, data }) => member.got.push({ user, data }));
  member.room.on("gap", () => assert.fail(`${user} has a gap`));
  return member;
});
await Promise.all(members.map(({ room }) => room.ready));

let publishing = true;
const publishers = members.map(async (member) => {
  for (; publishing; await sleep(25)) {
    member.wasCut ||= member.client.state === "reconnecting";
    member.sent.push(member.room.publish(member.sent.length));
    await member.sent.at(-200); // which keeps within the client's queue
  }
});
await until(() => members.every(({ got }) => got.length > 100));
console.log("under way");

await until(() => members.some(({ wasCut }) => wasCut));
await until(() => members.every(({ client }) => client.state !== "reconnecting"));
publishing = false;
await Promise.all(publishers);
await Promise.all(members.flatMap(({ sent }) => sent));
await members[0].room.publish("end");
await until(() => members.every(({ got }) => got.at(-1).data === "end"));

const order = members[0].got;
for (const { user, client, got, sent } of members) {
  assert.equal(client.transport, "sse");
  assert.deepEqual(got, order);
  const own = order.slice(0, -1).filter((message) => message.user === user);
  assert.deepEqual(
    own.map(({ data }) => data),
    [...sent.keys()],
  );
  client.close();
}
console.log(`${order.length} messages, and ${members.filter(({ wasCut }) => wasCut).length} clients cut off`);
