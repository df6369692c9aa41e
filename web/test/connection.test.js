import assert from "node:assert/strict";
import { test } from "node:test";
import { HEARTBEAT, LATENCY } from "./fake-network.js";
import { follow, record, rig, token } from "./rig.js";

const HOUR = 3_600_000;

test("reports each state once, and leaves nothing behind when closed", async (t) => {
  const { connect, gateway, pass, roundTrips, clock, listeners } = rig(t);
  const client = connect();
  const states = record(client, "state");
  const errors = record(client, "error");
  await roundTrips();
  assert.equal(client.user, "ada");
  gateway.socket.cut();
  await pass(2000);
  client.close();
  await roundTrips();
  assert.deepEqual(states, ["connecting", "connected", "reconnecting", "connected", "closed"]);
  assert.deepEqual(errors, []);
  assert.equal(clock.countTimers() + listeners.size, 0);
  assert.ok(gateway.socket.closed);
});

test("opens no socket when closed at once", async (t) => {
  const { connect, gateway, pass } = rig(t);
  connect().close();
  await pass(HOUR);
  assert.equal(gateway.sockets.length, 0);
});

test("spreads even the first retry over a whole second", async (t) => {
  const { connect, gateway, pass, roundTrips } = rig(t);
  for (let i = 0; i < 100; i++) connect();
  await roundTrips();
  const cutAt = Date.now();
  for (const socket of [...gateway.sockets]) socket.cut();
  await pass(1100);
  const tenths = gateway.sockets.slice(100).map((socket) => Math.floor((socket.createdAt - cutAt) / 100));
  assert.equal(tenths.length, 100);
  assert.deepEqual([...new Set(tenths)].sort(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test("doubles the longest wait up to 20 s, and starts over after a stable connection", async (t) => {
  const { connected, gateway, pass, goDown, comeBack } = rig(t);
  Math.random.mock.mockImplementation(() => 0.5);
  await connected();
  await goDown();
  await pass(40_000);
  const times = gateway.sockets.slice(1).map((socket) => socket.createdAt);
  const waits = times.slice(1).map((time, i) => time - times[i] - LATENCY);
  assert.deepEqual(waits, [1000, 2000, 4000, 8000, 10_000, 10_000]);

  await comeBack();
  await pass(10_000);
  const cutAt = Date.now();
  gateway.socket.cut();
  await pass(1000);
  assert.equal(gateway.socket.createdAt - cutAt, 500);
});

test("keeps backing off from a gateway that accepts and then drops", async (t) => {
  const { connected, gateway, pass } = rig(t);
  gateway.refuse = () => void setTimeout(() => gateway.socket.end(1011), 100);
  await connected();
  await pass(120_000);
  assert.ok(gateway.sockets.length > 5 && gateway.sockets.length < 25, `${gateway.sockets.length} sockets`);
});

for (const event of ["online", "visibilitychange", "pageshow"]) {
  test(`reconnects at once on ${event}`, async (t) => {
    const { connected, gateway, pass, goDown, fire } = rig(t);
    Math.random.mock.mockImplementation(() => 0.9);
    const client = await connected();
    await goDown();
    await pass(30_000);
    gateway.up = true;
    fire(event);
    await pass(3 * LATENCY);
    assert.equal(client.state, "connected");
  });
}

for (const [code, expected] of Object.entries({
  4401: "unauthorized",
  4403: "forbidden",
  4410: "forbidden",
  4499: "forbidden",
})) {
  test(`never reconnects after ${code}`, async (t) => {
    const { connected, gateway, pass, fire } = rig(t);
    const client = await connected();
    const errors = record(client, "error", (error) => [error.code, error.closeCode, error.message]);
    gateway.socket.push({ op: "error", code: expected, message: "the whole reason" });
    gateway.socket.end(Number(code), "the wh");
    await pass(HOUR);
    fire("online");
    const late = [follow(client.publish("lobby", 1)), follow(client.join("lobby").ready)];
    await pass(HOUR);
    assert.equal(client.state, "closed");
    assert.equal(gateway.sockets.length, 1);
    assert.deepEqual(errors, [[expected, Number(code), "the whole reason"]]);
    for (const { state } of late) assert.equal(state, expected);
  });
}

for (const code of [1000, 1001, 1006, 1009, 4000, 4001, 4002, 4003, 4004, 4500]) {
  test(`reconnects after ${code}`, async (t) => {
    const { connected, gateway, pass } = rig(t);
    const client = await connected({ token });
    gateway.socket.end(code);
    await pass(1100);
    assert.deepEqual([client.state, gateway.sockets.length], ["connected", 2]);
  });
}

test("closes on a malformed hello", async (t) => {
  const { connect, gateway, roundTrips } = rig(t);
  gateway.refuse = () => ({ code: "bad_request" });
  const client = connect({ user: ".." });
  const errors = record(client, "error", (error) => error.code);
  await roundTrips();
  assert.deepEqual([client.state, errors], ["closed", ["bad_request"]]);
});

test("says why it was turned away, and stays away for retry_after_ms", async (t) => {
  const { connect, gateway, pass, fire } = rig(t);
  gateway.refuse = () => ({ code: "limit_reached", retry_after_ms: 5000, close: 4004 });
  const client = connect();
  const errors = record(client, "error", (error) => [error.code, error.closeCode]);
  await pass(4900);
  fire("online");
  await pass(50);
  assert.deepEqual([gateway.sockets.length, errors], [1, [["limit_reached", 4004]]]);
  gateway.refuse = () => undefined;
  await pass(1200);
  assert.equal(client.state, "connected");
});

test("stays on a link that only beats, and sends nothing", async (t) => {
  const { connected, gateway, pass } = rig(t);
  await connected();
  await pass(HOUR);
  assert.deepEqual([gateway.sockets.length, gateway.requests.length], [1, 1]);
});

test("notices a dead link 15 s after a missing beat", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const states = record(await connected(), "state");
  gateway.socket.sever();
  await pass(HEARTBEAT + 14_000);
  assert.deepEqual(states, []);
  await pass(2500);
  assert.deepEqual(states, ["reconnecting", "connected"]);
});

test("where timers fire once a minute, keeps a live link and drops a dead one", async (t) => {
  const { connected, gateway, pass } = rig(t);
  const prompt = globalThis.setTimeout;
  globalThis.setTimeout = Object.assign((action, delay) => {
    const fromClient = new Error().stack.split("\n")[2].includes("/client/");
    return prompt(action, fromClient ? Math.ceil((Date.now() + delay) / 60_000) * 60_000 - Date.now() : delay);
  }, prompt);
  const states = record(await connected(), "state");
  await pass(HOUR);
  assert.deepEqual(states, []);
  gateway.socket.sever();
  await pass(90_000 + 120_000);
  assert.deepEqual(states, ["reconnecting", "connected"]);
});

test("tests the link when the tab comes back", async (t) => {
  const { connected, gateway, pass, fire } = rig(t);
  const states = record(await connected(), "state");
  fire("visibilitychange");
  await pass(11_000);
  assert.deepEqual([states, gateway.received("ping").length], [[], 1]);
  gateway.socket.sever();
  fire("visibilitychange");
  await pass(11_100);
  assert.deepEqual(states, ["reconnecting", "connected"]);
});

for (const skew of [0, HOUR, -HOUR]) {
  test(`renews its token in time, with the gateway's clock ${skew} ms ahead`, async (t) => {
    const { connected, gateway, pass } = rig(t);
    Object.assign(gateway, { tokenLife: 60_000, skew });
    let issued = 0;
    await connected({ token: async () => token(++issued) });
    await pass(130_000);
    assert.equal(gateway.sockets.length, 1);
    assert.deepEqual(
      gateway.received("hello").map((hello) => hello.token),
      [1, 2, 3, 4].map(token),
    );
  });
}

test("does not overflow the timer for a token that lasts a year", async (t) => {
  const { connected, gateway, pass } = rig(t);
  gateway.tokenLife = 365 * 24 * HOUR;
  gateway.refuse = () => void (gateway.socket.expireIn = () => {});
  await connected({ token });
  await pass(HOUR);
  assert.equal(gateway.received("hello").length, 1);
});

test("asks a failing token function again, at sign-in and at renewal", async (t) => {
  const { connect, gateway, pass } = rig(t);
  gateway.tokenLife = 60_000;
  let asked = 0;
  const client = connect({ token: () => (++asked % 2 ? Promise.reject(new Error("backend down")) : token()) });
  const errors = record(client, "error", (error) => error.cause.message);
  await pass(70_000);
  assert.deepEqual([client.state, gateway.sockets.length], ["connected", 1]);
  assert.deepEqual(errors, ["backend down", "backend down"]);
});

test("gives up on a token function that hangs, and asks again", async (t) => {
  const { connect, pass } = rig(t);
  let asked = 0;
  const client = connect({ token: () => (asked++ ? token() : new Promise(() => {})) });
  await pass(21_100);
  assert.equal(client.state, "connected");
});

test("closes when a fixed token expires", async (t) => {
  const { connected, gateway, pass } = rig(t);
  gateway.tokenLife = 60_000;
  const client = await connected({ token: "token" });
  const errors = record(client, "error", (error) => [error.code, error.closeCode]);
  await pass(HOUR);
  assert.deepEqual([client.state, gateway.sockets.length, errors], ["closed", 1, [["unauthorized", 4002]]]);
});

for (const page of ["<html>502 Bad Gateway</html>", "Unauthorized", '{"token":"a.b.c"}', { token: "a.b.c" }]) {
  test(`asks again when the token function gives ${JSON.stringify(page)}`, async (t) => {
    const { connect, gateway, pass } = rig(t);
    gateway.tokenLife = 60_000;
    let asked = 0;
    const client = connect({ token: () => (++asked % 2 ? page : `${token()}\r\n`) });
    const errors = record(client, "error", (error) => /not a token/.test(error.message));
    await pass(70_000);
    assert.deepEqual([client.state, gateway.sockets.length, errors], ["connected", 1, [true, true]]);
    assert.deepEqual(
      gateway.received("hello").map((hello) => hello.token),
      [token(), token()],
    );
  });
}

test("connects anonymously when the token function gives nothing", async (t) => {
  const { connected, gateway } = rig(t);
  for (const nothing of ["", "\n", null, undefined]) {
    assert.equal((await connected({ token: () => nothing })).state, "connected");
    assert.equal(gateway.requests.at(-1).token, undefined);
  }
});

test("names the likely causes while it has never reached the gateway", async (t) => {
  const { connect, gateway, pass, comeBack, goDown } = rig(t);
  const warned = t.mock.method(console, "warn", () => {});
  gateway.up = false;
  const errors = record(connect(), "error", (error) => error.message);
  connect(); // one without a listener
  await pass(10_000);
  assert.match(errors[0], /cannot connect to wss:\/\/gateway.test\/ws: .*address/);
  assert.equal(warned.mock.callCount(), 1);
  await comeBack();
  errors.length = 0;
  gateway.sockets.at(-2).cut();
  await goDown();
  await pass(60_000);
  assert.deepEqual(errors, []);
});
