// Runs clients of client.js for clients_test.go. Commands come on standard input, and
// answers and events go to standard output, each as one line of JSON.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const PRESENCE = ["online", "offline", "status"];
const KINDS = ["message", "edited", "deleted", "purged", "gap", "state", "synced", "left", ...PRESENCE];

const print = (line) => console.log(JSON.stringify(line));
const encode = (data) => (data instanceof Uint8Array ? `bytes:${Buffer.from(data).toString("hex")}` : JSON.stringify(data));
const decode = ({ data, bytes }) => (bytes ? new Uint8Array(Buffer.from(bytes, "base64")) : JSON.parse(data));

async function fetchToken(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

/** Returns the new client's commands. */
async function start(id, { path, transport }, { url, token, tokenURL }) {
  const { connect } = await import(pathToFileURL(path));
  const client = connect(url, { token: tokenURL ? () => fetchToken(tokenURL) : token, transports: [transport] });
  const rooms = new Map();
  const tell = (connection) => print({ client: id, connection });
  client.on("state", (state) => ["connected", "reconnecting"].includes(state) && tell(state));
  client.on("error", ({ code }) => client.state === "closed" && tell(`closed ${code}`));
  client.on("direct", ({ data }) => tell(`direct ${encode(data)}`));
  client.on("joined", ({ room }) => listen(client.join(room)));

  function listen(room) {
    rooms.set(room.name, room);
    for (const kind of KINDS) {
      room.on(kind, ({ user, slot, reason, data, status }) => {
        const words = [kind, PRESENCE.includes(kind) && user, slot, reason, encode(data), encode(status ?? undefined)];
        print({ client: id, event: words.filter(Boolean).join(" ") });
      });
    }
    return room.ready;
  }

  return {
    join: ({ room, last, since, presence, state }) => listen(client.join(room, { last, since, presence, state })),
    publish: (command) => client.publish(command.room, decode(command), { slot: command.slot, volatile: command.volatile }),
    edit: (command) => rooms.get(command.room).edit(command.target, decode(command)),
    delete: ({ room, target }) => rooms.get(room).delete(target),
    status: (command) => client.setStatus(decode(command)),
    close: async () => client.close(),
  };
}

const clients = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const { client, script, login, id, command } = JSON.parse(line);
  if (login) {
    clients.set(client, await start(client, script, login));
    continue;
  }
  clients.get(client)[command.op](command).then(
    (result) => print({ id, cursor: result?.cursor }),
    (error) => print({ id, code: error.code ?? String(error) }),
  );
}
process.exit();
