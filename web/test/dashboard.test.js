// The dashboard's parts that need no page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fieldsOf, laidOut, partsOf } from "../dashboard/json-source.js";
import { Traffic } from "../dashboard/traffic.js";

test("JSON is taken apart as it was written", () => {
  const source = ' { "a\\"" : [1.0, "],\\\\", {}] , "b":{"c":1e400} }\n';
  assert.deepEqual(fieldsOf(source), { 'a"': '[1.0, "],\\\\", {}]', b: '{"c":1e400}' });
  assert.deepEqual(partsOf('[1.0, "],\\\\", {}]'), ["1.0", '"],\\\\"', "{}"]);
  assert.deepEqual(partsOf("[ ]"), []);
});

test("JSON is indented like JSON.stringify, unless it nests too deeply", () => {
  const value = { list: [1, [], {}, { "a:b": "x, y" }], text: "long enough to need more than one line" };
  assert.equal(laidOut(JSON.stringify(value)), JSON.stringify(value, null, 2));
  const deep = "[".repeat(127) + "]".repeat(127);
  assert.equal(laidOut(deep), deep);
});

test("rates cover the time between two readings, an outage and a restart", (t) => {
  t.mock.timers.enable({ apis: ["Date"], now: 1e12 });
  const traffic = new Traffic();
  /** @param {number} seconds @param {object} [reading] */
  function after(seconds, reading) {
    t.mock.timers.tick(seconds * 1000);
    const rest = { name: "a", started_at: "first", connections: 1, deliveries: 0, publishes_per_second: 7 };
    traffic.record(reading && [/** @type {any} */ ({ ...rest, ...reading })]);
    const { publishes, publishes_per_second: rate } = traffic.samples.at(-1) ?? {};
    return [publishes, rate];
  }
  assert.deepEqual(after(0, { publishes: 1000, uptime_ms: 50_000 }), [0, 7]);
  assert.deepEqual(after(2, { publishes: 1600, uptime_ms: 52_000 }), [600, 300]);
  assert.deepEqual(after(1), [undefined, undefined]);
  assert.deepEqual(after(59, { publishes: 2200, uptime_ms: 112_000 }), [600, 10]);
  assert.deepEqual(after(5, { publishes: 40, uptime_ms: 4000, started_at: "second" }), [40, 10]);
  assert.equal(
    traffic.samples.reduce((sum, { publishes = 0 }) => sum + publishes, 0),
    1240,
  );
});
