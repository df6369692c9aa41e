// What every script records, and the thresholds that fail a run.
import { Counter, Trend } from "k6/metrics";
import { MAX_LATENCY } from "./settings.js";

export const connectTime = new Trend("connect_time", true);
export const latency = new Trend("delivery_latency", true);
export const generatorLag = new Trend("generator_lag", true);
export const sent = new Counter("messages_sent");
export const received = new Counter("messages_received");
export const lost = new Counter("messages_lost");
export const doubled = new Counter("messages_doubled");
export const misordered = new Counter("messages_misordered");
export const finished = new Counter("vus_finished");
const failures = new Counter("failures");

/** @param {number} vus how many must reach the end of the script */
export function thresholds(vus) {
  return {
    messages_received: ["count>0"],
    messages_lost: ["count==0"],
    messages_doubled: ["count==0"],
    messages_misordered: ["count==0"],
    failures: ["count==0"],
    delivery_latency: [`p(95)<${MAX_LATENCY}`],
    // Losses are counted at the end, so a virtual user that is cut short must not pass.
    vus_finished: [`count==${vus}`],
  };
}

const FAILURES_LOGGED = 5;
let failuresSeen = 0;

/**
 * Counts a failure, and logs the first few of each virtual user.
 * @param {unknown} cause
 */
export function fail(cause) {
  failures.add(1);
  if (++failuresSeen <= FAILURES_LOGGED) console.error(String(cause));
}

/**
 * @param {boolean} holds
 * @param {string} claim
 */
export function expect(holds, claim) {
  if (!holds) fail(`expected that ${claim}`);
}
