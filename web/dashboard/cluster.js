// Follows the nodes for as long as the tab is signed in, so that charts go on behind other views.

import { get } from "./api.js";
import { poll } from "./poll.js";

/**
 * @typedef {{ connections: number, busy: number, lag_ms: number }} Reactor
 * @typedef {{ name: string, version: string, io_model: string, started_at: string, draining: boolean,
 *   connections: number, rooms: number, goroutines: number, publishes_per_second: number,
 *   deliveries_per_second: number, reactors: Reactor[] }} Reading
 * @typedef {{ name: string, state: "up" | "draining" | "missing" | "gone", reading?: Reading }} Node
 * @typedef {"connections" | "publishes_per_second" | "deliveries_per_second"} Figure
 * @typedef {{ time: number } & Partial<Record<Figure, number>>} Sample Without figures, it is a hole in the charts.
 */

const EVERY_MS = 1000;
const KEPT_SECONDS = 300;
const HOLE_SECONDS = 10;
const MAX_NODES = 1000;

/** Dispatches "change" after each attempt to read the nodes. */
export class Cluster extends EventTarget {
  /** @type {Node[]} In the order of their names. One that has left stays for as long as the charts reach. */ nodes =
    [];
  /** @type {Sample[]} */ samples = [];
  /** Why the latest attempt failed. */ problem = "";
  /** @type {Map<string, number>} When each node was last listed. */ #listedAt = new Map();

  /** @param {AbortSignal} signal */
  constructor(signal) {
    super();
    this.refresh = poll(signal, {
      everyMs: EVERY_MS,
      whileHidden: true,
      load: () => get("/nodes", { limit: MAX_NODES }),
      show: (page) => this.#read(page),
      fail: (error) => this.#record({}, error.message),
    });
  }

  /** @param {import("./api.js").Page<Reading>} page */
  #read({ items, missing_nodes: missing = [] }) {
    const now = Date.now() / 1000;
    for (const name of [...items.map((item) => item.name), ...missing]) this.#listedAt.set(name, now);
    for (const [name, time] of this.#listedAt) if (time < now - KEPT_SECONDS) this.#listedAt.delete(name);
    this.nodes = [...this.#listedAt.keys()].sort().map((name) => {
      const reading = items.find((item) => item.name === name);
      if (reading) return { name, reading, state: reading.draining ? "draining" : "up" };
      return { name, state: missing.includes(name) ? "missing" : "gone" };
    });

    const total = (/** @type {Figure} */ figure) => items.reduce((sum, item) => sum + item[figure], 0);
    this.#record({
      connections: total("connections"),
      publishes_per_second: total("publishes_per_second"),
      deliveries_per_second: total("deliveries_per_second"),
    });
  }

  /** @param {Omit<Sample, "time">} figures */
  #record(figures, problem = "") {
    const time = Date.now() / 1000;
    this.samples = this.samples.filter((sample) => sample.time > time - KEPT_SECONDS && sample.time < time);
    const previous = this.samples.at(-1);
    if (previous && time - previous.time > HOLE_SECONDS) this.samples.push({ time: time - 1 });
    this.samples.push({ time, ...figures });
    this.problem = problem;
    this.dispatchEvent(new Event("change"));
  }
}
