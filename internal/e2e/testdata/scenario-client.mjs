// Runs client.js for clients_test.go. Commands come on standard input, and
// answers and events go to standard output, each as one line of JSON.

import { createInterface } from "node:readline";
import { connect } from "../../../web/client.js";

const { url, token, tokenURL } = JSON.parse(process.argv[2]);
const print = (line) => console.log(JSON.stringify(line));
const encode = (data) => (data instanceof Uint8Array ? `bytes:${Buffer.from(data).toString("hex")}` : JSON.stringify(data));
const decode = ({ data, bytes }) => (bytes ? new Uint8Array(Buffer.from(bytes, "base64")) : JSON.parse(data));

async function fetchToken() {
  const response = await fetch(tokenURL);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

const client = connect(url, { token: tokenURL ? fetchToken : token, transports: ["websocket"] });
client.on("state", (state) => ["connected", "reconnecting"].includes(state) && print({ connection: state }));
client.on("error", ({ code }) => client.state === "closed" && print({ connection: `closed ${code}` }));
client.on("direct", ({ data }) => print({ connection: `direct ${encode(data)}` }));
client.on("joined", ({ room }) => listen(client.join(room)));

const rooms = new Map();
const KINDS = ["message", "edited", "deleted", "purged", "gap", "online", "offline", "status", "state", "synced", "left"];

function listen(room) {
  rooms.set(room.name, room);
  for (const kind of KINDS) {
    room.on(kind, ({ user, slot, reason, data, status }) => {
      const presence = ["online", "offline", "status"].includes(kind);
      const words = [kind, presence && user, slot, reason, encode(data), encode(status ?? undefined)];
      print({ event: words.filter(Boolean).join(" ") });
    });
  }
  return room.ready;
}

const commands = {
  join: ({ room, last, since, presence, state }) => listen(client.join(room, { last, since, presence, state })),
  publish: (command) => client.publish(command.room, decode(command), { slot: command.slot, volatile: command.volatile }),
  edit: (command) => rooms.get(command.room).edit(command.target, decode(command)),
  delete: ({ room, target }) => rooms.get(room).delete(target),
  status: (command) => client.setStatus(decode(command)),
};

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  commands[command.op](command).then(
    (result) => print({ id: command.id, cursor: result?.cursor }),
    (error) => print({ id: command.id, code: error.code ?? String(error) }),
  );
}
process.exit();
