// Both transports between a client and a FakeGateway. Everything takes LATENCY on the fake
// clock, so that a test can cut the link between a request and its reply.
//
// The gateway's `proxy` is asked about each connection and POST. It may return a status to refuse with, "hold"
// to never answer, "mute" to open a WebSocket that carries nothing, or "lose" to lose the answer to a POST.

import assert from "node:assert/strict";

export const LATENCY = 10;
export const HEARTBEAT = 25_000;

/** The gateway's end of a connection. `peer` is the client's, with `open`, `receive` and `close`. */
class Connection {
  rooms = new Map();
  createdAt = Date.now();
  closed = false;
  /** A severed link carries nothing more, and tells nobody. */
  severed = false;
  #beat;
  #expiry;

  constructor(gateway, transport, url, peer) {
    Object.assign(this, { transport, url, peer });
    const obstacle = gateway.proxy(transport);
    if (!obstacle) gateway.sockets.push(this);
    this.travel(() => {
      if (obstacle === "hold") return;
      if (obstacle === "mute") this.sever();
      else if (obstacle || !gateway.up) return peer.refuse(obstacle || 502);
      peer.open();
    });
  }

  /** The client has hung up. */
  close() {
    this.closed = true;
    this.sever();
  }

  push(frame) {
    if (this.severed) return;
    const data = JSON.stringify(frame);
    this.travel(() => this.peer.receive(data));
    clearTimeout(this.#beat);
    this.#beat = setTimeout(() => this.push({ op: "beat" }), HEARTBEAT);
  }

  expireIn(life) {
    clearTimeout(this.#expiry);
    if (life) this.#expiry = setTimeout(() => this.end(4002), life);
  }

  /** Closes in good order, after what is on its way. */
  end(code, reason = "") {
    this.ending = true;
    this.travel(() => this.cut(code, reason));
  }

  /** Closes at once, and loses what is on its way. */
  cut(code = 1006, reason = "") {
    if (this.severed) return;
    this.sever();
    this.peer.close(code, reason);
  }

  sever() {
    this.severed = true;
    this.rooms.clear();
    clearTimeout(this.#beat);
    clearTimeout(this.#expiry);
  }

  travel(arrive) {
    setTimeout(() => this.severed || arrive(), LATENCY);
  }
}

export const fakeWebSocket = (gateway) =>
  class {
    #connection;

    constructor(url) {
      this.#connection = new Connection(gateway, "websocket", url, {
        open: () => this.onopen(),
        receive: (data) => this.onmessage({ data }),
        close: (code, reason) => this.onclose({ code, reason }),
        refuse: () => {
          this.onerror({});
          this.onclose({ code: 1006 });
        },
      });
    }

    send(text) {
      this.#connection.travel(() => gateway.handle(this.#connection, JSON.parse(text)));
    }

    close() {
      this.#connection.close();
    }
  };

export const fakeFetch = (gateway) => (url, init) =>
  new Promise((resolve, reject) => {
    init.signal.addEventListener("abort", () => reject(init.signal.reason));
    const answer = (status, body) => resolve({ status, ok: status < 300, body });
    if (init.method === "POST") post(gateway, Buffer.from(init.body), answer, reject);
    else stream(gateway, url, init.signal, answer);
  });

function stream(gateway, url, signal, answer) {
  let controller;
  const body = new ReadableStream({ start: (started) => (controller = started) });
  const connection = new Connection(gateway, "sse", url, {
    write: (bytes) => controller.enqueue(Buffer.from(bytes)),
    open() {
      answer(200, body);
      this.receive(JSON.stringify({ op: "open", key: `key${gateway.sockets.indexOf(connection)}` }));
    },
    receive(data) {
      this.write(`data: ${data}\n\n`);
    },
    close(code, reason) {
      if (code !== 1006) this.receive(JSON.stringify({ op: "close", code, reason }));
      answer(502); // unless it has opened
      controller.close();
    },
    refuse: answer,
  });
  /** The size of each batch that it has taken. */
  connection.batches = [];
  signal.addEventListener("abort", () => {
    connection.close();
    controller.error(signal.reason);
  });
}

function post(gateway, body, answer, fail) {
  const line = () => {
    const end = body.indexOf("\n");
    const text = body.toString("utf8", 0, end);
    body = body.subarray(end + 1);
    return text;
  };
  const [key, number] = line().split(" ");
  const connection = gateway.sockets[key.slice("key".length)];

  function take() {
    if (connection.ending) return 410;
    if (number < connection.batches.length) return 204;
    assert.equal(Number(number), connection.batches.length);
    connection.batches.push(body.length);
    while (body.length) {
      const head = line();
      const payload = body.subarray(0, Number(head.slice(1)));
      body = body.subarray(payload.length);
      if (head[0] === "c") connection.end(1000);
      else gateway.handle(connection, JSON.parse(payload));
    }
    return 204;
  }

  const obstacle = gateway.proxy("post");
  if (obstacle === "hold") return;
  connection.travel(() => {
    const status = typeof obstacle === "number" ? obstacle : take();
    setTimeout(() => (obstacle === "lose" ? fail(new TypeError("fetch failed")) : answer(status)), LATENCY);
  });
}
