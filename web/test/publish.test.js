import assert from "node:assert/strict";
import { test } from "node:test";
import { KEY_WINDOW } from "./fake-gateway.js";
import { LATENCY } from "./fake-network.js";
import { follow, rig, transcript } from "./rig.js";

/** Refuses the first publishes that arrive. */
function refusePublishes(gateway, count, refusal) {
  gateway.refuse = ({ op }) => (op === "publish" && count-- > 0 ? refusal : undefined);
}

test("queues while offline, however long, and sends in order", async (t) => {
  const { connected, gateway, pass, goDown, comeBack } = rig(t);
  const client = await connected();
  await goDown();
  const draft = { n: 1 };
  const first = follow(client.publish("lobby", draft));
  draft.n = 2;
  client.publish("lobby", draft);
  await pass(10 * KEY_WINDOW);
  await comeBack();
  assert.deepEqual(gateway.stored("lobby"), [{ n: 1 }, { n: 2 }]);
  assert.equal(first.value.cursor, "c1");
});

test("hears its own queued messages, because it joins first", async (t) => {
  const { connect, roundTrips } = rig(t);
  const client = connect();
  client.publish("lobby", "early");
  const seen = transcript(client.join("lobby"));
  await roundTrips();
  assert.deepEqual(seen, ["early"]);
});

test("bounds the queue, which never keeps a room from being rejoined", async (t) => {
  const { connected, gateway, goDown, comeBack } = rig(t);
  const client = await connected({ user: "ada", maxQueue: 2 });
  await goDown();
  const outcomes = [1, 2, 3].map((n) => follow(client.publish("lobby", n)));
  const seen = transcript(client.join("lobby"));
  await comeBack();
  assert.deepEqual(
    outcomes.map(({ state }) => state),
    ["resolved", "resolved", "limit_reached"],
  );
  assert.deepEqual(
    [gateway.stored("lobby"), seen],
    [
      [1, 2],
      [1, 2],
    ],
  );
});

test("retries under the same key when the answer is lost", async (t) => {
  const { connected, gateway, pass, goDown, comeBack } = rig(t);
  const client = await connected();
  const outcome = follow(client.publish("lobby", "once"));
  await pass(LATENCY + 1);
  await goDown();
  await pass(KEY_WINDOW / 2);
  await comeBack();
  const [first, second] = gateway.received("publish");
  assert.deepEqual([second.key, first.retry, second.retry], [first.key, undefined, true]);
  assert.deepEqual([gateway.stored("lobby"), outcome.value.cursor], [["once"], "c1"]);
});

for (const [how, elapse] of Object.entries({
  "in an outage": (world) => world.pass(KEY_WINDOW),
  "while the device sleeps": (world) => world.clock.setSystemTime(Date.now() + KEY_WINDOW),
})) {
  test(`rejects as unavailable when the key's window passes ${how}`, async (t) => {
    const world = rig(t);
    const outcome = follow((await world.connected()).publish("lobby", "once"));
    await world.pass(LATENCY + 1);
    world.goDown();
    await elapse(world);
    await world.comeBack();
    assert.deepEqual([outcome.state, world.gateway.received("publish").length], ["unavailable", 1]);
  });
}

for (const joined of [true, false]) {
  test(`never doubles a message in a room without history (joined: ${joined})`, async (t) => {
    const { connected, gateway, pass, roundTrips, goDown, comeBack } = rig(t);
    const client = await connected();
    if (joined) client.join("live:game");
    await roundTrips();
    const delivered = t.mock.method(gateway, "publish");
    const outcome = follow(client.publish("live:game", "move"));
    await pass(LATENCY + 1);
    await goDown();
    await comeBack();
    assert.deepEqual([outcome.state, delivered.mock.callCount()], ["unavailable", 1]);
  });
}

test("leaves the outcome open when a retry is refused, whatever the code", async (t) => {
  const { connected, gateway, pass, goDown, comeBack } = rig(t);
  const outcome = follow((await connected()).publish("lobby", "once"));
  await pass(LATENCY + 1);
  await goDown();
  refusePublishes(gateway, 1, { code: "forbidden" });
  await comeBack();
  assert.deepEqual([outcome.state, gateway.stored("lobby")], ["unavailable", ["once"]]);
});

test("drops a volatile message in an outage", async (t) => {
  const { connected, gateway, goDown, roundTrips, comeBack } = rig(t);
  const client = await connected();
  await goDown();
  const outcome = follow(client.publish("lobby", "typing", { volatile: true }));
  await roundTrips();
  await comeBack();
  assert.deepEqual([outcome.state, gateway.received("publish")], ["unavailable", []]);
});

test("retries an unavailable store under the caller's key", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const room = (await connected()).join("lobby");
  refusePublishes(gateway, 3, { code: "unavailable" });
  const outcome = follow(room.publish("once", { key: "mine" }));
  await pass(10_000);
  assert.equal(outcome.state, "resolved");
  assert.deepEqual(
    gateway.received("publish").map(({ key }) => key),
    Array(4).fill("mine"),
  );
});

test("waits out retry_after_ms, and holds later messages behind", async (t) => {
  const { connected, gateway, pass, roundTrips } = rig(t);
  const client = await connected();
  refusePublishes(gateway, 1, { code: "rate_limited", retry_after_ms: 3000 });
  client.publish("lobby", 1);
  await roundTrips();
  client.publish("lobby", 2);
  await pass(4000);
  const [refused, retried] = gateway.received("publish");
  assert.equal(retried.at - refused.at, 3000 + 2 * LATENCY);
  assert.deepEqual(gateway.stored("lobby"), [1, 2]);
});

test("rejects a refused message that a later one has overtaken", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const client = await connected();
  refusePublishes(gateway, 1, { code: "rate_limited", retry_after_ms: 1 });
  const outcomes = [1, 2].map((n) => follow(client.publish("lobby", n)));
  await pass(1000);
  assert.deepEqual(
    outcomes.map(({ state }) => state),
    ["rate_limited", "resolved"],
  );
  assert.deepEqual(gateway.stored("lobby"), [2]);
});

test("paces a backlog to the gateway's rate", async (t) => {
  const { connected, gateway, pass } = rig(t);
  gateway.rate = 20;
  const client = await connected();
  const numbers = [...Array(200).keys()];
  for (const n of numbers) client.publish("lobby", n);
  await pass(10_500);
  assert.deepEqual(gateway.stored("lobby"), numbers);
  const times = gateway.requests.map(({ at }) => at);
  const busiestSecond = Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + 1000).length));
  assert.ok(busiestSecond <= 2 * gateway.rate + 1, `${busiestSecond} requests in a second`);
});

test("rejects with the protocol's code, and keeps the connection", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  const client = await connected();
  refusePublishes(gateway, 1, { code: "forbidden" });
  const outcomes = ["refused", "é".repeat(512), 1n, "fine"].map((data) => follow(client.publish("lobby", data)));
  await roundTrips();
  assert.deepEqual(
    outcomes.map(({ state }) => state),
    ["forbidden", "too_large", "TypeError", "resolved"],
  );
  assert.ok(outcomes[0].error instanceof Error);
  assert.equal(gateway.received("publish").length, 2);
});

test("rejects what is waiting when it is closed", async (t) => {
  const { connected, goDown, roundTrips } = rig(t);
  const client = await connected();
  await goDown();
  const room = client.join("lobby");
  const outcomes = [room.ready, room.publish(1), room.history(), room.presence()].map(follow);
  client.close();
  await roundTrips();
  assert.deepEqual(
    outcomes.map(({ state }) => state),
    Array(4).fill("unavailable"),
  );
});
