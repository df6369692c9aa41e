// Keeps a part of the page up to date.

/**
 * Loads now and then again after each pause, until the signal aborts. An answer that a later
 * load has overtaken is dropped.
 * @template Answer
 * @param {AbortSignal} signal
 * @param {{ everyMs: number, whileHidden?: boolean, load: () => Promise<Answer>,
 *   show: (answer: Answer) => void, fail: (error: Error) => void }} task
 * @returns {() => Promise<void>} Loads at once.
 */
export function poll(signal, { everyMs, whileHidden, load, show, fail }) {
  let timer = 0;
  let latest = 0;

  async function refresh() {
    if (signal.aborted) return;
    clearTimeout(timer);
    const turn = ++latest;
    const [outcome] = await Promise.allSettled([(async () => load())()]);
    if (signal.aborted || turn !== latest) return;
    wait();
    if (outcome.status === "fulfilled") show(outcome.value);
    else fail(outcome.reason);
  }

  function wait() {
    timer = setTimeout(() => (document.hidden && !whileHidden ? wait() : refresh()), everyMs);
  }

  signal.addEventListener("abort", () => clearTimeout(timer));
  refresh();
  return refresh;
}
