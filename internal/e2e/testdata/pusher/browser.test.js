import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { gateways, key, origin, reports, server, setting } from "./backend.js";

test("pusher-js and Laravel Echo work in Chromium, on a page of another origin", async (t) => {
  const query = new URLSearchParams([["key", key], ...gateways.map((gateway) => ["gateway", gateway])]);
  const flags = [
    "--headless",
    "--no-sandbox", // it needs rights that containers lack, and the page is our own
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
    "--remote-debugging-pipe", // it ends with this process, however that ends
    `--user-data-dir=${setting("PROFILE")}`,
  ];
  const browser = spawn(setting("CHROMIUM"), [...flags, `${origin}/?${query}`], {
    stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
  });
  const exited = once(browser, "close");
  t.after(() => browser.kill() && exited);

  assert.deepEqual(await once(reports, "report"), [{ here: [{ name: "ADA" }, { name: "BOB" }] }]);
  const second = once(reports, "report");
  await server.trigger("private-encrypted-page", "entry", { text: "secret" });
  await server.trigger("presence-page", "App\\Events\\OrderShipped", { id: 1 });
  assert.deepEqual(await second, [
    {
      entry: { text: "secret" },
      member: { id: "bob", info: { name: "BOB" } },
      typing: [{ on: true }, { user_id: "bob" }],
      shipped: { id: 1 },
    },
  ]);
});
