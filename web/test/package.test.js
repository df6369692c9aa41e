import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import ts from "typescript";
import * as library from "../client.js";
import { rig } from "./rig.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (path) => readFileSync(join(root, path), "utf8");

test("client.js is under 8 KB gzipped", () => {
  const size = gzipSync(read("client.js")).length;
  assert.ok(size < 8000, `${size} bytes`);
});

test("the declarations name exactly what there is", (t) => {
  const { statements } = ts.createSourceFile("client.d.ts", read("client.d.ts"), ts.ScriptTarget.Latest);
  const names = (nodes) => nodes.map((node) => node.name.text).sort();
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

test("the package installs, type-checks and runs", (t) => {
  const project = mkdtempSync(join(tmpdir(), "roomcast-client-"));
  t.after(() => rmSync(project, { recursive: true }));
  const run = (command, ...args) => execFileSync(command, args, { cwd: project, encoding: "utf8" });

  const [{ filename, files }] = JSON.parse(run("npm", "pack", "--json", root));
  assert.deepEqual(files.map(({ path }) => path).sort(), ["LICENSE", "client.d.ts", "client.js", "package.json"]);
  writeFileSync(join(project, "package.json"), '{"type":"module"}');
  run("npm", "install", "--offline", "--no-audit", "--no-fund", `./${filename}`);

  writeFileSync(
    join(project, "app.ts"),
    `import { connect, type State } from "roomcast-client";
     const client = connect("https://gateway.test/ws", {
       token: async () => "token",
       WebSocket: class {
         constructor(url: string) { console.log(url); queueMicrotask(() => client.close()); }
         close() {}
       },
     });
     client.on("state", (state: State) => console.log(state));
     const room = client.join<{ text: string }>("lobby", { last: 5 });
     room.on("message", ({ data }) => data.text.trim());
     // @ts-expect-error: there is no such event
     room.on("massage", () => {});
     // @ts-expect-error: the room's data has another shape
     room.publish(7).catch(() => {});`,
  );
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  run(process.execPath, tsc, "--strict", "--skipDefaultLibCheck", "--module", "nodenext", "app.ts");
  assert.equal(run(process.execPath, "app.js"), "connecting\nwss://gateway.test/ws\nclosed\n");
});
