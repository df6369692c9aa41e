// Finds the name that an operator meant. Spaces around it, and the # that the pages put before
// a room, are allowed in names. So they are dropped unless the name is in use exactly as typed.

import { get, path } from "./api.js";

/** @param {string} typed @param {string} tidy @param {() => Promise<unknown>[]} uses */
async function meant(typed, tidy, uses) {
  if (typed === tidy || !tidy) return tidy;
  const answers = await Promise.allSettled(uses());
  return answers.some((answer) => answer.status === "fulfilled" && answer.value) ? typed : tidy;
}

/** @param {string} route @param {Record<string, string>} filter */
const lists = async (route, filter) => (await get(route, { ...filter, limit: 1 })).items.length;

/** A # alone stays, since no room at all would mean every room. @param {string} typed */
const tidyRoom = (typed) => typed.trim().replace(/^#\s*(?=.)/, "");

export const meantUser = (user = "") =>
  meant(user, user.trim(), () => [lists("/connections", { user }), lists("/bans", { user })]);

export const meantRoom = (room = "") =>
  meant(room, tidyRoom(room), () => [
    lists("/connections", { room }),
    get(path`/rooms/${room}/storage`).then(({ history, state }) => history?.messages || state.slots),
  ]);

/** @param {string} prefix @param {boolean} stored Whether it is for the list of rooms with history. */
export const meantPrefix = (prefix, stored) =>
  meant(prefix, tidyRoom(prefix), () => [lists("/rooms", { prefix, stored: String(stored) })]);
