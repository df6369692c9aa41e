// Follows the nodes and the store for as long as the tab is signed in, so that charts go on behind other views.

import { get } from "./api.js";
import { poll } from "./poll.js";
import { KEPT_SECONDS, Traffic } from "./traffic.js";

/**
 * @typedef {{ connections: number, busy: number, lag_ms: number }} Reactor
 * @typedef {"starting" | "ready" | "unwritable" | "catching_up" | "draining"} Status
 * @typedef {{ name: string, version: string, io_model: string, started_at: string, uptime_ms: number, status?: Status,
 *   draining: boolean, connections: number, rooms: number, goroutines: number, publishes: number, deliveries: number,
 *   publishes_per_second: number, deliveries_per_second: number, reactors: Reactor[] }} Reading
 * @typedef {{ name?: string, last_heard_at?: string, holds_copy: boolean }} Absence
 * @typedef {{ name: string, state: Status | "missing" | "gone", reading?: Reading, absence?: Absence }} Node
 * @typedef {{ bytes: number, max_bytes: number }} Use
 * @typedef {{ status: "up" | "degraded" | "down", cause?: string, external: boolean, streams: number,
 *   streams_down: number, copies?: number, copies_up?: number, history?: Use, fullest_stream?: Use, state?: Use,
 *   bans?: Use }} Store
 */

const NODES_EVERY_MS = 1000;
const STORE_EVERY_MS = 2000;
const MAX_NODES = 1000;

/** Dispatches "change" after each attempt to read the nodes or the store. */
export class Cluster extends EventTarget {
  /** @type {Node[]} In the order of their names. One that has left stays for as long as the charts reach. */ nodes =
    [];
  /** @type {Store | undefined} */ store;
  traffic = new Traffic();
  /** Why the latest attempt to read the nodes failed. */ problem = "";
  /** The same for the store. */ storeProblem = "";
  /** @type {Map<string, number>} When each node last answered. */ #answeredAt = new Map();

  /** @param {AbortSignal} signal */
  constructor(signal) {
    super();
    this.refresh = poll(signal, {
      everyMs: NODES_EVERY_MS,
      whileHidden: true,
      load: () => get("/nodes", { limit: MAX_NODES }),
      show: (page) => this.#readNodes(page),
      fail: ({ message }) => this.#record(undefined, message),
    });
    poll(signal, {
      everyMs: STORE_EVERY_MS,
      load: () => get("/store"),
      show: (store) => this.#readStore(store, ""),
      fail: ({ message }) => this.#readStore(this.store, message),
    });
  }

  /** @param {import("./api.js").Page<Reading> & { absent_nodes?: Absence[] }} page */
  #readNodes({ items, missing_nodes: missing = [], absent_nodes: absent = [] }) {
    const now = Date.now() / 1000;
    /** @type {Map<string, Node>} */
    const nodes = new Map();
    for (const [name, time] of this.#answeredAt) {
      if (time > now - KEPT_SECONDS) nodes.set(name, { name, state: "gone" });
      else if (this.#answeredAt.delete(name)) this.traffic.forget(name);
    }
    for (const name of missing) nodes.set(name, { name, state: "missing" });
    let unnamed = 0;
    for (const absence of absent) {
      const name = absence.name ?? `unnamed node ${++unnamed}`;
      nodes.set(name, { name, state: "missing", absence });
    }
    for (const reading of items) {
      const { name, status, draining } = reading;
      nodes.set(name, { name, reading, state: status ?? (draining ? "draining" : "ready") });
      this.#answeredAt.set(name, now);
    }
    this.nodes = [...nodes.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
    this.#record(items, "");
  }

  /** @param {Reading[] | undefined} readings @param {string} problem */
  #record(readings, problem) {
    this.traffic.record(readings);
    this.problem = problem;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Store | undefined} store @param {string} problem */
  #readStore(store, problem) {
    [this.store, this.storeProblem] = [store, problem];
    this.dispatchEvent(new Event("change"));
  }
}
