/** @typedef {Record<string, any>} Frame A request, reply or push. Binary `data` is a Uint8Array. */

const LINE_FEED = 10;

/** @param {string} text */
export const utf8 = (text) => new TextEncoder().encode(text);

/** @param {Uint8Array[]} parts */
export function concat(parts) {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Returns a copy that the caller can no longer change. @param {Frame} fields @returns {Frame} */
export function copyFields({ data, ...fields }) {
  if (!(data instanceof Uint8Array || data instanceof ArrayBuffer))
    return JSON.parse(JSON.stringify({ ...fields, data }));
  return { ...copyFields(fields), data: new Uint8Array(data).slice() };
}

/** A binary frame is the JSON without `data`, a line feed, and the bytes. @param {Frame} frame */
export function encodeFrame(frame) {
  const { data, ...head } = frame;
  if (!(data instanceof Uint8Array)) {
    const payload = JSON.stringify(frame);
    return { payload, size: utf8(payload).length };
  }
  const payload = concat([utf8(`${JSON.stringify(head)}\n`), data]);
  return { payload, size: payload.length };
}

/** @param {string | ArrayBuffer} payload @returns {Frame} */
export function decodeFrame(payload) {
  if (typeof payload === "string") {
    const frame = JSON.parse(payload);
    for (const item of frame.messages ?? [frame]) {
      if (item.encoding !== "base64") continue;
      item.data = Uint8Array.from(atob(item.data), (character) => character.charCodeAt(0));
      delete item.encoding;
    }
    return frame;
  }
  const bytes = new Uint8Array(payload);
  const end = bytes.indexOf(LINE_FEED);
  return { ...JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), data: bytes.slice(end + 1) };
}
