// Runs in the browser, and reports each step to the test.

import { next, optionsFor, subscribed } from "./clients.js";

/** @type {typeof import("pusher-js").default} */
const Pusher = /** @type {any} */ (window).Pusher;

/** @param {unknown} value */
const report = (value) => fetch("/report", { method: "POST", body: JSON.stringify(value) });

async function run() {
  const query = new URLSearchParams(location.search);
  const [key, gateways] = [query.get("key") ?? "", query.getAll("gateway")];
  const echoScript = "/echo.js";
  /** @type {typeof import("laravel-echo").default} */
  const Echo = (await import(echoScript)).default;

  const client = new Pusher(key, optionsFor(gateways[0], "/as/ada"));
  const diary = await subscribed(client.subscribe("private-encrypted-page"));
  const room = await subscribed(client.subscribe("presence-page"));
  const events = Promise.all([next(diary, "entry"), next(room, "pusher:member_added"), next(room, "client-typing")]);

  const echo = new Echo({ broadcaster: "pusher", key, ...optionsFor(gateways[1], "/as/bob") });
  const here = await new Promise((resolve) => echo.join("page").here(resolve));
  const shipped = new Promise((resolve) => echo.join("page").listen("OrderShipped", resolve));
  echo.join("page").whisper("typing", { on: true });
  await report({ here });

  const [[entry], [member], typing] = await events;
  await report({ entry, member, typing, shipped: await shipped });
}

run().catch((error) => report({ error: String(error) }));
