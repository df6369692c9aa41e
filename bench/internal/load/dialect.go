package load

import (
	"bytes"
	"fmt"
)

// Dialect is what differs between the servers' JSON protocols.
type Dialect struct {
	path    string
	hello   func(user int) []byte
	join    func(room, position string, watch bool) []byte
	publish func(dst []byte, room string, id int, data []byte) []byte
	// tokenHello is the format of a hello with a token.
	tokenHello string
	parseJoin  func(reply []byte) (joinReply, error)
	apiPublish func(room string, data []byte) (path string, body []byte)
	// apiScheme comes before the key in the Authorization header.
	apiScheme string
	// success is in the reply to every request that succeeded.
	success []byte
	// batched is set where a frame holds one reply a line, and "{}" is a ping.
	batched bool
	// signedJoin takes the place of hello and join where the server speaks first, with a socket id.
	signedJoin func(socket, room string) []byte
	// quoted is set where a payload is sent inside a string, and noEcho where its sender does not get it.
	quoted, noEcho bool
	// events is set where pushes come as Server-Sent Events, and duplex where requests are then posted.
	events, duplex bool
}

// Roomcast is spoken by the gateway, and by every server in this module.
var Roomcast = &Dialect{
	path:  "/ws",
	hello: func(user int) []byte { return fmt.Appendf(nil, `{"id":1,"op":"hello","user":"u%d"}`, user) },
	join: func(room, position string, watch bool) []byte {
		if watch {
			return fmt.Appendf(nil, `{"id":2,"op":"join","room":"%s"%s,"presence":true}`, room, position)
		}
		return fmt.Appendf(nil, `{"id":2,"op":"join","room":"%s"%s}`, room, position)
	},
	publish: func(dst []byte, room string, _ int, data []byte) []byte {
		return fmt.Appendf(dst, `{"op":"publish","room":"%s","data":%s}`, room, data)
	},
	tokenHello: `{"id":1,"op":"hello","token":"%s"}`,
	parseJoin:  parseRoomcastJoin,
	apiPublish: func(room string, data []byte) (string, []byte) {
		return "/api/v1/rooms/" + room + "/messages", fmt.Appendf(nil, `{"data":%s}`, data)
	},
	apiScheme: "Bearer",
	success:   []byte(`"op":"ok"`),
}

// Centrifugo is that server's own protocol. It acknowledges every publication.
var Centrifugo = &Dialect{
	path:  "/connection/websocket",
	hello: func(int) []byte { return []byte(`{"id":1,"connect":{}}`) },
	join: func(room, position string, _ bool) []byte {
		return fmt.Appendf(nil, `{"id":2,"subscribe":{"channel":"%s"%s}}`, room, position)
	},
	publish: func(dst []byte, room string, id int, data []byte) []byte {
		return fmt.Appendf(dst, `{"id":%d,"publish":{"channel":"%s","data":%s}}`, id+3, room, data)
	},
	tokenHello: `{"id":1,"connect":{"token":"%s"}}`,
	parseJoin:  parseCentrifugoJoin,
	apiPublish: func(room string, data []byte) (string, []byte) {
		return "/api/publish", fmt.Appendf(nil, `{"channel":"%s","data":%s}`, room, data)
	},
	apiScheme: "apikey",
	success:   []byte(`{"id":`),
	batched:   true,
}

// slowRequest is understood by servers/slow alone.
var slowRequest = []byte(`{"id":3,"op":"work"}`)

// handle takes one reply or push.
func (k *conn) handle(p []byte) {
	c, dialect := k.client, k.client.target.Dialect
	has := func(text string) bool { return bytes.Contains(p, []byte(text)) }
	if c.resumes && k.joining > 0 && bytes.Contains(p, dialect.success) && !has(`"error"`) {
		k.takeJoinReply(p)
		return
	}
	delivery, err := c.ledger.deliver(&k.member, p)
	switch {
	case err != nil:
		k.fail("%w: %.200s", err, p)
	case delivery:
	case has(`"error"`), has(`"op":"gap"`), has(`"pusher:error"`):
		k.fail("%s", p)
	case dialect.batched && string(p) == "{}":
		k.sendText(p)
	case has(`"op":"online"`), has(`"op":"offline"`):
		if numberAfter(p, `"user":"u`) >= c.crowd.FirstUser+c.crowd.Watchers {
			c.presence++
		}
	case bytes.Contains(p, dialect.success):
		if dialect.signedJoin != nil && !k.greeted {
			k.socketID = socketIn(p)
		}
		k.succeeded()
	}
}

// succeeded takes the reply to the oldest request that has none yet.
func (k *conn) succeeded() {
	switch c := k.client; {
	case !k.greeted:
		k.greeted = true
		c.greeted++
		if k.joinEarly {
			k.join()
		}
	case k.joining > 0:
		k.joining--
		c.joined++
	case k.callsSlowHandler:
		c.jobs++
		k.sendText(slowRequest)
	}
}

// numberAfter returns the digits that follow label in p, or -1 without label.
func numberAfter(p []byte, label string) int {
	_, rest, found := bytes.Cut(p, []byte(label))
	if !found {
		return -1
	}
	n := 0
	for ; len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9'; rest = rest[1:] {
		n = n*10 + int(rest[0]-'0')
	}
	return n
}
