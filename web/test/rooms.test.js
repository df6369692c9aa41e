import assert from "node:assert/strict";
import { test } from "node:test";
import { LATENCY } from "./fake-network.js";
import { chance, follow, record, rig, transcript } from "./rig.js";

function publishAll(gateway, ...items) {
  for (const data of items) gateway.publish("lobby", data);
}

test("resumes from the join's cursor when no message has come yet", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  publishAll(gateway, "before");
  const room = (await connected()).join("lobby");
  const seen = transcript(room);
  await roundTrips();
  await goDown();
  publishAll(gateway, 1, 2);
  await comeBack();
  assert.deepEqual([seen, room.cursor], [[1, 2], "c3"]);
});

test("replays `last` only once", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  publishAll(gateway, 1, 2, 3);
  const seen = transcript((await connected()).join("lobby", { last: 2 }));
  await roundTrips();
  await goDown();
  await comeBack();
  assert.deepEqual(seen, [2, 3]);
});

test("follows marks, and passes on the gateway's gaps", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  const seen = transcript((await connected()).join("lobby"));
  await roundTrips();
  gateway.socket.push({ op: "gap", room: "lobby", cursor: "c5" });
  gateway.socket.push({ op: "mark", room: "lobby", cursor: "c9" });
  gateway.socket.push({ op: "invented-later", room: "lobby" });
  await roundTrips();
  await goDown();
  await comeBack();
  assert.deepEqual([seen, gateway.received("join")[1].since], [["gap"], "c9"]);
});

for (const name of ["lobby", "live:game"]) {
  test(`signals a gap when ${name} cannot be resumed`, async (t) => {
    const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
    const seen = transcript((await connected()).join(name));
    await roundTrips();
    await goDown();
    gateway.publish(name, "lost");
    gateway.expire("lobby");
    await comeBack();
    gateway.publish(name, "next");
    await roundTrips();
    assert.deepEqual(seen, ["gap", "next"]);
  });
}

test("starts from a saved cursor, or says that it cannot", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  publishAll(gateway, 1);
  gateway.expire("lobby");
  publishAll(gateway, 2, 3);
  const fresh = (await connected()).join("lobby", { since: "c2" });
  const seen = [transcript(fresh)];
  const expired = (await connected()).join("lobby", { since: "c0", last: 2 });
  seen.push(transcript(expired));
  await roundTrips();
  assert.deepEqual(seen, [[3], ["gap", 2, 3]]);
  assert.deepEqual([(await fresh.ready).recovered, (await expired.ready).recovered], [true, false]);
});

test("tells each handle whether its `last` was cut short", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  publishAll(gateway, 1);
  gateway.expire("lobby");
  publishAll(gateway, 2, 3);
  const client = await connected();
  const rooms = [client.join("lobby", { last: 3 })];
  await roundTrips();
  rooms.push(client.join("lobby", { last: 2 }), client.join("lobby", { last: 3 }), client.join("lobby"));
  rooms.push((await connected()).join("lobby", { last: 2 }));
  await roundTrips();
  const answers = await Promise.all(rooms.map((room) => room.ready));
  assert.deepEqual(
    answers.map((answer) => answer.truncated),
    [true, undefined, true, undefined, undefined],
  );
});

test("reports only what changed in presence across a reconnect", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  gateway.others = new Set(["bo", "cy", "di"]);
  const room = (await connected()).join("lobby", { presence: true });
  const [online, offline] = ["online", "offline"].map((name) => record(room, name, ({ user }) => user));
  await roundTrips();
  await goDown();
  gateway.others = new Set(["bo", "di", "ed"]);
  await comeBack();
  assert.deepEqual([online, offline], [["bo", "cy", "di", "ed"], ["cy"]]);
  assert.deepEqual([...room.users.keys()], ["bo", "di", "ed"]);
});

test("trusts a presence push over a list that was still loading", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  gateway.others = new Set(["bo", "cy", "di"]);
  gateway.refuse = ({ op, after }) => void (op === "presence" && after && gateway.setPresent("lobby", "bo", false));
  const room = (await connected()).join("lobby", { presence: true });
  await roundTrips();
  assert.deepEqual([...room.users.keys()], ["cy", "di"]);
});

test("gives two parts of a page their own replay, presence and leave", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  gateway.others = new Set(["bo"]);
  publishAll(gateway, 1, 2, 3);
  const client = await connected();
  const badge = client.join("lobby", { last: 1 });
  const [inBadge, onlineInBadge] = [transcript(badge), record(badge, "online")];
  await roundTrips();

  const panel = client.join("lobby", { last: 2, presence: true });
  const online = record(panel, "online", ({ user }) => user);
  const listenAfterReady = panel.ready.then(() => transcript(panel));
  publishAll(gateway, 4);
  await roundTrips();
  badge.leave();
  badge.leave();
  publishAll(gateway, 5);
  await roundTrips();
  assert.deepEqual(
    [inBadge, await listenAfterReady],
    [
      [3, 4],
      [2, 3, 4, 5],
    ],
  );
  assert.deepEqual([onlineInBadge, online], [[], ["bo"]]);

  panel.leave();
  await roundTrips();
  assert.equal(gateway.socket.rooms.size, 0);
});

for (const state of ["connecting", "connected", "reconnecting"]) {
  for (const pause of [0, LATENCY / 2, LATENCY + 1, 3 * LATENCY]) {
    test(`joins, leaves and joins again while ${state}, ${pause} ms apart`, async (t) => {
      const { connect, gateway, pass, roundTrips } = rig(t);
      publishAll(gateway, 1, 2);
      const client = connect();
      if (state !== "connecting") await roundTrips();
      if (state === "reconnecting") gateway.socket.cut();
      const first = client.join("lobby", { last: 2 });
      await pass(pause);
      first.leave();
      const afterLeaving = transcript(first);
      await pass(pause);
      const seen = transcript(client.join("lobby", { last: 1 }));
      await pass(2000);
      publishAll(gateway, 3);
      await roundTrips();
      assert.deepEqual([afterLeaving, seen], [[], [2, 3]]);
    });
  }
}

test("a listener that throws breaks nothing else, and one that is removed hears no more", async (t) => {
  const { connect, gateway, roundTrips } = rig(t);
  const logged = t.mock.method(console, "error", () => {});
  const client = connect();
  const room = client.join("lobby");
  client.on("state", () => assert.fail("from a state listener"));
  const off = room.on("message", () => assert.fail("from a message listener"));
  const seen = transcript(room);
  await roundTrips();
  publishAll(gateway, 1);
  await roundTrips();
  off();
  publishAll(gateway, 2);
  await roundTrips();
  assert.deepEqual([seen, logged.mock.callCount()], [[1, 2], 3]);
});

test("reports a refused join to the room, or else to the client", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  const client = await connected();
  gateway.refuse = ({ room }) => ({ code: "forbidden", message: room });
  const watched = client.join("watched");
  const errors = [watched, client].map((source) => record(source, "error", (error) => error.message));
  const ready = follow(watched.ready);
  client.join("unwatched");
  await roundTrips();
  assert.deepEqual([ready.state, errors], ["forbidden", [["watched"], ["unwatched"]]]);
});

test("retries a join for as long as the gateway is unavailable", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const client = await connected();
  gateway.refuse = () => ({ code: "unavailable" });
  const ready = follow(client.join("lobby").ready);
  await pass(300_000);
  gateway.refuse = () => undefined;
  await pass(21_000);
  assert.equal(ready.state, "resolved");
});

test("does not rejoin a room that it was put out of, or lost the right to", async (t) => {
  const { connected, gateway, roundTrips, goDown, comeBack } = rig(t);
  const client = await connected();
  const left = ["banned", "revoked"].map((name) => record(client.join(name), "left", ({ reason }) => reason));
  await roundTrips();
  gateway.socket.push({ op: "left", room: "banned", reason: "banned" });
  await roundTrips();
  gateway.refuse = ({ op }) => op === "join" && { code: "forbidden" };
  for (let i = 0; i < 2; i++) {
    await goDown();
    await comeBack();
  }
  assert.deepEqual(left, [["banned"], ["forbidden"]]);
  assert.deepEqual(
    gateway.received("join").map(({ room }) => room),
    ["banned", "revoked", "revoked"],
  );
});

test("accepts a join that the backend made, and hears direct messages", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  const client = await connected();
  const direct = record(client, "direct", ({ data }) => data);
  let seen;
  client.on("joined", ({ room }) => (seen = transcript(client.join(room))));
  gateway.socket.rooms.set("lobby", {});
  gateway.socket.push({ op: "joined", room: "lobby", reason: "added", cursor: "c0" });
  publishAll(gateway, "welcome");
  gateway.socket.push({ op: "direct", data: "psst" });
  await roundTrips();
  assert.deepEqual([seen, direct, gateway.received("join")], [["welcome"], ["psst"], []]);
});

test("stays in a room that the backend added it to, though history and presence are refused", async (t) => {
  const { connected, gateway, roundTrips } = rig(t);
  const client = await connected();
  gateway.refuse = () => ({ code: "forbidden" });
  gateway.socket.rooms.set("lobby", {});
  gateway.socket.push({ op: "joined", room: "lobby", reason: "added", cursor: "c0" });
  await roundTrips();
  const seen = transcript(client.join("lobby", { last: 10, presence: true }));
  publishAll(gateway, "welcome");
  await roundTrips();
  assert.deepEqual(seen, ["welcome"]);
});

for (let seed = 1; seed <= 30; seed++) {
  test(`through random faults, sees all once and in order (seed ${seed})`, async (t) => {
    const { connected, gateway, pass, roundTrips, fire } = rig(t, seed);
    const roll = chance(seed + 1000);
    gateway.rate = 20;
    const client = await connected();
    const room = client.join("lobby", { presence: true });
    const seen = transcript(room);
    await roundTrips();
    const outcomes = new Map();
    const visitors = [];
    const visits = [];
    const steps = [
      (n) => outcomes.set(n, follow(room.publish(n))),
      (n) => outcomes.set(n, follow(room.publish(n))),
      (n) => gateway.publish("lobby", -n),
      (n) => gateway.setPresent("lobby", `user${n % 7}`, roll() < 0.5),
      () => {
        visitors.push(client.join("lobby", { last: 3 }));
        visits.push(transcript(visitors.at(-1)));
      },
      () => visitors.pop()?.leave(),
      () => roll() < 0.4 && gateway.socket.cut(),
      () => roll() < 0.1 && gateway.socket.sever(),
      () => fire("online"),
    ];
    const refusals = [{ code: "unavailable" }, { code: "rate_limited", retry_after_ms: 30 }];
    // When a refusal is lost with its link, the client cannot know that later messages have overtaken that one.
    const mayComeLate = new Set();
    gateway.refuse = ({ op, data }) => {
      const refusal = op !== "hello" && refusals[Math.floor(roll() * 30)];
      const { socket } = gateway;
      if (refusal) setTimeout(() => socket.severed && mayComeLate.add(data), LATENCY);
      return refusal;
    };
    for (let n = 1; n <= 300; n++) {
      steps[Math.floor(roll() * steps.length)](n);
      await pass(roll() < 0.02 ? 12_000 : Math.floor(roll() * 3 * LATENCY));
    }
    gateway.refuse = () => undefined;
    await pass(120_000);

    const stored = gateway.stored("lobby");
    const own = stored.filter((n) => n > 0);
    assert.deepEqual(seen, stored);
    assert.equal(new Set(own).size, own.length);
    const ordered = own.filter((n) => !mayComeLate.has(n));
    assert.deepEqual(
      ordered,
      ordered.toSorted((a, b) => a - b),
    );
    for (const visit of visits) {
      const heard = visit[0] === "gap" ? visit.slice(1) : visit;
      assert.deepEqual(heard, stored.slice(stored.indexOf(heard[0])).slice(0, heard.length));
    }
    for (const [n, { state }] of outcomes) {
      assert.notEqual(state, "pending");
      if (state !== "unavailable") assert.equal(own.includes(n), state === "resolved", `${n} is ${state}`);
    }
    assert.deepEqual(new Set(room.users.keys()), gateway.others);
  });
}
