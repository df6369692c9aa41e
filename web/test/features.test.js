import assert from "node:assert/strict";
import { test } from "node:test";
import { LATENCY } from "./fake-network.js";
import { chance, follow, record, rig, transcript } from "./rig.js";

const sent = (gateway, op, field) => gateway.received(op).map((request) => request[field]);
const range = (count) => Array.from({ length: count }, (_, i) => i);

test("resumes after a change, and reports a delete whose answer was lost as done", async (t) => {
  const { connected, gateway, pass, roundTrips, goDown, comeBack } = rig(t);
  const room = (await connected()).join("lobby");
  const deleted = record(room, "deleted", ({ target }) => target);
  const target = gateway.publish("lobby", "oops");
  await roundTrips();
  const outcome = follow(room.delete(target));
  await pass(LATENCY + 1);
  await goDown();
  await comeBack();
  const again = follow(room.delete(target));
  await roundTrips();
  assert.deepEqual([outcome.state, again.state, deleted, room.cursor], ["resolved", "not_found", [target], "c2"]);
});

test("does not retry an edit over a later one of the same message", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const room = (await connected()).join("lobby");
  const [a, b] = [gateway.publish("lobby", "a"), gateway.publish("lobby", "b")];
  let refusals = 2;
  gateway.refuse = ({ op }) => op === "edit" && refusals-- > 0 && { code: "rate_limited", retry_after_ms: 100 };
  const edits = [room.edit(a, "a1"), room.edit(b, "b1"), room.edit(a, "a2")].map(follow);
  await pass(2000);
  assert.deepEqual(
    [gateway.stored("lobby"), edits.map(({ state }) => state)],
    [
      ["a2", "b1"],
      ["rate_limited", "resolved", "resolved"],
    ],
  );
});

test("emits only what changed in the state across a reconnect, also the slots that went", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  for (const slot of ["same", "changed", "gone"]) gateway.setSlot("lobby", slot, 1);
  const client = await connected();
  const room = client.join("lobby", { state: true });
  const events = record(room, "state", ({ slot, data }) => `${slot}=${data}`);
  room.on("synced", () => events.push(`synced with ${room.state.size}`));
  const unasked = record(client.join("lobby"), "state");
  await roundTrips();
  assert.deepEqual(events.splice(0), ["same=1", "changed=1", "gone=1", "synced with 3"]);
  await goDown();
  gateway.setSlot("lobby", "changed", 2);
  gateway.setSlot("lobby", "gone", null);
  await comeBack();
  assert.deepEqual([events, unasked], [["changed=2", "gone=null", "synced with 2"], []]);

  const later = client.join("lobby", { state: true });
  const [slots, synced] = [record(later, "state", ({ slot }) => slot), record(later, "synced")];
  await roundTrips();
  assert.deepEqual([slots, synced.length], [["same", "changed"], 1]);
});

test("keeps the newest accepted status across reconnects, and sends it before the joins", async (t) => {
  const { connect, gateway, roundTrips, goDown, comeBack } = rig(t);
  const client = connect();
  client.join("lobby");
  client.setStatus("busy");
  client.setStatus("away");
  await roundTrips();
  gateway.refuse = ({ status }) => status === "huge" && { code: "too_large" };
  const refused = follow(client.setStatus("huge"));
  await roundTrips();
  await goDown();
  await comeBack();
  client.setStatus(null);
  await roundTrips();
  await goDown();
  await comeBack();
  assert.equal(refused.state, "too_large");
  assert.equal(
    gateway.requests.map(({ op, status }) => (op === "status" ? String(status) : op)).join(" "),
    "hello away join huge hello away join null hello join",
  );
});

test("follows statuses, also those that changed during an outage", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  gateway.others = new Set(["bo", "cy", "di"]);
  gateway.statuses.set("bo", "away").set("cy", "away");
  const room = (await connected()).join("lobby", { presence: true });
  const events = record(room, "status", ({ user, status }) => `${user}=${status}`);
  await roundTrips();
  gateway.socket.push({ op: "status", room: "lobby", user: "di", status: "busy", info: { name: "Di" } });
  await roundTrips();
  assert.deepEqual(room.users.get("di"), { name: "Di" });
  await goDown();
  gateway.statuses.set("bo", "back");
  await comeBack();
  assert.deepEqual(events, ["di=busy", "bo=back", "di=null"]);
  assert.deepEqual(Object.fromEntries(room.statuses), { bo: "back", cy: "away" });
});

for (const [limits, sizes] of [
  [{ maxMessage: 1e6 }, [1000, 200]],
  [{ maxMessage: 1e6, rate: 50 }, [500, 500, 200]],
  [{ firstRelease: true }, range(1200).fill(1)],
]) {
  test(`joins and rejoins 1,200 rooms in few requests, with ${JSON.stringify(limits)}`, async (t) => {
    const { connected, gateway, pass, goDown, comeBack } = rig(t);
    Object.assign(gateway, limits);
    const client = await connected();
    const seen = range(1200).map((i) => transcript(client.join(`room${i}`)));
    await pass(5000);
    assert.deepEqual(gateway.joinSizes.splice(0), sizes);
    const times = sent(gateway, "join", "at");
    if (limits.rate) assert.ok(times.at(-1) - times[0] >= ((120 - 50) / 50) * 1000);
    await goDown();
    for (const i of range(1200)) gateway.publish(`room${i}`, i);
    await comeBack();
    await pass(5000);
    assert.deepEqual([gateway.joinSizes, seen.flat()], [sizes, range(1200)]);
  });
}

test("splits a join at max_message, and gives each room its own outcome", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const client = await connected();
  let busy = true;
  gateway.refuse = ({ room }) =>
    (room === "é1" && { code: "forbidden" }) || (room === "é2" && busy && !(busy = false) && { code: "unavailable" });
  const names = [...range(100).map((i) => `é${i}`), "x".repeat(2000)];
  const outcomes = names.map((name) => follow(client.join(name).ready));
  await pass(2000);
  assert.deepEqual(
    outcomes.map(({ state }) => state),
    ["resolved", "forbidden", ...range(98).fill("resolved"), "too_large"],
  );
  assert.deepEqual(gateway.joinSizes, [61, 39, 1]);
});

test("counts unread messages for each handle", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  for (const i of range(5)) gateway.publish("lobby", i);
  const client = await connected();
  const count = (unread) => follow(client.join("lobby", { unread }).ready);
  const counts = [count("c1"), count("c3"), count(undefined)];
  await roundTrips();
  counts.push(count("c5"));
  await roundTrips();
  assert.deepEqual(
    counts.map(({ value }) => value.unread),
    [4, 2, undefined, 0],
  );
});

test("replays a later handle's `since` with its changes, to that handle alone", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  gateway.publish("lobby", 0);
  gateway.expire("lobby");
  for (const i of [1, 2]) gateway.publish("lobby", i);
  const client = await connected();
  const first = client.join("lobby");
  const [inFirst, deletedInFirst] = [transcript(first), record(first, "deleted")];
  await roundTrips();
  gateway.change("lobby", "c2");
  gateway.publish("lobby", 3);
  await roundTrips();
  const [later, expired] = [client.join("lobby", { since: "c2" }), client.join("lobby", { since: "c0", last: 1 })];
  const [inLater, deletedInLater, inExpired] = [transcript(later), record(later, "deleted"), transcript(expired)];
  await roundTrips();
  gateway.publish("lobby", 4);
  await roundTrips();
  assert.deepEqual(
    [inFirst, inLater, inExpired],
    [
      [3, 4],
      [2, 3, 4],
      ["gap", 3, 4],
    ],
  );
  assert.deepEqual([deletedInFirst.length, deletedInLater.length, (await later.ready).recovered], [1, 1, true]);
});

test("confirms once, after the listeners, and only what one of them has handled", async (t) => {
  const { connected, gateway, pass, roundTrips } = rig(t);
  t.mock.method(console, "error", () => {});
  const client = await connected();
  const outcomes = {
    shown: () => {},
    throws: () => assert.fail(),
    rejects: async () => assert.fail(),
    slow: () => new Promise((resolve) => setTimeout(resolve, 5000)),
  };
  for (const room of [client.join("inbox"), client.join("inbox")]) room.on("message", ({ data }) => outcomes[data]());
  client.join("unheard");
  await roundTrips();
  for (const data of Object.keys(outcomes)) gateway.publish("inbox", data, { confirm: true });
  gateway.publish("inbox", "shown");
  gateway.publish("unheard", "shown", { confirm: true });
  await roundTrips();
  assert.deepEqual(sent(gateway, "confirm", "target"), ["c1"]);
  await pass(5000);
  assert.deepEqual(sent(gateway, "confirm", "target"), ["c1", "c4"]);
});

test("confirms replayed messages, and repeats a confirmation that the link lost", async (t) => {
  const { connected, gateway, pass, roundTrips, goDown, comeBack } = rig(t);
  transcript((await connected()).join("inbox"));
  await roundTrips();
  gateway.publish("inbox", 1, { confirm: true });
  await pass(LATENCY + 1);
  await goDown();
  gateway.publish("inbox", 2, { confirm: true });
  assert.deepEqual(sent(gateway, "confirm", "target"), []);
  gateway.refuse = ({ op }) => op === "join" && { code: "unavailable" };
  await comeBack();
  assert.deepEqual(sent(gateway, "confirm", "target"), []);
  gateway.refuse = () => undefined;
  await pass(20_000);
  assert.deepEqual(sent(gateway, "confirm", "target"), ["c1", "c2"]);
});

test("confirms before it leaves, when a listener does", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  const room = (await connected()).join("inbox");
  room.on("message", room.leave);
  await roundTrips();
  gateway.publish("inbox", 1, { confirm: true });
  await roundTrips();
  assert.deepEqual(
    gateway.requests.map(({ op }) => op),
    ["hello", "join", "confirm", "leave"],
  );
});

test("sends a first-release node nothing that it would misread, and the status once it is upgraded", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  gateway.firstRelease = true;
  const client = await connected();
  const room = client.join("lobby");
  const outcomes = [
    room.publish(1, { slot: "a" }),
    room.publish(new Uint8Array(1)),
    room.delete("c1"),
    client.setStatus("away"),
  ].map(follow);
  await roundTrips();
  for (const { error } of outcomes) assert.match(error.message, /newer release/);
  assert.deepEqual(
    gateway.requests.map(({ op }) => op),
    ["hello", "join"],
  );
  await goDown();
  gateway.firstRelease = false;
  await comeBack();
  assert.deepEqual(sent(gateway, "status", "status"), ["away"]);
});

for (let seed = 1; seed <= 30; seed++) {
  test(`through random faults, handles from any cursor end up with the room's messages and state (seed ${seed})`, async (t) => {
    const { connected, gateway, pass } = rig(t, seed);
    const roll = chance(seed + 2000);
    const below = (n) => Math.floor(roll() * n);
    const client = await connected();
    const log = gateway.log("lobby");
    const views = [];
    function watch(start) {
      const room = client.join("lobby", { since: `c${start}`, state: true });
      const view = { room, start, messages: new Map(), state: new Map(), cursors: [], gaps: record(room, "gap") };
      for (const op of ["message", "edited", "deleted"])
        room.on(op, ({ cursor }) => view.cursors.push(+cursor.slice(1)));
      room.on("message", ({ cursor, data }) => view.messages.set(cursor, data));
      room.on("edited", ({ target, data }) => view.messages.has(target) && view.messages.set(target, data));
      room.on("deleted", ({ target }) => view.messages.delete(target));
      room.on("state", ({ slot, data }) => view.state[data === null ? "delete" : "set"](slot, data));
      views.push(view);
    }
    const steps = [
      (n) => gateway.publish("lobby", n),
      (n) => gateway.publish("lobby", n),
      (n) => gateway.change("lobby", `c${below(log.length + 1)}`, roll() < 0.5 ? -n : undefined),
      (n) => gateway.setSlot("lobby", `slot${below(5)}`, roll() < 0.3 ? null : n),
      () => watch(roll() < 0.5 ? log.length : below(log.length + 1)),
      () => roll() < 0.5 && views.splice(below(views.length), 1)[0]?.room.leave(),
      () => roll() < 0.2 && gateway.socket.cut(),
    ];
    watch(0);
    gateway.refuse = ({ op }) => op === "join" && roll() < 0.05 && { code: "unavailable" };
    for (let n = 1; n <= 200; n++) {
      steps[below(steps.length)](n);
      await pass(roll() < 0.05 ? 12_000 : below(3 * LATENCY));
    }
    await pass(120_000);

    const state = new Map([...gateway.slots("lobby")].map(([slot, { data }]) => [slot, data]));
    assert.ok(views.length);
    for (const view of views) {
      const expected = log.slice(view.start).filter(({ op, gone }) => op === "message" && !gone);
      assert.deepEqual(
        [...view.messages],
        expected.map(({ cursor, data }) => [cursor, data]),
      );
      assert.ok(view.cursors.every((cursor, i) => cursor > (view.cursors[i - 1] ?? view.start)));
      assert.deepEqual([view.state, view.room.state, view.gaps], [state, state, []]);
    }
  });
}
