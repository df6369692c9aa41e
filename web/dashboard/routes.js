// The dashboard's addresses, such as #/room?name=lobby.

import { el } from "../ui/dom.js";
import { query } from "./api.js";

/**
 * @typedef {object} Visit
 * @property {Record<string, string | undefined>} parameters
 * @property {import("./cluster.js").Cluster} cluster
 * @property {AbortSignal} signal Aborts when the view is left.
 * @typedef {(visit: Visit) => Element[]} View
 */

export function currentRoute() {
  const [, route = "", search] = location.hash.match(/^#([^?]*)(.*)/) ?? [];
  return { route, parameters: Object.fromEntries(new URLSearchParams(search)) };
}

/** @param {string} route @param {Record<string, string | undefined>} parameters */
export const href = (route, parameters = {}) => `#${route}${query(parameters)}`;

/** Puts a view's filters in the address, for a reload or the back button. @param {Record<string, string | undefined>} parameters */
export const keepInAddress = (parameters) => history.replaceState(null, "", href(currentRoute().route, parameters));

/** @param {string} room */
export const roomLink = (room) =>
  el("a", { class: "link", href: href("/room", { name: room }), title: room }, el("bdi", {}, room));

/** @param {string} user */
export const userLink = (user) =>
  el("a", { class: "link", href: href("/connections", { user }), title: user }, el("bdi", {}, user));
