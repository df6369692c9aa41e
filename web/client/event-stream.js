import { decodeFrame } from "./frames.js";
import { nextTask } from "./time.js";
import { Uplink } from "./uplink.js";

/** @import { OpenTransport } from "./transports.js" */

const DATA_FIELD = "data: ";
const PING_COMMENT = ": ping";

/**
 * The fallback: frames come down as Server-Sent Events, and go up in POSTs. It reads with fetch,
 * because EventSource hides the gateway's pings and the status of a refusal, and Node lacks it.
 * @type {OpenTransport}
 */
export function openEventStream(socketUrl, { onOpen, onFrame, onClose }) {
  const base = new URL(socketUrl.replace(/^ws/, "http"));
  const url = new URL(`events${base.search ? `${base.search}&` : "?"}duplex=1`, base);
  /** Cookies go along, as they do with a WebSocket, for a proxy that wants them. @param {RequestInit} init */
  const request = (init) => fetch(url, { ...init, credentials: "include", cache: "no-store" });
  const reading = new AbortController();
  /** @type {Uplink | undefined} */
  let uplink;
  let closed = false;

  /** @param {number} code @param {string} [reason] */
  function end(code, reason) {
    reading.abort();
    uplink?.stop();
    if (!closed) onClose(code, reason);
  }

  async function read() {
    const response = await request({ headers: { Accept: "text/event-stream" }, signal: reading.signal });
    if (!response.ok || !response.body) throw new Error(`status ${response.status}`);
    for await (const line of readLines(response.body)) {
      if (line === PING_COMMENT) uplink?.answerPing();
      if (closed || !line.startsWith(DATA_FIELD)) continue;
      const frame = decodeFrame(line.slice(DATA_FIELD.length));
      if (frame.op === "close") return end(frame.code, frame.reason);
      if (frame.op === "open") {
        uplink = new Uplink(frame.key, request, (reason) => end(0, reason));
        onOpen();
      } else onFrame(frame);
      // As with a WebSocket, whoever awaits a reply gets to add listeners before the next push.
      if (frame.id) await nextTask();
    }
    end(0, "the stream ended");
  }

  read().catch((error) => end(0, error.cause?.message || error.message));
  return {
    send: (payload) => uplink?.send(payload),
    close(flush) {
      closed = true;
      if (flush && uplink && !reading.signal.aborted) uplink.close();
      else end(0);
    },
  };
}

/** Leaves out a last line that was cut short. @param {ReadableStream<Uint8Array>} body */
async function* readLines(body) {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = decoder.decode(chunk.value, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}
