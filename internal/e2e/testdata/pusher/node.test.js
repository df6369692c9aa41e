import assert from "node:assert/strict";
import { test } from "node:test";
import Echo from "laravel-echo";
import Pusher from "pusher-js";
import { gateways, key, origin, server, serverWith, setting, until, webhooks } from "./backend.js";
import { next, optionsFor, subscribed } from "./clients.js";

/** @typedef {import("node:test").TestContext} TestContext */

/**
 * @param {TestContext} t
 * @param {string} user
 * @param {number} node
 */
function connect(t, user, node, appKey = key) {
  const client = new Pusher(appKey, optionsFor(gateways[node], `${origin}/as/${user}`));
  t.after(() => client.disconnect());
  return client;
}

/**
 * @param {Pusher} client
 * @param {string} name
 */
const join = (client, name) => subscribed(/** @type {import("pusher-js").PresenceChannel} */ (client.subscribe(name)));

/** @param {Promise<{ json(): Promise<unknown> }>} call */
const answerOf = async (call) => (await call).json();

test("public, private and encrypted channels get events, but not the excluded socket", async (t) => {
  const client = connect(t, "ada", 1);
  for (const name of ["news", "private-orders", "private-encrypted-diary"]) {
    const received = next(await join(client, name), "update");
    await server.trigger(name, "update", "excluded", { socket_id: client.connection.socket_id });
    await server.trigger(name, "update", { text: "héllo </>" });
    assert.deepEqual((await received)[0], { text: "héllo </>" });
  }
});

test("members see each other and their client events, and the backend hears of it all", async (t) => {
  const name = "presence-room";
  const ada = await join(connect(t, "ada", 0), name);
  const added = next(ada, "pusher:member_added");
  const bobsClient = connect(t, "bob", 1);
  const bob = await join(bobsClient, name);
  assert.deepEqual(await added, [{ id: "bob", info: { name: "BOB" } }]);
  assert.deepEqual([bob.members.count, bob.members.me.id, bob.members.get("ada").info], [2, "bob", { name: "ADA" }]);

  const typing = next(ada, "client-typing");
  bob.trigger("client-typing", { on: true });
  assert.deepEqual(await typing, [{ on: true }, { user_id: "bob" }]);

  const params = { filter_by_prefix: "presence-", info: "user_count" };
  assert.deepEqual(await answerOf(server.get({ path: "/channels", params })), {
    channels: { [name]: { user_count: 2 } },
  });
  assert.deepEqual(await answerOf(server.get({ path: `/channels/${name}/users` })), {
    users: [{ id: "ada" }, { id: "bob" }],
  });
  const batch = [{ channel: name, name: "e", data: "1", info: "user_count,subscription_count" }];
  assert.deepEqual(await answerOf(server.triggerBatch(batch)), { batch: [{ user_count: 2, subscription_count: 2 }] });

  const removed = next(ada, "pusher:member_removed");
  bobsClient.disconnect();
  assert.equal((await removed)[0].id, "bob");
  ada.pusher.unsubscribe(name);
  const heard = () => webhooks.filter((e) => e.channel === name).map((e) => `${e.name} ${e.user_id ?? ""}`.trim());
  await until(() => heard().length >= 7);
  assert.deepEqual(heard().sort(), [
    "channel_occupied",
    "channel_vacated",
    "client_event bob",
    "member_added ada",
    "member_added bob",
    "member_removed ada",
    "member_removed bob",
  ]);
});

test("a cache channel gives a miss, and later its last event", async (t) => {
  await next(connect(t, "ada", 0).subscribe("cache-price"), "pusher:cache_miss");
  await server.trigger("cache-price", "price", { euro: 3 });
  assert.deepEqual((await next(connect(t, "bob", 1).subscribe("cache-price"), "price"))[0], { euro: 3 });
});

test("a user who has signed in is sent events, and stays away once terminated", async (t) => {
  const client = connect(t, "cy", 1);
  client.signin();
  await until(() => client.user.serverToUserChannel?.subscribed);
  const note = next(client.user, "note");
  await server.sendToUser("cy", "note", { n: 1 });
  assert.deepEqual((await note)[0], { n: 1 });
  const ended = next(client.connection, "disconnected");
  await server.terminateUserConnections("cy");
  await ended;
});

test("a bad signature or key gets an error, and no reconnect", async (t) => {
  const forger = connect(t, "forger", 0);
  assert.equal((await next(forger.subscribe("private-orders"), "pusher:subscription_error"))[0].status, 401);
  assert.equal(forger.connection.state, "connected");
  await assert.rejects(serverWith("another secret").trigger("news", "update", "forged"), { status: 401 });

  const stranger = connect(t, "ada", 0, "another-key");
  const [[error]] = await Promise.all([next(stranger.connection, "error"), next(stranger.connection, "disconnected")]);
  assert.equal((error.error ?? error).data.code, 4001);
});

test("Laravel Echo listens, joins, whispers and gets notifications", async (t) => {
  const [ada, bob] = ["ada", "bob"].map((user, node) => {
    const options = optionsFor(gateways[node], `${origin}/as/${user}`);
    const echo = new Echo({ broadcaster: "pusher", Pusher, key, withoutInterceptors: true, ...options });
    t.after(() => echo.disconnect());
    return echo;
  });
  const inbox = ada.private("App.Models.User.1");
  await new Promise((resolve) => inbox.subscribed(resolve));
  const shipped = new Promise((resolve) => inbox.listen("OrderShipped", resolve));
  const notified = new Promise((resolve) => inbox.notification(resolve));
  await server.trigger(inbox.name, "App\\Events\\OrderShipped", { id: 1 }, { socket_id: ada.socketId() });
  await server.trigger(inbox.name, "App\\Events\\OrderShipped", { id: 2 });
  await server.trigger(inbox.name, "Illuminate\\Notifications\\Events\\BroadcastNotificationCreated", { id: 3 });
  assert.deepEqual([await shipped, await notified], [{ id: 2 }, { id: 3 }]);

  const room = ada.join("chat.1");
  assert.deepEqual(await new Promise((resolve) => room.here(resolve)), [{ name: "ADA" }]);
  const joining = new Promise((resolve) => room.joining(resolve));
  const whispered = new Promise((resolve) => room.listenForWhisper("typing", resolve));
  const leaving = new Promise((resolve) => room.leaving(resolve));
  await new Promise((resolve) => bob.join("chat.1").here(resolve));
  bob.join("chat.1").whisper("typing", { on: true });
  bob.leave("chat.1");
  assert.deepEqual([await joining, await whispered, await leaving], [{ name: "BOB" }, { on: true }, { name: "BOB" }]);
});

// This comes last, since the node stays drained.
test("a client whose node drains keeps trying to connect", async (t) => {
  const client = connect(t, "ada", 1);
  await join(client, "news");
  const changed = next(client.connection, "state_change");
  const headers = { Authorization: `Bearer ${setting("ADMIN_KEY")}` };
  assert.ok((await fetch(setting("DRAIN_URL"), { method: "POST", headers })).ok);
  assert.equal((await changed)[0].current, "connecting");
});
