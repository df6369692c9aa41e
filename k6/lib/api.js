// The admin API. Importing this makes ADMIN_KEY required.
import http from "k6/http";
import { fail } from "./metrics.js";
import { ADMIN_URL, TIMEOUT } from "./settings.js";

const ADMIN_KEY = __ENV.ADMIN_KEY;
if (!ADMIN_KEY) throw new Error("this script calls the admin API: set ADMIN_KEY to the gateway's --admin-key");

/**
 * Calls a route, and rejects unless it succeeds. Metrics are tagged with the
 * route and not the URL, so that their number does not grow with the rooms.
 * @param {string} route such as "GET /rooms/{room}"
 * @param {Record<string, string>} [names] what stands for each {name} in it
 * @param {object} [body]
 * @returns {Promise<any>} the answer's JSON
 */
export async function call(route, names = {}, body) {
  const [method, path] = route.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(names[name])).split(" ");
  const response = await http.asyncRequest(method, `${ADMIN_URL}/api/v1${path}`, body ? JSON.stringify(body) : null, {
    headers: { Authorization: `Bearer ${ADMIN_KEY}`, "Content-Type": "application/json" },
    tags: { name: route },
    timeout: TIMEOUT,
  });
  if (response.status !== 200) {
    throw new Error(
      `${route} at ${ADMIN_URL}: ${response.status ? `${response.status} ${response.body}` : response.error}`,
    );
  }
  return response.json();
}

/** The most items that the gateway takes in one batch, and names in one broadcast or question. */
const MAX_BATCH = 1000;
const MAX_NAMES = 10_000;

/**
 * Calls a route with each part of a list in turn.
 * @param {string} route
 * @param {string} field the list's name in the body
 * @param {unknown[]} list
 * @param {number} most
 * @param {object} [rest] the body's other fields
 */
async function callInParts(route, field, list, most, rest) {
  const answers = [];
  for (let i = 0; i < list.length; i += most) {
    answers.push(await call(route, {}, { ...rest, [field]: list.slice(i, i + most) }));
  }
  return answers;
}

/** @param {{ results: { code?: string, message?: string }[] }[]} answers */
function countRefusals(answers) {
  for (const { code, message } of answers.flatMap((answer) => answer.results)) {
    if (code) fail(`a publish was refused: ${code}: ${message}`);
  }
}

/**
 * Publishes any number of messages in order. Each that is refused counts as a failure.
 * @param {{ room: string, data: unknown, slot?: string }[]} messages
 */
export async function publishBatch(messages) {
  countRefusals(await callInParts("POST /messages", "messages", messages, MAX_BATCH));
}

/**
 * Publishes one message to any number of rooms. Each that refuses it counts as a failure.
 * @param {string[]} rooms
 * @param {unknown} data
 */
export async function broadcast(rooms, data) {
  countRefusals(await callInParts("POST /broadcast", "rooms", rooms, MAX_NAMES, { data }));
}

/**
 * @param {string[]} users
 * @returns {Promise<string[]>} those who are online
 */
export async function online(users) {
  return (await callInParts("POST /online", "users", users, MAX_NAMES)).flatMap((answer) => answer.online);
}
