// The admin API. Importing this makes ADMIN_KEY required.
import http from "k6/http";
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
