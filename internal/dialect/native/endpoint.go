// Package native is version 1 of Roomcast's own client protocol: JSON requests,
// replies and pushes over a WebSocket. It turns bytes into a session's calls, and
// replies and events into bytes. It runs on its connection's loop. What it exports
// beside the endpoint lets package sse carry the same requests and replies.
package native

import (
	"cmp"

	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/wsconn"
)

// Path is where clients connect.
const Path = "/ws"

const subprotocol = "roomcast.v1"

// Endpoint returns the settings that serve the protocol. The caller adds what
// concerns the transport alone, such as TLS.
func Endpoint(sessions *session.Server, maxQueue int) wsconn.Options {
	open := func(socket *wsconn.Conn, request wsconn.Request) wsconn.Handler {
		c := &conn{Conn: socket}
		c.session.Open(sessions, c, request.Header)
		return c
	}
	return wsconn.Options{
		Open: open, Path: Path, Subprotocols: []string{subprotocol}, CheckOrigin: sessions.CheckOrigin,
		TextOnly: true, MaxMessage: sessions.Terms.MaxMessage, MaxQueue: maxQueue,
		Heartbeat: sessions.Terms.Heartbeat, Beat: []byte(`{"op":"beat"}`),
		SlowCode: closeCodes[session.TooSlow], TimeoutCode: closeCodes[session.TimedOut],
		OnRefusal: sessions.CountRefusal, OnLimit: sessions.CountLimit,
	}
}

// Clients connect again after every code but those from 4400 to 4499.
var closeCodes = map[session.Reason]wsconn.Code{
	session.Lost:          wsconn.Abnormal,
	session.ProtocolError: wsconn.ProtocolError,
	session.TooLarge:      wsconn.MessageTooBig,
	session.Internal:      wsconn.InternalError,
	session.Draining:      4000,
	session.TooSlow:       4001,
	session.Expired:       4002,
	session.TimedOut:      4003,
	session.Overloaded:    4004,
	session.Unauthorized:  4401,
	session.Banned:        4403,
	session.Kicked:        4410,
}

// CloseCode returns what a client is told of why its connection ends.
func CloseCode(reason session.Reason) wsconn.Code {
	return cmp.Or(closeCodes[reason], wsconn.Normal)
}

func reasonOf(code wsconn.Code) session.Reason {
	if code == wsconn.UnsupportedData || code == wsconn.InvalidPayload {
		return session.ProtocolError
	}
	for reason, ours := range closeCodes {
		if code == ours {
			return reason
		}
	}
	return session.ByClient
}
