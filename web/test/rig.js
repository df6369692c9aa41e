// Puts a client in a world whose clock, chance, network and page events a test controls.

import FakeTimers from "@sinonjs/fake-timers";
import { connect } from "../client.js";
import { FakeGateway } from "./fake-gateway.js";
import { LATENCY } from "./fake-network.js";

/** The one transport that the rig's proxy lets through, and that its clients use, unless a test says otherwise. */
export const settings = { transport: "websocket" };

/** A message arrives once all promise callbacks have run, as on a real channel, but before the fake clock moves on. */
class PromptChannel {
  port1 = { close() {} };
  port2 = { postMessage: () => process.nextTick(() => this.port1.onmessage()) };
}

/** Returns a seeded stand-in for Math.random. */
export function chance(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** Returns something of the shape of a token. */
export const token = (serial = 0) => `header.claims${serial}.signature`;

export function rig(t, seed = 1) {
  const clock = FakeTimers.install({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
  const gateway = new FakeGateway();
  gateway.proxy = (kind) => kind !== "post" && kind !== settings.transport && 404;
  const listeners = new Set();
  const clients = [];
  t.mock.method(Math, "random", chance(seed));
  Object.assign(globalThis, {
    WebSocket: gateway.WebSocket,
    fetch: gateway.fetch,
    MessageChannel: PromptChannel,
    document: { hidden: false },
    addEventListener: (type, listener) => listeners.add({ type, listener }),
    removeEventListener(type, listener) {
      for (const entry of listeners) if (entry.type === type && entry.listener === listener) listeners.delete(entry);
    },
  });
  t.after(async () => {
    for (const client of clients) client.close();
    await world.roundTrips();
    clock.uninstall();
  });

  const world = {
    clock,
    gateway,
    listeners,
    pass: (ms) => clock.tickAsync(ms),
    /** Leaves time for several round trips. */
    roundTrips: () => clock.tickAsync(20 * LATENCY),
    fire(type) {
      for (const entry of [...listeners]) if (entry.type === type) entry.listener({ type });
    },
    connect(options = { user: "ada" }) {
      clients.push(connect("wss://gateway.test/ws", { transports: [settings.transport], ...options }));
      return clients.at(-1);
    },
    async connected(options) {
      const client = world.connect(options);
      await world.roundTrips();
      return client;
    },
    async goDown() {
      gateway.up = false;
      gateway.socket.cut();
      await clock.tickAsync(0);
    },
    async comeBack() {
      gateway.up = true;
      world.fire("online");
      await world.roundTrips();
    },
  };
  return world;
}

/** Collects the events of one name, each passed through pick. */
export function record(source, name, pick = (event) => event) {
  const events = [];
  source.on(name, (event) => events.push(pick(event)));
  return events;
}

/** Collects the data of a room's messages, with "gap" for each gap. */
export function transcript(room) {
  const lines = record(room, "message", (message) => message.data);
  room.on("gap", () => lines.push("gap"));
  return lines;
}

/** Follows a promise: `state` is "pending", "resolved" or the error's code. */
export function follow(promise) {
  const outcome = { state: "pending" };
  promise.then(
    (value) => Object.assign(outcome, { state: "resolved", value }),
    (error) => Object.assign(outcome, { state: error.code ?? error.name, error }),
  );
  return outcome;
}
