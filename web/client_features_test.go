package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// startApplication serves an empty page, on another origin than the gateway's.
func startApplication(t *testing.T) string {
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>An application</title>")
	}))
	t.Cleanup(application.Close)
	return application.URL
}

// connectTab opens a page with `client`, and `record`, which collects what a function makes of some events.
func connectTab(t *testing.T, application, library, socket string, transports ...string) *tab {
	p := openTab(t, application)
	p.expectInConsole(`WebSocket|/events\?duplex`)
	p.run(`const { connect } = await import(%s);
		window.client = connect(%s, { token: () => %s, transports: %s ?? undefined });
		window.record = (source, names, pick = ({ data }) => data) => {
			const seen = [];
			for (const name of names.split(" ")) source.on(name, (event) => seen.push(pick(event)));
			return seen;
		}`, library+"/client.js", socket, gatewaytest.Token("ada", gatewaytest.Fields{"read": []string{"*"}, "write": []string{"*"}}), transports)
	return p
}

const openRule = "[[rooms]]\nmatch = \"*\"\nedit = true\nstatus = true\nslots = \"any\"\n"

func overBothTransports(t *testing.T, test func(t *testing.T, transport string)) {
	needBrowser(t)
	for _, transport := range []string{"websocket", "sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}

func TestClientFeatures(t *testing.T) { overBothTransports(t, testClientFeatures) }

func testClientFeatures(t *testing.T, transport string) {
	application := startApplication(t)
	node := gatewaytest.Start(t, "--allowed-origins", application, "--config", gatewaytest.File(t, "gateway.toml", openRule))
	network := gatewaytest.StartProxy(t, node.Address)
	p := connectTab(t, application, node.URL(), "ws://"+network.Address+"/ws", transport)
	during := func(outage func()) {
		network.Cut()
		p.await(`client.state === "reconnecting"`)
		outage()
		network.Mend()
		p.run(`dispatchEvent(new Event("online"))`)
	}

	// Bytes, in messages, edits, slots, history and direct messages.
	p.run(`window.room = client.join("bytes", { state: true, presence: true });
		window.seen = record(room, "message edited state", ({ op, data }) => op + " " + (data instanceof Uint8Array ? data : JSON.stringify(data)));
		window.direct = record(client, "direct");
		window.first = (await room.publish(new Uint8Array([9, 0, 10, 255]).subarray(1))).cursor;
		await room.publish(new ArrayBuffer(0))`)
	p.await(`seen.length === 2`)
	p.run(`await room.edit(first, new Uint8Array([10, 10]))`)
	p.await(`seen.length === 3`)
	p.run(`await room.publish(new Uint8Array([7]), { slot: "snapshot" })`)
	p.await(`seen.join("|") === "message 0,10,255|message |edited 10,10|state 7"`)
	testkit.Equal(t, "history", eval[string](p, `room.history().then((page) => page.messages.map(({ data }) => data.constructor.name + data).join())`),
		"Uint8Array10,10,Uint8Array")
	node.API(http.MethodPost, "/users/ada/messages", `{"data":"AQI=","encoding":"base64"}`, nil)
	p.await(`direct[0] instanceof Uint8Array && direct[0].join() === "1,2"`)

	// A later handle gets all of its `last` and its `since`, and the first one nothing twice.
	message := fmt.Sprintf(`{"room":"large","data":%q}`, strings.Repeat("x", 2000))
	start := node.Publish("large", `"first"`)
	for range 3 {
		node.API(http.MethodPost, "/messages", `{"messages":[`+strings.Repeat(message+",", 299)+message+`]}`, nil)
	}
	p.run(`const badge = client.join("large");
		window.inBadge = record(badge, "message deleted gap");
		await badge.ready;
		await badge.delete((await badge.history({ limit: 1 })).messages[0].cursor).catch(({ code }) => (window.refusal = code))`)
	node.API(http.MethodDelete, "/rooms/large/messages/"+start, "", nil)
	p.await(`refusal === "forbidden" && inBadge.length === 1`)
	p.run(`window.inLast = record(client.join("large", { last: 1000 }), "message gap");
		const resumed = client.join("large", { since: %s, unread: %s });
		window.inSince = record(resumed, "message deleted gap");
		window.joined = await resumed.ready`, start, start)
	node.Publish("large", `"new"`)
	p.await(`[inBadge, inLast, inSince].every((seen) => seen.at(-1) === "new")`)
	testkit.Equal(t, "what the handles got", eval[string](p, `[inBadge.length, inLast.length, inSince.length, joined.unread, joined.recovered].join()`),
		"2,901,902,900,true")
	testkit.Equal(t, "unread without a cursor", eval[int](p, `client.join("large", { unread: "" }).ready.then(({ unread }) => unread)`), 901)

	// Many rooms, the status and the state, across an outage.
	p.run(`window.joins = 0;
		const count = (text) => (joins += text.split('"op":"join"').length - 1);
		const [send, request] = [WebSocket.prototype.send, fetch];
		WebSocket.prototype.send = function (frame) { count(frame); send.call(this, frame) };
		window.fetch = (url, init) => (count(new TextDecoder().decode(init.body)), request(url, init));
		const rooms = Array.from({ length: 300 }, (_, i) => client.join("room" + i));
		window.inLastRoom = record(rooms.at(-1), "message gap purged", ({ op }) => op);
		await Promise.all(rooms.map((room) => room.ready));
		await client.setStatus("away");
		await room.publish(1, { slot: "kept" })`)
	p.await(`room.statuses.get("ada") === "away" && room.state.size === 2`)
	during(func() {
		node.Publish("room299", "1")
		node.API(http.MethodPost, "/rooms/bytes/messages", `{"slot":"snapshot","data":null}`, nil)
		p.run(`seen.length = 0`)
	})
	p.await(`inLastRoom.join() === "message" && seen.join() === "state null" && [...room.state].join() === "kept,1"`)
	node.API(http.MethodDelete, "/rooms/room299/messages", "", nil)
	p.await(`inLastRoom.join() === "message,purged"`)
	testkit.Equal(t, "the status", eval[string](p, `room.presence().then(({ users }) => users[0].status)`), "away")
	testkit.Equal(t, "the transport", eval[string](p, `client.transport`), transport)
	testkit.Equal(t, "the number of join requests", eval[int](p, `joins`), 2)
	testkit.Equal(t, "refusals for the rate", node.Metric(`roomcast_request_errors_total{code="rate_limited"}`), 0)
}

func TestClientNamesARefusedOrigin(t *testing.T) {
	needBrowser(t)
	application, node := startApplication(t), gatewaytest.Start(t, "--history-size=0")
	p := connectTab(t, application, node.URL(), node.SocketURL())
	p.run(`window.errors = record(client, "error", ({ message }) => message)`)
	p.await(`errors[0]?.includes("--allowed-origins has " + %s)`, application)
}

func TestClientThroughAnUpgrade(t *testing.T) {
	testkit.Long(t)
	needBrowser(t)
	application := startApplication(t)
	library := gatewaytest.Start(t, "--history-size=0")
	node := gatewaytest.New(t, "--allowed-origins", application).UseFirstRelease().Start()
	before := node.Publish("a", `"before"`)
	p := connectTab(t, application, library.URL(), node.SocketURL())
	p.run(`window.rooms = ["a", "b"].map((name) => client.join(name, { last: 5, state: true, presence: true, unread: name === "a" ? %s : undefined }));
		window.seen = rooms.map((room) => record(room, "message gap"));
		await Promise.all(rooms.map((room) => room.publish("old")));
		const refused = [rooms[0].publish(1, { slot: "x" }), rooms[0].publish(new Uint8Array(1)), client.setStatus("away")];
		window.codes = await Promise.all(refused.map((answer) => answer.catch(({ code }) => code)))`, before)
	p.await(`seen.join("|") === "before,old|old" && codes.join() === "unavailable,unavailable,unavailable"`)

	node.Args = append(node.Args, "--config", gatewaytest.File(t, "gateway.toml", openRule))
	node.Upgrade()
	p.run(`dispatchEvent(new Event("online")); await rooms[1].publish("new"); await rooms[0].publish(1, { slot: "x" })`)
	p.await(`seen.join("|") === "before,old|old,new" && rooms[0].state.get("x") === 1 && rooms[0].statuses.get("ada") === "away"`)
}
