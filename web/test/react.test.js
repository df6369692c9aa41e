import assert from "node:assert/strict";
import { test } from "node:test";
import { JSDOM } from "jsdom";
import { rig, transcript } from "./rig.js";

const { window } = new JSDOM();
Object.assign(globalThis, { window, document: window.document, IS_REACT_ACT_ENVIRONMENT: true });
globalThis.navigator ??= window.navigator;
const { act, createElement, StrictMode } = await import("react");
const { createRoot, hydrateRoot } = await import("react-dom/client");
const { renderToString } = await import("react-dom/server");
const { useClient, useConnectionState, useMessages, usePresence, useRoomState } = await import("../react.js");

function Chat({ name = "lobby", user = "ada", keep, shared }) {
  const client = useClient(shared ? null : "wss://gateway.test/ws", { user }) ?? shared;
  const { messages, loading, missed, error } = useMessages(client, name, { last: 3, keep });
  const { state, synced } = useRoomState(client, name);
  return JSON.stringify({
    connection: useConnectionState(client),
    messages: messages.map(({ data, edited }) => (edited ? `${data}*` : data)),
    users: usePresence(client, name).users.map(({ user, status }) => (status ? `${user}:${status}` : user)),
    state: Object.fromEntries(state),
    ...{ loading, missed, synced, error: error?.code },
  });
}

const app = (props) => createElement(StrictMode, null, createElement(Chat, props));

/** Any complaint of React's fails the test. */
function page(t) {
  const world = rig(t);
  const complaints = t.mock.method(console, "error");
  const container = window.document.createElement("div");
  let root;
  async function step(action) {
    await act(async () => void (await action()));
    await act(world.roundTrips);
    assert.equal(complaints.mock.callCount(), 0);
  }
  return {
    ...world,
    container,
    step,
    render: (props) => step(() => (root ??= createRoot(container)).render(app(props))),
    hydrate: () => step(() => (root = hydrateRoot(container, app(), { onRecoverableError: console.error }))),
    unmount: () => step(() => root.unmount()),
    shows(expected) {
      const shown = JSON.parse(container.textContent);
      assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, shown[key]])), expected);
    },
  };
}

test("under StrictMode, shows each message once, with its changes, and leaves nothing open", async (t) => {
  const { gateway, render, step, shows, unmount, clock } = page(t);
  for (const data of "abcd") gateway.publish("lobby", data);
  await render({ keep: 4 });
  shows({ connection: "connected", messages: ["b", "c", "d"], loading: false });
  assert.equal(gateway.sockets.length, 1);
  await step(() => {
    gateway.change("lobby", "c3", "C");
    gateway.change("lobby", "c1", "not shown");
    gateway.change("lobby", "c4");
    gateway.publish("lobby", "typing", { volatile: true });
    for (const data of "efg") gateway.publish("lobby", data);
  });
  shows({ messages: ["C*", "e", "f", "g"] });
  await step(() => gateway.publish("lobby", undefined, { op: "purged" }));
  shows({ messages: [] });
  await unmount();
  assert.deepEqual([gateway.socket.closed, clock.countTimers()], [true, 0]);
});

test("is right again after an outage that history does not cover", async (t) => {
  const { gateway, render, step, shows, goDown, comeBack, unmount } = page(t);
  gateway.others = new Set(["bo", "cy"]);
  gateway.publish("lobby", "old");
  for (const slot of ["tea", "rice"]) gateway.setSlot("lobby", slot, 1);
  await render();
  shows({ messages: ["old"], users: ["bo", "cy"], state: { tea: 1, rice: 1 }, synced: true });
  await step(goDown);
  shows({ connection: "reconnecting", messages: ["old"], synced: false });
  gateway.publish("lobby", "lost");
  gateway.expire("lobby");
  gateway.publish("lobby", "new");
  gateway.setSlot("lobby", "rice", null);
  gateway.others.delete("cy");
  gateway.statuses.set("bo", "away");
  await step(comeBack);
  shows({
    connection: "connected",
    messages: ["new"],
    users: ["bo:away"],
    state: { tea: 1 },
    synced: true,
    missed: false,
  });
  await unmount();
});

test("follows its arguments, and reports gaps and refusals", async (t) => {
  const { gateway, render, step, shows, goDown, comeBack, unmount } = page(t);
  gateway.publish("lobby", "in the lobby");
  await render();
  await render({ name: "live:game" });
  assert.deepEqual([...gateway.socket.rooms.keys()], ["live:game"]);
  await step(() => gateway.publish("live:game", "goal"));
  await step(goDown);
  await step(comeBack);
  shows({ messages: ["goal"], missed: true });
  await step(() => gateway.socket.push({ op: "left", room: "live:game", reason: "removed" }));
  shows({ error: "forbidden", synced: false });

  gateway.refuse = ({ op }) => op === "join" && { code: "limit_reached" };
  await render({ user: "bo" });
  shows({ error: "limit_reached", messages: [], loading: false });
  assert.deepEqual(
    gateway.sockets.filter(({ closed }) => !closed).map(({ user }) => user),
    ["bo"],
  );
  await unmount();
});

for (const when of ["before", "after"]) {
  test(`says why when the client is closed ${when} the join`, async (t) => {
    const { gateway, render, step, shows, unmount } = page(t);
    gateway.others.add("bo");
    if (when === "before") gateway.refuse = () => ({ code: "unauthorized", close: 4401 });
    await render();
    if (when === "after") {
      shows({ users: ["bo"], synced: true, error: undefined });
      await step(() => gateway.socket.end(4401));
    }
    shows({ connection: "closed", error: "unauthorized", users: [], loading: false, synced: false });
    await unmount();
  });
}

test("under StrictMode, shares a client from `connect` with the rest of the page, and leaves it open", async (t) => {
  const { gateway, connected, render, step, shows, unmount } = page(t);
  gateway.publish("lobby", "a");
  gateway.setSlot("lobby", "tea", 1);
  const shared = await connected();
  const seen = transcript(shared.join("lobby"));
  await step(() => {});
  await render({ shared });
  await step(() => gateway.publish("lobby", "b"));
  shows({ connection: "connected", messages: ["a", "b"], state: { tea: 1 }, synced: true, error: undefined });
  await unmount();
  await step(() => gateway.publish("lobby", "c"));
  assert.deepEqual([seen, gateway.sockets.length], [["b", "c"], 1]);
});

test("renders on a server without connecting, and hydrates", async (t) => {
  const { gateway, container, roundTrips, hydrate, shows, unmount } = page(t);
  gateway.publish("lobby", "hi");
  container.innerHTML = renderToString(app());
  await roundTrips();
  shows({ connection: "connecting", messages: [], loading: true });
  assert.equal(gateway.sockets.length, 0);
  await hydrate();
  shows({ connection: "connected", messages: ["hi"] });
  await unmount();
});
