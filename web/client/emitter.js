/** Stands for the result of a listener that threw. */
export const THREW = Symbol();

export class Emitter {
  /** @type {Set<{ name: string, listener: Function }>} */
  #entries = new Set();

  /** @type {(name: string, listener: Function) => () => void} */
  on = (name, listener) => {
    const entry = { name, listener };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  };

  /** Returns what each listener returned. @param {string} name @param {unknown} value */
  emit(name, value) {
    const results = [];
    for (const entry of [...this.#entries]) {
      try {
        if (entry.name === name && this.#entries.has(entry)) results.push(entry.listener(value));
      } catch (error) {
        results.push(logThrown(error));
      }
    }
    return results;
  }
}

/** @param {unknown} error */
export function logThrown(error) {
  console.error(error);
  return THREW;
}
