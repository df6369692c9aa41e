// Globals that k6 has and @types/k6 leaves out.
declare const console: { error(...parts: unknown[]): void };
declare const setTimeout: typeof import("k6/timers").setTimeout;
declare const clearTimeout: typeof import("k6/timers").clearTimeout;
declare const setInterval: typeof import("k6/timers").setInterval;
declare const clearInterval: typeof import("k6/timers").clearInterval;
