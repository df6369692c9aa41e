/** Opens a connection, and keeps it open until `close` or a refusal that no retry would fix. */
export function connect(url: string | URL, options?: Options): Client;

export interface Options {
  /** A token, or a function that is asked for one at each connection and before each expiry. */
  token?: string | (() => string | Promise<string>);
  /** The user id, on a gateway in `--dev` mode. */
  user?: string;
  /** What presence shows about `user`. A token carries its own. */
  info?: unknown;
  /** How many requests may be unanswered. The default is 1,000. */
  maxQueue?: number;
  /** The class to use where there is no global `WebSocket`. */
  WebSocket?: new (url: string, protocol: string) => any;
}

export type State = "connecting" | "connected" | "reconnecting" | "closed";

export interface Client {
  readonly state: State;
  /** The user id, once the gateway has given it. */
  readonly user: string | undefined;
  /** Returns a function that removes the listener. */
  on<Name extends keyof ClientEvents>(name: Name, listener: (event: ClientEvents[Name]) => void): () => void;
  /** Returns a handle at once. The connection stays in the room until all its handles have left. */
  join<Data = any>(room: string, options?: JoinOptions): Room<Data>;
  /** Publishes to a room without joining it. */
  publish(room: string, data: unknown, options?: PublishOptions): Promise<Receipt>;
  /** Closes the client permanently, and rejects the requests that are unanswered. */
  close(): void;
}

export interface ClientEvents {
  state: State;
  /** The backend sent this to the user. */
  direct: { data: any; ts: number };
  /** The backend put the connection into a room. Call `join` to listen to it. */
  joined: { room: string; reason: string; cursor?: string };
  /** A refusal, or a failure of the token function. It is final when `state` is "closed". */
  error: RoomcastError;
}

export interface JoinOptions {
  /** Replay what was stored after this cursor. */
  since?: string;
  /** Replay this many of the newest messages, unless `since` can be resumed. */
  last?: number;
  /** Keep `users`, and emit `online` and `offline`. */
  presence?: boolean;
}

export interface Room<Data = any> {
  readonly name: string;
  /** Resolves or rejects when the first join is answered. Awaiting it is optional. */
  readonly ready: Promise<{
    cursor?: string;
    recovered?: boolean;
    /** Fewer than `last` messages are replayed because older ones were deleted, or may have been. */
    truncated?: boolean;
  }>;
  /** How far this handle has read; absent in a room without history. */
  readonly cursor: string | undefined;
  /** Who is here, with each one's `info`. It needs `presence`. */
  readonly users: ReadonlyMap<string, any>;
  /** Returns a function that removes the listener. */
  on<Name extends keyof RoomEvents>(name: Name, listener: (event: RoomEvents<Data>[Name]) => void): () => void;
  publish(data: Data, options?: PublishOptions): Promise<Receipt>;
  history(query?: HistoryQuery): Promise<HistoryPage<Data>>;
  presence(query?: { after?: string; limit?: number }): Promise<PresencePage>;
  leave(): void;
}

export interface RoomEvents<Data = any> {
  message: Message<Data>;
  /** Messages may be missing here, so reload what they would have changed. */
  gap: { room: string; cursor?: string };
  /** `cursor` has advanced without a new message, and nothing was missed. */
  mark: { room: string; cursor: string };
  online: Present & { room: string };
  offline: Present & { room: string };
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
}

export interface PublishOptions {
  /** Publishes with the same key are stored once. The client generates one if none is given. */
  key?: string;
  /** Never stored, retried or kept through an outage. */
  volatile?: boolean;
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
  /** The WebSocket close code, where the connection ended with the error. */
  closeCode?: number;
}
