// The variables that scripts read. A bad value stops k6 before it connects.

/**
 * @param {string} name
 * @param {number} fallback
 */
export function positive(name, fallback) {
  const value = Number(__ENV[name] || fallback);
  if (!Number.isFinite(value) || value <= 0) throw new Error(`${name} must be a positive number, not "${__ENV[name]}"`);
  return value;
}

/**
 * @param {string} name
 * @param {number} fallback
 */
export function count(name, fallback) {
  const value = positive(name, fallback);
  if (!Number.isInteger(value)) throw new Error(`${name} must be a whole number, not "${__ENV[name]}"`);
  return value;
}

/** @type {Record<string, number>} */
const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/**
 * Reads a duration such as 90s or 1m30s.
 * @param {string} name
 * @param {string} fallback
 * @returns {number} milliseconds
 */
export function duration(name, fallback) {
  const text = (__ENV[name] || fallback).trim();
  let total = 0;
  const rest = text.replace(/(\d+(?:\.\d+)?)(ms|s|m|h)/g, (_, amount, unit) => {
    total += Number(amount) * UNITS[unit];
    return "";
  });
  if (rest || total <= 0) throw new Error(`${name} must be a duration such as 30s or 1m30s, not "${text}"`);
  return total;
}

/**
 * @param {string} name
 * @param {string} url
 * @param {string} scheme without the "s" of TLS
 */
function checkedUrl(name, url, scheme) {
  if (!new RegExp(`^${scheme}s?://[^/]`).test(url)) {
    throw new Error(`${name} must start with ${scheme}:// or ${scheme}s://, not "${url}"`);
  }
  return url;
}

export const WS_URLS = (__ENV.WS_URL || "ws://127.0.0.1:8080/ws")
  .split(",")
  .map((url) => checkedUrl("WS_URL", url.trim(), "ws"));
export const ADMIN_URL = checkedUrl("ADMIN_URL", __ENV.ADMIN_URL || "http://127.0.0.1:8081", "http").replace(
  /\/+$/,
  "",
);
export const JWT_SECRET = __ENV.JWT_SECRET;

/** The most virtual users that share the connections. Each is one thread of JavaScript. */
export const VUS = count("VUS", 4);
/** Bytes of padding in each message. */
export const PAYLOAD = count("PAYLOAD", 100);
/** How long to wait for a reply, or for the next of the deliveries that are still due. */
export const TIMEOUT = duration("TIMEOUT", "10s");
/** The threshold for the 95th percentile of delivery latency. */
export const MAX_LATENCY = duration("MAX_LATENCY", "1s");
