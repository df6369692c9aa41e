const MAX_BACKOFF_MS = 20_000;

/** Full jitter. @param {number} failures */
export const backoff = (failures) => Math.random() * Math.min(MAX_BACKOFF_MS, 1000 * 2 ** failures);

let wallClock = 0;
let elapsed = 0;
/** A clock that counts a device's sleep, and never runs backwards. */
export function now() {
  const time = Date.now();
  elapsed += Math.max(0, time - wallClock);
  wallClock = time;
  return elapsed;
}

/** Lets all promise callbacks run. A timer would too, but is slowed down in a background tab. */
export function nextTask() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(0);
  return new Promise((resolve) => (port1.onmessage = () => resolve(port1.close())));
}
