// What only the choice of a transport and the fallback's own wire add. over-sse.test.js has the rest.

import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "../client.js";
import { LATENCY } from "./fake-network.js";
import { follow, record, rig, token, transcript } from "./rig.js";

/** A client with the default transports, behind a proxy that puts these obstacles in their way. */
function behind(t, obstacles, options) {
  const world = rig(t);
  const attempts = [];
  world.gateway.proxy = (kind) => {
    attempts.push(kind);
    return obstacles[kind]?.shift ? obstacles[kind].shift() : obstacles[kind];
  };
  const client = world.connect({ transports: undefined, ...options });
  return { ...world, attempts, client, states: record(client, "state"), errors: record(client, "error") };
}

test("makes no HTTP request while WebSocket works", async (t) => {
  const { client, attempts, roundTrips } = behind(t, {});
  client.publish("lobby", 1);
  await roundTrips();
  assert.deepEqual([client.state, client.transport, attempts], ["connected", "websocket", ["websocket"]]);
});

for (const [obstacle, delay] of [
  [403, 0],
  ["hold", 5000],
  ["mute", 5000],
]) {
  test(`falls back without a fuss after ${delay} ms when a WebSocket gets ${obstacle}`, async (t) => {
    const ask = t.mock.fn(token);
    const { client, states, errors, pass } = behind(t, { websocket: obstacle }, { token: ask });
    await pass(delay + 5 * LATENCY);
    assert.deepEqual([client.transport, states, errors], ["sse", ["connecting", "connected"], []]);
    assert.equal(ask.mock.callCount(), 1);
  });
}

test("falls back where there is no WebSocket", async (t) => {
  const { client, roundTrips } = behind(t, {});
  globalThis.WebSocket = undefined;
  await roundTrips();
  assert.deepEqual([client.state, client.transport], ["connected", "sse"]);
});

test("tries WebSocket first at every reconnect, and resumes from one transport to the other", async (t) => {
  const { client, gateway, roundTrips, goDown, comeBack } = behind(t, { websocket: [403, undefined, 403] });
  const seen = transcript(client.join("lobby"));
  await roundTrips();
  for (let i = 0; i < 3; i++) {
    await goDown();
    gateway.publish("lobby", client.transport);
    await comeBack();
  }
  assert.deepEqual([seen, client.transport], [["sse", "websocket", "sse"], "websocket"]);
});

test("gives a slow WebSocket more time at later attempts, when nothing else works", async (t) => {
  const { attempts, pass } = behind(t, { websocket: "hold", sse: 404 });
  Math.random.mock.mockImplementation(() => 0);
  await pass(5000 + 5000 + 10_000 + 15_000 + 20_000 - 100);
  assert.equal(attempts.filter((kind) => kind === "sse").length, 4);
  await pass(20_200);
  assert.equal(attempts.filter((kind) => kind === "sse").length, 6);
});

test("does not fall back from a refusal by the gateway itself", async (t) => {
  const { gateway, attempts, pass } = behind(t, {});
  gateway.refuse = () => ({ code: "too_large", close: 1009 });
  await pass(5000);
  assert.deepEqual([...new Set(attempts)], ["websocket"]);
});

test("keeps to `transports`, and refuses a list that makes no sense", async (t) => {
  const { client, attempts, roundTrips } = behind(t, { sse: 404 }, { transports: ["sse", "websocket"] });
  assert.equal(client.transport, "sse");
  await roundTrips();
  assert.deepEqual([client.transport, attempts], ["websocket", ["sse", "websocket"]]);
  for (const transports of [[], "sse", ["polling"], ["toString"], null]) {
    assert.throws(
      () => connect("ws://gateway.test/ws", { transports }),
      /transports must be a list of "websocket", "sse" or both/,
    );
  }
});

test("reports one error for an attempt in which all transports fail, with what it knows", async (t) => {
  const { errors, pass } = behind(t, { websocket: 403, sse: 404 });
  await pass(2 * LATENCY + 1);
  assert.equal(errors.length, 1);
  assert.match(errors[0].message, /^cannot connect to .*\(sse: status 404\)$/);
});

test("says so when the stream opens but no POST gets through", async (t) => {
  const { errors, pass } = behind(t, { websocket: 403, post: 405 });
  await pass(10_100);
  assert.match(errors[0].message, /sse: .*POST/);
});

async function overStream(t, obstacles = {}) {
  const world = behind(t, obstacles, { transports: ["sse"] });
  await world.roundTrips();
  world.states.length = 0;
  return world;
}

test("repeats a batch that failed or lost its answer, and nothing is doubled or reordered", async (t) => {
  const obstacles = {};
  const { client, gateway, states, pass } = await overStream(t, obstacles);
  obstacles.post = ["lose", 502, "lose", undefined, 503, 404, 429, "lose"];
  const numbers = [...Array(20).keys()];
  for (const n of numbers) {
    client.publish("lobby", n, { volatile: true });
    await pass(50);
  }
  await pass(2000);
  assert.deepEqual([gateway.received("publish").map(({ data }) => data), states, obstacles.post], [numbers, [], []]);
});

for (const obstacle of ["hold", 502, 410]) {
  test(`reconnects when POSTs get ${obstacle} for 10 s, though the stream is fine`, async (t) => {
    const obstacles = {};
    const { client, gateway, states, pass } = await overStream(t, obstacles);
    obstacles.post = obstacle;
    const outcome = follow(client.publish("lobby", "once"));
    await pass(9999);
    assert.deepEqual(states, []);
    await pass(1);
    obstacles.post = undefined;
    await pass(1100);
    assert.deepEqual([states, outcome.state], [["reconnecting", "connected"], "resolved"]);
    assert.deepEqual(gateway.stored("lobby"), ["once"]);
  });
}

test("waits for as long as the stream is busy", async (t) => {
  const obstacles = {};
  const { client, states, pass } = await overStream(t, obstacles);
  obstacles.post = 429;
  const outcome = follow(client.publish("lobby", 1));
  await pass(60_000);
  obstacles.post = undefined;
  await pass(1100);
  assert.deepEqual([states, outcome.state], [[], "resolved"]);
});

test("hears of a kick that is still on its way when a POST finds the stream gone", async (t) => {
  const { client, gateway, pass } = await overStream(t, { post: [undefined, 410] });
  follow(client.publish("lobby", 1));
  await pass(1000);
  gateway.socket.end(4410);
  await pass(60_000);
  assert.deepEqual([client.state, gateway.sockets.length], ["closed", 1]);
});

test("puts at most 64 KiB in a batch, and a larger frame in one of its own", async (t) => {
  const { client, gateway, roundTrips } = behind(t, { websocket: 403 });
  gateway.maxMessage = 1 << 20;
  const sizes = [30_000, 30_000, 30_000, 100_000, 1000, 1000];
  for (const size of sizes) client.publish("lobby", "é".repeat(size / 2));
  await roundTrips();
  const thousands = gateway.socket.batches.map((size) => Math.floor(size / 1000));
  assert.deepEqual([thousands, gateway.stored("lobby").length], [[0, 60, 30, 100, 2], sizes.length]);
});

test("answers a ping with an empty batch, also while another is on its way", async (t) => {
  const { client, gateway, pass, roundTrips } = await overStream(t);
  client.publish("lobby", 1);
  await pass(LATENCY + 1);
  gateway.socket.peer.write(": ping\n\n");
  await roundTrips();
  assert.deepEqual(gateway.socket.batches.map(Boolean), [true, true, false]);
});

test("reads events however they are cut up, and leaves out one that is cut short", async (t) => {
  const { client, gateway, pass } = await overStream(t);
  const seen = record(client, "direct", ({ data }) => data);
  const event = (data) => `data: ${JSON.stringify({ op: "direct", data })}\n\n`;
  for (const byte of Buffer.from(event("é🙂\u2028\n\ndata: 1"))) gateway.socket.peer.write([byte]);
  gateway.socket.peer.write(event(2) + ": comment\n\n" + event(3) + event(4).trim());
  gateway.socket.cut();
  await pass(0);
  assert.deepEqual(seen, ["é🙂\u2028\n\ndata: 1", 2, 3]);
});

test("lets whoever awaits a reply add listeners before the next push in the same chunk", async (t) => {
  const { client, gateway, roundTrips } = await overStream(t);
  gateway.publish("lobby", "replayed");
  let chunk = "";
  const write = t.mock.method(gateway.socket.peer, "write", (text) => (chunk += text));
  const room = client.join("lobby", { last: 1 });
  let seen;
  room.ready.then(async () => {
    for (let i = 0; i < 50; i++) await null; // as through layers of async functions
    seen = transcript(room);
  });
  await roundTrips();
  write.mock.restore();
  gateway.socket.peer.write(chunk);
  await roundTrips();
  assert.deepEqual(seen, ["replayed"]);
});

test("posts what was published just before a close, and then leaves nothing behind", async (t) => {
  const { client, gateway, clock, pass, roundTrips } = await overStream(t);
  follow(client.publish("lobby", 1));
  await pass(1);
  follow(client.publish("lobby", 2));
  client.close();
  await roundTrips();
  assert.deepEqual([gateway.stored("lobby"), gateway.socket.closed, clock.countTimers()], [[1, 2], true, 0]);
});

test("opens the stream beside the socket's path, with its query", async (t) => {
  const { gateway, roundTrips } = rig(t);
  gateway.proxy = () => {};
  for (const [socket, stream] of Object.entries({
    "ws://gateway.test:81/ws": "http://gateway.test:81/events?duplex=1",
    "https://app.test/push/ws?region=eu": "https://app.test/push/events?region=eu&duplex=1",
  })) {
    const client = connect(socket, { transports: ["sse"] });
    await roundTrips();
    client.close();
    assert.equal(String(gateway.socket.url), stream);
  }
});
