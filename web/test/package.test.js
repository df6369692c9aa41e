import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { JSDOM } from "jsdom";
import ts from "typescript";
import * as library from "../client.js";
import { rig } from "./rig.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (path) => readFileSync(join(root, path), "utf8");

test("the declarations name exactly what there is", (t) => {
  const { statements } = ts.createSourceFile("client.d.ts", read("client.d.ts"), ts.ScriptTarget.Latest);
  const names = (nodes) => [...new Set(nodes.map((node) => node.name.text))].sort();
  const members = (name) => names(statements.find((statement) => statement.name.text === name).members);
  const client = rig(t).connect();
  assert.deepEqual(Object.keys(library), names(statements.filter(ts.isFunctionDeclaration)));
  assert.deepEqual(Object.keys(client).sort(), members("Client"));
  assert.deepEqual(Object.keys(client.join("lobby")).sort(), members("Room"));
});

test("the vendored uPlot is the locked release, unchanged", () => {
  const sources = {
    "uPlot.esm.js": "dist/uPlot.esm.js",
    "uPlot.min.css": "dist/uPlot.min.css",
    "LICENSE.txt": "LICENSE",
  };
  for (const [copy, source] of Object.entries(sources)) {
    assert.ok(read(`dashboard/vendor/${copy}`) === read(`node_modules/uplot/${source}`), `${copy}: npm run vendor`);
  }
});

/** Installs the packed package in an empty project, beside some of the packages that are installed here. */
function freshProject(t, ...others) {
  const project = mkdtempSync(join(tmpdir(), "roomcast-client-"));
  t.after(() => rmSync(project, { recursive: true }));
  const run = (command, ...args) => execFileSync(command, args, { cwd: project, encoding: "utf8", timeout: 120_000 });
  const [{ filename, files }] = JSON.parse(run("npm", "pack", "--json", root));
  writeFileSync(join(project, "package.json"), '{"type":"module"}');
  run("npm", "install", "--offline", "--no-audit", "--no-fund", `./${filename}`);
  for (const name of others) symlinkSync(join(root, "node_modules", name), join(project, "node_modules", name));
  const tsc = (...args) =>
    run(process.execPath, join(root, "node_modules/typescript/bin/tsc"), "--strict", "--skipDefaultLibCheck", ...args);
  return { project, run, tsc, files: files.map(({ path }) => path) };
}

test("the package installs, type-checks and runs in Node, without React", (t) => {
  const { project, run, tsc, files } = freshProject(t);
  const parts = readdirSync(join(root, "client")).map((name) => `client/${name}`);
  assert.deepEqual(files.sort(), [
    "LICENSE",
    "client.d.ts",
    "client.js",
    ...parts,
    "package.json",
    "react.d.ts",
    "react.js",
  ]);

  writeFileSync(
    join(project, "app.ts"),
    `import { connect, type State } from "roomcast-client";
     const client = connect("https://gateway.test/ws", {
       token: async () => "a.b.c",
       WebSocket: class {
         constructor(url: string) { console.log(url); queueMicrotask(() => client.close()); }
         close() {}
       },
     });
     client.on("state", (state: State) => console.log(state));
     client.transport satisfies "websocket" | "sse";
     // @ts-expect-error: there is no such transport
     const never = () => connect("/ws", { transports: ["polling"] });
     const room = client.join<{ text: string }>("lobby", { last: 5 });
     room.on("message", ({ data }) => data.text.trim());
     // @ts-expect-error: there is no such event
     room.on("massage", () => {});
     // @ts-expect-error: the room's data has another shape
     room.publish(7).catch(() => {});
     const drawing = client.join<Uint8Array, number>("drawing", { state: true });
     drawing.publish(new ArrayBuffer(1)).catch(() => {});
     drawing.publish(7, { slot: "zoom" }).catch(() => {});
     drawing.state.get("zoom")?.toFixed();`,
  );
  tsc("--module", "nodenext", "app.ts");
  assert.equal(run(process.execPath, "app.js"), "connecting\nwss://gateway.test/ws\nclosed\n");
});

test("the hooks type-check and render in Node", (t) => {
  const { project, run, tsc } = freshProject(t, "react", "react-dom", "@types");
  writeFileSync(
    join(project, "server.tsx"),
    `import { renderToString } from "react-dom/server";
     import { useClient, useConnectionState, usePresence, useRoomState } from "roomcast-client/react";
     function Board() {
       const client = useClient("https://gateway.test/ws", { transports: ["sse"] });
       const price = useRoomState<number>(client, "prices").state.get("tea")?.toFixed() ?? "no price";
       return [useConnectionState(client), usePresence(client, "prices").users.length, price].join();
     }
     console.log(renderToString(<Board />));`,
  );
  tsc("--module", "nodenext", "--jsx", "react-jsx", "--types", "react", "server.tsx");
  assert.equal(run(process.execPath, "server.js"), "connecting,0,no price\n");
});

test("the hooks type-check, build and run in a Vite project", async (t) => {
  const { project, run, tsc } = freshProject(t, "react", "react-dom", "@types");
  writeFileSync(join(project, "index.html"), '<script type="module" src="/main.tsx"></script>');
  writeFileSync(
    join(project, "tsconfig.json"),
    JSON.stringify({
      compilerOptions: { jsx: "react-jsx", module: "esnext", target: "es2022", moduleResolution: "bundler", types: [] },
    }),
  );
  writeFileSync(
    join(project, "main.tsx"),
    `import { StrictMode } from "react";
     import { createRoot } from "react-dom/client";
     import { useClient, useConnectionState, useMessages } from "roomcast-client/react";
     function Chat() {
       const client = useClient("https://gateway.test/ws", { user: "ada" });
       const { messages, room } = useMessages<{ text: string }>(client, "lobby");
       // @ts-expect-error: the room's data has another shape
       const send = () => room?.publish(7);
       return <p onClick={send}>{useConnectionState(client)}: {messages.map(({ data }) => data.text).join()}</p>;
     }
     createRoot(document.body.appendChild(document.createElement("div"))).render(<StrictMode><Chat /></StrictMode>);`,
  );
  tsc("--noEmit", "--project", ".");
  run(process.execPath, join(root, "node_modules/vite/bin/vite.js"), "build");

  const { gateway, roundTrips } = rig(t);
  gateway.publish("lobby", { text: "hi" });
  const { window } = new JSDOM("", { url: "https://app.test", runScripts: "outside-only" });
  t.after(() => window.close());
  Object.assign(window, { WebSocket: gateway.WebSocket, TextEncoder, setImmediate });
  const [script] = readdirSync(join(project, "dist/assets"));
  window.eval(readFileSync(join(project, "dist/assets", script), "utf8"));
  for (let i = 0; i < 100 && window.document.body.textContent !== "connected: hi"; i++) await roundTrips();
  assert.equal(window.document.body.textContent, "connected: hi");
});
