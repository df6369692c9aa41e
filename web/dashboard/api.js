// The admin API, which is all that the dashboard knows of the gateway.

import { fieldsOf, partsOf } from "./json-source.js";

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
 * Is get for a list with users' JSON. Each item also has `source`, with the text of each of its fields.
 * @param {string} route @param {Record<string, string | number | undefined>} parameters @param {string} list
 */
export async function getWithSource(route, parameters, list) {
  const { answer, text } = await request("GET", route + query(parameters));
  partsOf(fieldsOf(text)[list]).forEach((item, i) => (answer[list][i].source = fieldsOf(item)));
  return answer;
}

/** Its message is fit to show. */
export class CallError extends Error {
  /** @param {string} message @param {number} status Zero if no answer could be read. */
  constructor(message, status) {
    super(message);
    this.status = status;
    /** Whether the call may have taken effect all the same. */
    this.uncertain = status === 0 || status === 503;
  }
}

/** @param {string} method @param {string} route @param {string} [body] JSON text. @param {number} [timeoutMs] */
export const call = async (method, route, body, timeoutMs) => (await request(method, route, body, timeoutMs)).answer;

/** Resolves with nothing if the call's target is no longer there. @param {Promise<any>} calling */
export const unlessGone = (calling) =>
  calling.catch((error) => (error.status === 404 ? undefined : Promise.reject(error)));

/**
 * @param {string} method @param {string} route @param {string} [body]
 * @returns {Promise<{ answer: any, text: string }>}
 */
async function request(method, route, body, timeoutMs = TIMEOUT_MS) {
  const refused = onRefused;
  const headers = { Authorization: `Bearer ${asHeader(key)}`, ...(body && { "Content-Type": "application/json" }) };
  let response, text, answer;
  try {
    response = await fetch(`api/v1${route}`, { method, headers, body, signal: AbortSignal.timeout(timeoutMs) });
    answer = JSON.parse((text = await response.text()));
  } catch {
    throw new CallError(
      response ? `the answer (${response.status}) could not be read` : "the gateway does not answer",
      0,
    );
  }
  if (response.ok) return { answer, text };
  if (response.status === 401 && refused === onRefused) refused();
  const detail = answer?.detail ?? `the answer was ${response.status}`;
  throw new CallError(response.status === 401 ? "the gateway does not accept this key" : detail, response.status);
}

/** A header holds bytes, and fetch takes each as a character. @param {string} text */
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));
