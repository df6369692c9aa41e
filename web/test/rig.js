// Puts a client in a world whose clock, chance, network and page events a test controls.

import FakeTimers from "@sinonjs/fake-timers";
import { connect } from "../client.js";
import { FakeGateway, LATENCY } from "./fake-gateway.js";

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
  const listeners = new Set();
  const clients = [];
  t.mock.method(Math, "random", chance(seed));
  Object.assign(globalThis, {
    WebSocket: gateway.WebSocket,
    document: { hidden: false },
    addEventListener: (type, listener) => listeners.add({ type, listener }),
    removeEventListener(type, listener) {
      for (const entry of listeners) if (entry.type === type && entry.listener === listener) listeners.delete(entry);
    },
  });
  t.after(() => {
    for (const client of clients) client.close();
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
      clients.push(connect("wss://gateway.test/ws", options));
      return clients.at(-1);
    },
    async connected(options) {
      const client = world.connect(options);
      await world.roundTrips();
      return client;
    },
    goDown() {
      gateway.up = false;
      gateway.socket.cut();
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
