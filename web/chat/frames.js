// When the page is drawn: at once for the user's actions, and at a pace for what the gateway sends.

import { perFrame } from "../ui/dom.js";

// In a flood, drawing every frame would leave no time to read the socket, and the page would fall behind.
const PAUSE_PER_DRAW_TIME = 3;
const MAX_PAUSE_MS = 500;

export class Frames {
  #pauseEnds = 0;
  #timer = 0;

  /** @param {() => void} draw */
  constructor(draw) {
    /** Asks for a call of draw before the next frame. */
    this.next = perFrame(() => {
      const start = performance.now();
      draw();
      const end = performance.now();
      this.#pauseEnds = end + Math.min((end - start) * PAUSE_PER_DRAW_TIME, MAX_PAUSE_MS);
    });
  }

  /** Asks for one after a pause that is longer the longer the last one took. */
  afterPause() {
    if (this.#timer) return;
    this.#timer = setTimeout(() => {
      this.#timer = 0;
      this.next();
    }, this.#pauseEnds - performance.now());
  }
}
