import { decodeFrame } from "./frames.js";

/** @import { OpenTransport } from "./transports.js" */

/** @type {OpenTransport} */
export function openWebSocket(url, { onOpen, onFrame, onClose }, options) {
  /** @type {WebSocket} */
  const socket = new (options.WebSocket ?? WebSocket)(url, "roomcast.v1");
  socket.binaryType = "arraybuffer";
  // Only outside a browser does an error have a message.
  socket.onerror = (event) => onClose(0, /** @type {ErrorEvent} */ (event)?.message);
  socket.onclose = ({ code, reason }) => onClose(code, reason);
  socket.onmessage = ({ data }) => onFrame(decodeFrame(data));
  socket.onopen = () => {
    socket.onerror = () => {}; // a close follows, with the code
    onOpen();
  };
  return {
    send: (payload) => socket.send(payload),
    close() {
      socket.onopen = socket.onmessage = socket.onclose = socket.onerror = () => {};
      socket.close(1000);
    },
  };
}
