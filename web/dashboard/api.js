// The admin API, which is all that the dashboard knows of the gateway.

/**
 * @template Item
 * @typedef {{ items: Item[], next?: string, missing_nodes?: string[] }} Page
 */

// Longer than the 15 s that the gateway allows itself for a call.
const TIMEOUT_MS = 20_000;

let key = "";
let onRefused = () => {};

/** @param {string} adminKey @param {() => void} refused Called when the gateway turns the key down. */
export function useKey(adminKey, refused = () => {}) {
  key = adminKey;
  onRefused = refused;
}

/** A template tag that percent-encodes the names in a path. @param {TemplateStringsArray} parts @param {string[]} names */
export function path(parts, ...names) {
  // A browser would resolve these, encoded or not, and so call another route.
  if (names.some((name) => /^\.{0,2}$/.test(name))) throw new Error('a name cannot be empty, "." or ".."');
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** Leaves out what is empty. @param {Record<string, string | number | undefined>} parameters */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} route @param {Record<string, string | number | undefined>} parameters */
export const get = (route, parameters = {}) => call("GET", route + query(parameters));

/**
 * Rejects with an Error whose message is fit to show.
 * @param {string} method @param {string} route @param {string} [body] JSON text.
 * @returns {Promise<any>}
 */
export async function call(method, route, body) {
  const refused = onRefused;
  const headers = { Authorization: `Bearer ${asHeader(key)}`, ...(body && { "Content-Type": "application/json" }) };
  let response, answer;
  try {
    response = await fetch(`api/v1${route}`, { method, headers, body, signal: AbortSignal.timeout(TIMEOUT_MS) });
    answer = parse(await response.text());
  } catch {
    throw new Error(response ? `the answer (${response.status}) could not be read` : "the gateway does not answer");
  }
  if (response.ok) return answer;
  if (response.status === 401 && refused === onRefused) refused();
  throw new Error(response.status === 401 ? "the gateway does not accept this key" : answer.detail);
}

/** A header holds bytes, and fetch takes each as a character. @param {string} text */
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/** Keeps the digits of a 64-bit id in a message, where the browser can. @param {string} text */
function parse(text) {
  const { rawJSON } = /** @type {{ rawJSON?: (source: string) => unknown }} */ (JSON);
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  /** @type {(name: string, value: unknown, context?: any) => unknown} */
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? rawJSON(context.source) : value;
  try {
    return JSON.parse(text, exact);
  } catch {
    return JSON.parse(text); // a reviver recurses, so deep nesting overflows it
  }
}
