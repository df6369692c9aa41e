// React hooks over client.js. react.d.ts describes the API. A hook joins only while React
// is subscribed to it, so rendering has no effects, on a server or twice under StrictMode.

import { useEffect, useMemo, useRef, useSyncExternalStore } from "react";
import { connect } from "./client.js";
import { failure } from "./client/errors.js";

/** @import { Client, JoinOptions, Message } from "./client.js" */
/** @import * as API from "./react.js" */
/** @typedef {(read: () => object) => void} Update Changes the fields that `read` returns, which runs only if React asks. */

const NO_CLIENT = Object.freeze({ client: undefined });
const NO_STATE = Object.freeze({ state: /** @type {const} */ ("connecting") });
const NO_MESSAGES = Object.freeze({ messages: [], loading: true, truncated: false, missed: false });
const NO_USERS = Object.freeze({ users: [] });
const NO_SLOTS = Object.freeze({ state: new Map(), synced: false });

/** @type {typeof API.useClient} */
export function useClient(url, options = {}) {
  const latest = useRef(options);
  useEffect(() => void (latest.current = options));
  const { token, user } = options;
  const address = url?.toString();
  const start = (/** @type {Update} */ update) => {
    if (!address) return;
    const ask = () => (typeof latest.current.token === "function" ? latest.current.token() : latest.current.token);
    const client = connect(address, { ...options, token: typeof token === "function" ? ask : token });
    update(() => ({ client }));
    return client.close;
  };
  return useStore(NO_CLIENT, start, [address, user, typeof token === "function" || token]).client;
}

/** @type {typeof API.useConnectionState} */
export function useConnectionState(client) {
  const start = (/** @type {Update} */ update) => {
    if (!client) return;
    const changed = () => update(() => ({ state: client.state }));
    changed();
    return client.on("state", changed);
  };
  return useStore(NO_STATE, start, [client]).state;
}

/** @type {typeof API.useMessages} */
export function useMessages(client, name, { last = 50, keep = Math.max(last, 1000) } = {}) {
  const start = (/** @type {Update} */ update) =>
    client && name ? watchMessages(client, name, last, keep, update) : undefined;
  return useStore(NO_MESSAGES, start, [client, name, last, keep]);
}

/** @type {typeof API.usePresence} */
export function usePresence(client, name) {
  const start = (/** @type {Update} */ update) => {
    if (!client || !name) return;
    const { room, leave } = join(client, name, { presence: true }, update, () => update(read));
    const read = () => ({
      users: [...room.users].map(([user, info]) => ({ user, info, status: room.statuses.get(user) })),
    });
    for (const event of /** @type {const} */ (["online", "offline", "status"])) room.on(event, () => update(read));
    return leave;
  };
  return useStore(NO_USERS, start, [client, name]);
}

/** @type {typeof API.useRoomState} */
export function useRoomState(client, name) {
  const start = (/** @type {Update} */ update) => {
    if (!client || !name) return;
    const outOfDate = () => update(() => ({ synced: false }));
    const { room, leave } = join(client, name, { state: true }, update, outOfDate);
    const read = () => ({ state: new Map(room.state) });
    room.on("state", () => update(read));
    room.on("synced", () => update(() => ({ synced: true })));
    const off = client.on("state", (state) => state === "connected" || outOfDate());
    return () => {
      off();
      leave();
    };
  };
  return useStore(NO_SLOTS, start, [client, name]);
}

/** @param {Client} client @param {string} name @param {number} last @param {number} keep @param {Update} update */
function watchMessages(client, name, last, keep, update) {
  /** @type {Map<string | object, Message>} By cursor, oldest first. */
  const messages = new Map();
  const read = () => ({ messages: [...messages.values()] });
  let leaveCurrent = () => {};

  function load() {
    const { room, leave } = join(client, name, { last }, update, () => update(() => ({ loading: false })));
    leaveCurrent(); // only now, so that the connection stays in the room
    leaveCurrent = leave;
    const onReady = (/** @type {{ truncated?: boolean }} */ { truncated = false }) => {
      messages.clear();
      update(read);
      update(() => ({ loading: false, truncated }));
    };
    room.ready.then(onReady, () => {});
    room.on("message", (message) => {
      if (room.cursor && !message.cursor) return; // volatile
      messages.set(message.cursor ?? message, message);
      if (messages.size > keep) messages.delete(messages.keys().next().value ?? "");
      update(read);
    });
    room.on("edited", ({ target, data, ts }) => {
      const message = messages.get(target);
      if (!message) return;
      messages.set(target, { ...message, data, edited: ts });
      update(read);
    });
    room.on("deleted", ({ target }) => messages.delete(target) && update(read));
    room.on("purged", () => {
      messages.clear();
      update(read);
    });
    // Edits and deletes may be among what was missed, so nothing that is shown can be kept.
    room.on("gap", () => (room.cursor ? load() : update(() => ({ missed: true }))));
  }

  load();
  return () => leaveCurrent();
}

/**
 * Joins, and keeps the fields `room` and `error`.
 * @param {Client} client @param {string} name @param {JoinOptions} options @param {Update} update
 * @param {() => void} onEnd Runs if the handle ends before `leave`.
 */
function join(client, name, options, update, onEnd) {
  const room = client.join(name, options);
  let left = false;
  const setError = (/** @type {Error} */ error) => update(() => ({ error }));
  const end = (/** @type {Error} */ error) => {
    if (left) return;
    setError(error);
    onEnd();
  };
  update(() => ({ room }));
  room.ready.catch(end);
  room.on("error", setError);
  room.on("left", ({ reason }) => end(failure("forbidden", `out of the room: ${reason}`)));
  const listeners = [
    client.on("state", (state) => state === "closed" && end(failure("unavailable", "the client is closed"))),
    client.on("error", (error) => client.state === "closed" && end(error)), // follows the state, if there is a cause
  ];
  function leave() {
    left = true;
    for (const off of listeners) off();
    room.leave();
  }
  return { room, leave };
}

/**
 * Gives an immutable view of something that runs while the component is mounted, and starts anew when `deps` change.
 * @template {object} View
 * @param {View} initial @param {(update: Update) => (() => void) | undefined} start @param {unknown[]} deps
 */
function useStore(initial, start, deps) {
  const { subscribe, getSnapshot } = useMemo(() => {
    let view = initial;
    /** @type {Set<() => object>} A burst of events copies a list once. */
    const changes = new Set();
    return {
      subscribe(/** @type {() => void} */ notify) {
        let queued = false;
        const stop = start((read) => {
          changes.add(read);
          if (!queued) queueMicrotask(() => ((queued = false), notify()));
          queued = true;
        });
        return () => {
          stop?.();
          changes.clear();
          view = initial;
        };
      },
      getSnapshot() {
        for (const read of changes) view = { ...view, ...read() };
        changes.clear();
        return view;
      },
    };
  }, deps);
  return useSyncExternalStore(subscribe, getSnapshot, () => initial);
}
