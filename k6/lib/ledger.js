// Every sender numbers its messages from zero, and every member checks the numbers.
import { doubled, expect, latency, misordered, received } from "./metrics.js";
import { PAYLOAD } from "./settings.js";

/** @typedef {{ from: string, seq: number, at: number, pad: string }} Data */

const PADDING = "x".repeat(PAYLOAD);

/**
 * @param {string} from
 * @param {number} seq
 * @returns {Data}
 */
export function makeData(from, seq) {
  return { from, seq, at: Date.now(), pad: PADDING };
}

/** What one member has received. */
export class Ledger {
  /** Messages received, without repeats. */
  distinct = 0;
  /** @type {Map<string, { next: number, skipped?: Set<number> }>} */
  #senders = new Map();
  /** @type {Map<string, number>} the number of the value that each slot has now */
  slots = new Map();

  /**
   * @param {Data} data
   * @param {boolean} timed false for a message that waited in history
   */
  record({ from, seq, at }, timed) {
    received.add(1);
    if (timed) latency.add(Date.now() - at);
    const sender = this.#senders.get(from) ?? { next: 0 };
    this.#senders.set(from, sender);
    if (seq >= sender.next) {
      while (sender.next < seq) (sender.skipped ??= new Set()).add(sender.next++);
      sender.next++;
      this.distinct++;
    } else if (sender.skipped?.delete(seq)) {
      misordered.add(1);
      this.distinct++;
    } else {
      doubled.add(1);
    }
  }

  /**
   * Takes a slot's value. Unlike messages, values may be skipped.
   * @param {string} slot
   * @param {Data | null} data null if the slot was cleared
   * @param {boolean} timed false for a value that was set before the join
   */
  recordValue(slot, data, timed) {
    if (!data) return void this.slots.delete(slot);
    const { from, seq, at } = data;
    received.add(1);
    if (timed) latency.add(Date.now() - at);
    expect(from === slot, `the slot ${slot} does not get a value of ${from}`);
    const before = this.slots.get(slot) ?? -1;
    if (seq === before) doubled.add(1);
    if (seq < before) misordered.add(1);
    this.slots.set(slot, seq);
  }
}
