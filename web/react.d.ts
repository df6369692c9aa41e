import type { Client, Message, Options, Present, Room, RoomcastError, State } from "./client.js";

type Maybe<T> = T | null | undefined;

/**
 * Connects while the component is mounted. There is no client on a server, in the first render, or without a `url`.
 * It connects anew when `url`, `user` or a string `token` changes. Of a token function, the newest is always used.
 */
export function useClient(url: Maybe<string | URL>, options?: Options): Client | undefined;

/** It is "connecting" while there is no client. */
export function useConnectionState(client: Maybe<Client>): State;

/** A room's newest messages, with edits, deletes and purges applied. After a gap they are loaded again. */
export function useMessages<Data = any>(
  client: Maybe<Client>,
  room: Maybe<string>,
  options?: MessagesOptions,
): MessagesView<Data>;

/** Who is in a room. During an outage, it is who was there before. */
export function usePresence(client: Maybe<Client>, room: Maybe<string>): PresenceView;

/** A room's slots. */
export function useRoomState<Value = any>(client: Maybe<Client>, room: Maybe<string>): StateView<Value>;

export interface MessagesOptions {
  /** How many to load. The default is 50. */
  last?: number;
  /** How many to hold before the oldest is dropped. The default is 1,000, or `last` if that is more. */
  keep?: number;
}

export interface RoomView<Data = any, Value = any> {
  /** For publishing, editing and deleting. The hook leaves it. */
  readonly room?: Room<Data, Value>;
  /** The join was refused, the gateway took the connection out of the room, or the client has closed. */
  readonly error?: RoomcastError;
}

export interface MessagesView<Data = any> extends RoomView<Data> {
  /** Oldest first. In a room with history, volatile messages are left out. */
  readonly messages: readonly Message<Data>[];
  /** The join has not been answered yet. */
  readonly loading: boolean;
  /** Fewer than `last` were loaded because older ones were deleted, or may have been. */
  readonly truncated: boolean;
  /** There was a gap in a room without history, so messages may be missing from the list. */
  readonly missed: boolean;
}

export interface PresenceView extends RoomView {
  readonly users: readonly Present[];
}

export interface StateView<Value = any> extends RoomView<any, Value> {
  readonly state: ReadonlyMap<string, Value>;
  /** `state` is complete and up to date. It is false during an outage. */
  readonly synced: boolean;
}

export {};
