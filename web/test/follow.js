// A member for the gateway's fault test. It follows rooms over the fallback, and prints what it gets as lines of JSON.

import { connect } from "../client.js";

const [url, token, ...rooms] = process.argv.slice(2);
const print = (frame) => console.log(JSON.stringify(frame));

const client = connect(url, { token, transports: ["sse"] });
client.on("error", ({ message }) => client.state === "closed" && print({ op: "error", message }));
for (const name of rooms) {
  const room = client.join(name);
  room.on("message", ({ cursor, data }) => print({ op: "message", room: name, cursor, data }));
  room.on("gap", () => print({ op: "gap", room: name }));
  room.ready.then(() => print({ op: "ok", room: name }));
}
