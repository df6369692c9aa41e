// The user's "away" status, which they choose, or get while the tab has been hidden for a minute.

/** @import { Client } from "../client.js" */
import { byId } from "../ui/dom.js";

const IDLE_MS = 60_000;

export class Away {
  chosen = false;
  /** @type {Client | undefined} */ #client;
  /** @type {unknown} */ #corrected;
  #idle = false;
  #timer = 0;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    byId("away").addEventListener("click", () => {
      this.chosen = !this.chosen;
      this.#send();
    });
    addEventListener("visibilitychange", () => this.#watchTab());
    this.#watchTab();
  }

  /** @param {Client} client @param {boolean} chosen */
  start(client, chosen) {
    this.#client = client;
    this.chosen = chosen;
    if (chosen || this.#idle) this.#send();
  }

  /** The latest status of a user's connections shows, so a tab in use overrules an idle one. @param {any} shown */
  correct(shown) {
    if (!shown?.idle || this.#idle || shown === this.#corrected) return;
    this.#corrected = shown;
    this.#send();
  }

  #watchTab() {
    clearTimeout(this.#timer);
    if (document.hidden) this.#timer = setTimeout(() => this.#setIdle(true), IDLE_MS);
    else if (this.#idle) this.#setIdle(false);
  }

  /** @param {boolean} idle */
  #setIdle(idle) {
    this.#idle = idle;
    if (!this.chosen) this.#send();
  }

  #send() {
    this.#client?.setStatus(this.chosen ? { away: true } : this.#idle ? { away: true, idle: true } : null);
    this.#onChange();
  }
}
