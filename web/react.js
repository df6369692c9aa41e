// React hooks over client.js. react.d.ts describes the API. A hook joins only while React
// is subscribed to it, so rendering has no effects, on a server or twice under StrictMode.

import { useEffect, useMemo, useRef, useSyncExternalStore } from "react";
import { connect } from "./client.js";

/** @import { Client, JoinOptions, Message, Room } from "./client.js" */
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
    const room = join(client, name, { presence: true }, update);
    const read = () => ({
      users: [...room.users].map(([user, info]) => ({ user, info, status: room.statuses.get(user) })),
    });
    for (const event of /** @type {const} */ (["online", "offline", "status", "left"]))
      room.on(event, () => update(read));
    return room.leave;
  };
  return useStore(NO_USERS, start, [client, name]);
}

/** @type {typeof API.useRoomState} */
export function useRoomState(client, name) {
  const start = (/** @type {Update} */ update) => {
    if (!client || !name) return;
    const room = join(client, name, { state: true }, update);
    const read = () => ({ state: new Map(room.state) });
    const outOfDate = () => update(() => ({ synced: false }));
    room.on("state", () => update(read));
    room.on("synced", () => update(() => ({ synced: true })));
    room.on("left", outOfDate);
    const off = client.on("state", (state) => state === "connected" || outOfDate());
    return () => {
      off();
      room.leave();
    };
  };
  return useStore(NO_SLOTS, start, [client, name]);
}

/** @param {Client} client @param {string} name @param {number} last @param {number} keep @param {Update} update */
function watchMessages(client, name, last, keep, update) {
  /** @type {Map<string | object, Message>} By cursor, oldest first. */
  const messages = new Map();
  const read = () => ({ messages: [...messages.values()] });
  /** @type {Room | undefined} */
  let current;

  function load() {
    const previous = current;
    const room = (current = join(client, name, { last }, update));
    previous?.leave(); // only now, so that the connection stays in the room
    const onReady = (/** @type {{ truncated?: boolean }} */ { truncated = false }) => {
      messages.clear();
      update(read);
      update(() => ({ loading: false, truncated }));
    };
    room.ready.then(onReady, () => room === current && update(() => ({ loading: false })));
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
  return () => {
    current?.leave();
    current = undefined;
  };
}

/** Joins, and keeps the fields `room` and `error`. @type {(client: Client, name: string, options: JoinOptions, update: Update) => Room} */
function join(client, name, options, update) {
  const room = client.join(name, options);
  update(() => ({ room }));
  room.on("error", (error) => update(() => ({ error })));
  room.on("left", ({ reason }) => {
    const error = Object.assign(new Error(`out of the room: ${reason}`), { code: "forbidden" });
    update(() => ({ error }));
  });
  return room;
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
