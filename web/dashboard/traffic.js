// The samples behind the charts. Rates come from the growth of the nodes' totals, so
// every message counts, however far apart two readings are.

/** @import { Reading } from "./cluster.js" */

/**
 * @typedef {"connections" | "publishes_per_second" | "deliveries_per_second"} Figure
 * @typedef {"publishes" | "deliveries"} Total
 * @typedef {{ time: number } & Partial<Record<Figure | Total, number>>} Sample
 *   A total counts since the sample before. A figure that is absent is a hole in its chart.
 */

export const KEPT_SECONDS = 300;
// Over a shorter time, one message would look like a burst.
const MIN_SECONDS = 0.5;
const HOLE_SECONDS = 10;
const AT_START = { publishes: 0, deliveries: 0, uptime_ms: 0 };

export class Traffic {
  /** @type {Sample[]} */ samples = [];
  /** @type {Map<string, Reading>} Each node's latest. */ #readings = new Map();

  /** @param {Reading[] | undefined} readings Absent if the nodes could not be read. */
  record(readings) {
    const time = Date.now() / 1000;
    this.samples = this.samples.filter((sample) => sample.time > time - KEPT_SECONDS && sample.time <= time);
    const elapsed = time - (this.samples.at(-1)?.time ?? 0);
    if (elapsed < MIN_SECONDS) return;
    const sample = readings && this.#measure(readings);
    // A hidden tab is read seldom. Its rates hold for all of that time, but its connections do not.
    if (this.samples.length && elapsed > HOLE_SECONDS)
      this.samples.push({ ...sample, time: time - elapsed + 1, connections: undefined, publishes: 0, deliveries: 0 });
    this.samples.push({ ...sample, time });
  }

  /** @param {string} name A node that is no longer shown. */
  forget(name) {
    this.#readings.delete(name);
  }

  /** @param {Reading[]} readings */
  #measure(readings) {
    const sum = { connections: 0, publishes: 0, deliveries: 0, publishes_per_second: 0, deliveries_per_second: 0 };
    for (const now of readings) {
      const last = this.#readings.get(now.name);
      const before = !last || last.started_at === now.started_at ? last : AT_START;
      this.#readings.set(now.name, now);
      sum.connections += now.connections;
      for (const total of /** @type {const} */ (["publishes", "deliveries"])) {
        const rate = /** @type {const} */ (`${total}_per_second`);
        const growth = before ? now[total] - before[total] : 0;
        sum[total] += growth;
        sum[rate] += before ? growth / Math.max((now.uptime_ms - before.uptime_ms) / 1000, MIN_SECONDS) : now[rate];
      }
    }
    return sum;
  }
}
