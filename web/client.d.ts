/** Opens a connection, and keeps it open until `close` or a refusal that no retry would fix. */
export function connect(url: string | URL, options?: Options): Client;

export interface Options {
  /** A token, or a function that is asked for one at each connection and before each expiry.
   * An empty result connects anonymously. Any other that is not a token counts as a failure, and it is asked again. */
  token?: string | (() => string | null | undefined | Promise<string | null | undefined>);
  /** The user id, on a gateway in `--dev` mode. */
  user?: string;
  /** What presence shows about `user`. A token carries its own. */
  info?: unknown;
  /** How many requests may be unanswered. The default is 1,000. */
  maxQueue?: number;
  /** What to try, in this order, at each connection. The default is `["websocket", "sse"]`. */
  transports?: readonly Transport[];
  /** The class to use where there is no global `WebSocket`. */
  WebSocket?: new (url: string, protocol: string) => any;
}

/** "sse" is a stream of Server-Sent Events from the gateway, and HTTP requests to it. */
export type Transport = "websocket" | "sse";

export type State = "connecting" | "connected" | "reconnecting" | "closed";

export interface Client {
  readonly state: State;
  /** What the latest connection has used. Until there is one, it is the first of `transports`. */
  readonly transport: Transport;
  /** The user id, once the gateway has given it. */
  readonly user: string | undefined;
  /** Returns a function that removes the listener. */
  on<Name extends keyof ClientEvents>(name: Name, listener: (event: ClientEvents[Name]) => void): () => void;
  /** Returns a handle at once. The connection stays in the room until all its handles have left. */
  join<Data = any, Value = any>(room: string, options?: JoinOptions): Room<Data, Value>;
  /** Publishes to a room without joining it. */
  publish(room: string, data: unknown, options?: PublishOptions): Promise<Receipt>;
  /** Sets the user's status in all rooms, also after a reconnect. `null` clears it. Awaiting it is optional. */
  setStatus(status: unknown): Promise<void>;
  /** Closes the client permanently, and rejects the requests that are unanswered. */
  close(): void;
}

export interface ClientEvents {
  state: State;
  /** The backend sent this to the user. */
  direct: { data: any; ts: number };
  /** The backend put the connection into a room. Call `join` to listen to it. */
  joined: { room: string; reason: string; cursor?: string };
  /** A refusal, a gateway that has never been reached, or a failure of the token function. It is final when `state` is "closed". */
  error: RoomcastError;
}

export interface JoinOptions {
  /** Replay what was stored after this cursor. */
  since?: string;
  /** Replay this many of the newest messages, unless `since` can be resumed. */
  last?: number;
  /** Keep `users` and `statuses`, and emit `online`, `offline` and `status`. */
  presence?: boolean;
  /** Keep `state`, and emit `state` and `synced`. */
  state?: boolean;
  /** Count the messages after this cursor, or with "" all in history, as the `unread` of `ready`. */
  unread?: string;
}

/** `Data` is the type of the messages, and `Value` that of the slots. A `Uint8Array` travels as bytes. */
export interface Room<Data = any, Value = any> {
  readonly name: string;
  /** Resolves or rejects when the first join is answered. Awaiting it is optional. */
  readonly ready: Promise<{
    cursor?: string;
    recovered?: boolean;
    /** Fewer than `last` messages are replayed because older ones were deleted, or may have been. */
    truncated?: boolean;
    /** How many messages in history are after the cursor given as `unread`, counted up to 1,000. */
    unread?: number;
  }>;
  /** How far this handle has read; absent in a room without history. */
  readonly cursor: string | undefined;
  /** Who is here, with each one's `info`. It needs `presence`. */
  readonly users: ReadonlyMap<string, any>;
  /** The status of each user who is here and has one. It needs `presence`. */
  readonly statuses: ReadonlyMap<string, any>;
  /** The value of each slot. It needs `state`. */
  readonly state: ReadonlyMap<string, Value>;
  /** Returns a function that removes the listener. */
  on<Name extends keyof RoomEvents>(name: Name, listener: (event: RoomEvents<Data, Value>[Name]) => void): () => void;
  /** Sets a slot, or clears it with `null`. */
  publish(data: Sendable<Value> | null, options: PublishOptions & { slot: string }): Promise<Receipt>;
  publish(data: Sendable<Data>, options?: PublishOptions): Promise<Receipt>;
  /** Replaces the data of one of the user's own messages. `target` is its cursor. */
  edit(target: string, data: Sendable<Data>): Promise<Receipt>;
  /** Deletes one of the user's own messages. `target` is its cursor. */
  delete(target: string): Promise<Receipt>;
  history(query?: HistoryQuery): Promise<HistoryPage<Data>>;
  presence(query?: { after?: string; limit?: number }): Promise<PresencePage>;
  leave(): void;
}

/** Bytes may also be sent as an `ArrayBuffer`. */
export type Sendable<Data> = Data | (Data extends Uint8Array ? ArrayBuffer : never);

export interface RoomEvents<Data = any, Value = any> {
  /** One with `confirm` is confirmed once the listeners, and the promises that they return, have finished. */
  message: Message<Data>;
  /** The message whose cursor is `target` has new data. `cursor` is the change's own. */
  edited: { room: string; target: string; data: Data; ts: number; cursor: string };
  /** The message whose cursor is `target` is gone. `cursor` is the change's own. */
  deleted: { room: string; target: string; ts: number; cursor: string };
  /** All earlier messages are gone. */
  purged: { room: string; cursor: string };
  /** A slot has a new value, or none if `data` is null. `ts` is absent if it went while the client was away. */
  state: { room: string; slot: string; data: Value | null; ts?: number; user?: string };
  /** `state` is complete. This comes again after each reconnect. */
  synced: { room: string };
  /** Messages may be missing here, so reload what they would have changed. */
  gap: { room: string; cursor?: string };
  /** `cursor` has advanced without a new message, and nothing was missed. */
  mark: { room: string; cursor: string };
  online: Present & { room: string };
  offline: Present & { room: string };
  /** A user's status or `info` has changed. `status` is null if there is none. */
  status: Present & { room: string };
  /** The gateway took the connection out of the room, or refused it after a reconnect. The handle emits nothing more. */
  left: { room: string; reason: string };
  /** A join was refused. */
  error: RoomcastError;
}

export interface Message<Data = any> {
  room: string;
  data: Data;
  /** Unix milliseconds, by the gateway's clock. */
  ts: number;
  /** Absent when the backend sent it. */
  user?: string;
  /** Absent when it is not stored. */
  cursor?: string;
  /** When it was last edited, in Unix milliseconds. */
  edited?: number;
  /** The backend wants to know that it was seen. */
  confirm?: boolean;
}

export interface PublishOptions {
  /** Publishes with the same key are stored once. The client generates one if none is given. */
  key?: string;
  /** Never stored, retried or kept through an outage. */
  volatile?: boolean;
  /** Sets this slot of the room's state, and adds nothing to history. */
  slot?: string;
}

export interface Receipt {
  /** Absent when the message is not stored. */
  cursor?: string;
}

export interface HistoryQuery {
  before?: string;
  after?: string;
  limit?: number;
}

export interface HistoryPage<Data = any> {
  /** Oldest first. */
  messages: Message<Data>[];
  /** There are more messages in the direction of the query. */
  more: boolean;
  /** Messages right after the query's `after` may be gone. */
  gap?: boolean;
  /** There are fewer messages than `limit` because older ones were deleted, or may have been. */
  truncated?: boolean;
}

export interface Present {
  user: string;
  info?: any;
  status?: any;
}

export interface PresencePage {
  count: number;
  users: Present[];
  /** The next page's `after`. */
  next?: string;
}

export interface RoomcastError extends Error {
  /** The protocol's error code, such as "forbidden" or "unavailable". */
  code: string;
  /** The close code, where the connection ended with the error. */
  closeCode?: number;
}
