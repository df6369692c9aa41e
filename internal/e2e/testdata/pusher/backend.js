// An application's backend on Pusher's server library. The Go test gives the addresses in variables.

import { EventEmitter, once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import Pusher from "pusher";

/** @param {string} name */
export function setting(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; run this through go test ./internal/e2e -run PusherLibraries`);
  return value;
}

export const gateways = setting("GATEWAYS").split(",");
export const key = setting("APP_KEY");
export const origin = `http://${setting("BACKEND")}`;

/** @param {string} secret */
export function serverWith(secret) {
  const [host, port] = gateways[0].split(":");
  const encryptionMasterKeyBase64 = Buffer.alloc(32, 7).toString("base64");
  return new Pusher({ appId: setting("APP_ID"), key, secret, host, port, useTLS: false, encryptionMasterKeyBase64 });
}

export const server = serverWith(setting("APP_SECRET"));

/** @type {Record<string, string>[]} The events of the webhooks that the library found valid. */
export const webhooks = [];

/** Emits what the page posts to /report. */
export const reports = new EventEmitter();

/** @type {Record<string, string>} */
const scripts = {
  "/pusher.js": "node_modules/pusher-js/dist/web/pusher-with-encryption.js",
  "/echo.js": "node_modules/laravel-echo/dist/echo.js",
  "/clients.js": "clients.js",
  "/page.js": "page.js",
};

/**
 * Signs for the user in a path such as /as/ada/channel. For the user forger, it does so with another secret.
 * @param {string} path
 * @param {URLSearchParams} form
 */
function sign(path, form) {
  const [, , user, what] = path.split("/");
  const signer = user === "forger" ? serverWith("another secret") : server;
  const [socket, channel] = [form.get("socket_id") ?? "", form.get("channel_name") ?? ""];
  const user_info = { name: user.toUpperCase() };
  if (what === "user") return signer.authenticateUser(socket, { id: user, user_info });
  return signer.authorizeChannel(
    socket,
    channel,
    channel.startsWith("presence-") ? { user_id: user, user_info } : undefined,
  );
}

const http = createServer(async (request, response) => {
  const { pathname } = new URL(request.url ?? "", origin);
  const body = await text(request);
  if (pathname === "/") {
    response.setHeader("Content-Type", "text/html");
    response.write(`<!doctype html><script src="/pusher.js"></script><script type="module" src="/page.js"></script>`);
  } else if (scripts[pathname]) {
    response.setHeader("Content-Type", "text/javascript");
    response.write(await readFile(new URL(scripts[pathname], import.meta.url)));
  } else if (pathname.startsWith("/as/")) {
    response.write(JSON.stringify(sign(pathname, new URLSearchParams(body))));
  } else if (pathname === "/webhooks") {
    const webhook = server.webhook({ headers: request.headers, rawBody: body });
    if (webhook.isValid()) webhooks.push(.../** @type {any[]} */ (webhook.getEvents()));
  } else if (pathname === "/report") {
    reports.emit("report", JSON.parse(body));
  }
  response.end();
});
await once(http.listen(Number(new URL(origin).port), new URL(origin).hostname), "listening");
after(() => http.close().closeAllConnections());

/**
 * Polls until something is true, for at most half a minute.
 * @param {() => unknown} condition
 */
export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !(await condition()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${condition}`);
  }
}
