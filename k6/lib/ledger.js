// Every sender numbers its messages from zero, and every member checks the numbers.
import { doubled, latency, misordered, received } from "./metrics.js";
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
}
