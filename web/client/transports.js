import { openEventStream } from "./event-stream.js";
import { openWebSocket } from "./websocket.js";

/** @import * as API from "../client.js" */
/** @import { Frame } from "./frames.js" */

/**
 * One connection to the gateway, which carries frames in order.
 * @typedef {object} Transport
 * @property {(payload: string | Uint8Array) => void} send
 * @property {(flush: boolean) => void} close No handler runs after it. With `flush`, what was sent still leaves.
 */

/**
 * None of them runs before the transport has been returned.
 * @typedef {object} Handlers
 * @property {() => void} onOpen
 * @property {(frame: Frame) => void} onFrame
 * @property {(code?: number, reason?: string) => void} onClose It must close the transport.
 */

/** @typedef {(url: string, handlers: Handlers, options: API.Options) => Transport} OpenTransport */

/** @type {Record<API.Transport, OpenTransport>} */
export const TRANSPORTS = { websocket: openWebSocket, sse: openEventStream };

/** Returns the names of those to try, in order. @param {API.Options} options @returns {API.Transport[]} */
export function chooseTransports({ transports = ["websocket", "sse"] }) {
  const known = (/** @type {string} */ name) => Object.keys(TRANSPORTS).includes(name);
  if (Array.isArray(transports) && transports.length && transports.every(known)) return [...transports];
  throw new TypeError(`transports must be a list of "websocket", "sse" or both, not ${JSON.stringify(transports)}`);
}
