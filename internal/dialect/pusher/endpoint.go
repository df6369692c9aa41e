// Package pusher is version 7 of Pusher Channels' client protocol, over a WebSocket. It
// turns bytes into a session's calls, and replies and events into bytes. It runs on its
// connection's loop.
//
// A client's rights come from its backend's signatures, which this package checks, and never
// from rules. It can only name channels, and so reaches no room but theirs.
package pusher

import (
	"net/url"
	"slices"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/wsconn"
)

// Options configures [Endpoint].
type Options struct {
	Sessions *session.Server
	// App returns the application as it is configured now.
	App      func() *pusherwire.App
	MaxQueue int
	// Webhooks is nil unless the backend wants them.
	Webhooks Webhooks
}

// Webhooks is told of what only a connection sees. Its methods never wait.
type Webhooks interface {
	// ClientEvent is given the sender's user id in a presence channel, and otherwise none.
	ClientEvent(channel pusherwire.Channel, m *event.Event, from pusherwire.Socket, user string)
	CacheMiss(channel pusherwire.Channel)
}

// keyIn returns the key in a path that ends in /app/KEY. What comes before that is a proxy's.
func keyIn(path string) (key string, found bool) {
	slash := strings.LastIndexByte(path, '/') + 1
	return path[slash:], strings.HasSuffix(path[:slash], "/app/")
}

// IsPath reports whether clients connect at a path.
func IsPath(path string) bool {
	_, found := keyIn(path)
	return found
}

// Endpoint returns the settings that serve the protocol. The caller adds what concerns the
// transport alone, such as compression.
func Endpoint(opts Options) wsconn.Options {
	sessions := opts.Sessions
	open := func(socket *wsconn.Conn, request wsconn.Request) wsconn.Handler {
		c := &conn{Conn: socket, opts: &opts, socket: pusherwire.NewSocket()}
		c.open(request)
		return c
	}
	return wsconn.Options{
		Open: open, CheckOrigin: sessions.CheckOrigin,
		TextOnly: true, MaxMessage: sessions.Terms.MaxMessage, MaxQueue: opts.MaxQueue, Heartbeat: sessions.Terms.Heartbeat,
		SlowCode: codeOverCapacity, TimeoutCode: codeNoPong,
		OnRefusal: sessions.CountRefusal, OnLimit: sessions.CountLimit,
	}
}

// Clients give up after a code below 4100, connect again a second after one from 4100, and at
// once after one from 4200.
const (
	codeUnknownKey   = 4001
	codeProtocol     = 4007
	codeUnauthorized = 4009
	codeOverCapacity = 4100
	codeReconnect    = 4200
	codeNoPong       = 4201
	// codeEventRate is only for an error event.
	codeEventRate = 4301
)

var closeCodes = map[session.Reason]wsconn.Code{
	session.Draining:     codeReconnect,
	session.Overloaded:   codeOverCapacity,
	session.Unauthorized: codeUnauthorized,
	session.Banned:       codeUnauthorized,
	session.Kicked:       codeUnauthorized,
}

// reasonOf explains a close that the session did not ask for.
func reasonOf(code wsconn.Code) session.Reason {
	switch code {
	case wsconn.Abnormal:
		return session.Lost
	case wsconn.ProtocolError, wsconn.UnsupportedData, wsconn.InvalidPayload, codeProtocol:
		return session.ProtocolError
	case wsconn.MessageTooBig:
		return session.TooLarge
	case wsconn.InternalError:
		return session.Internal
	case codeUnknownKey:
		return session.Unauthorized
	case codeOverCapacity:
		return session.TooSlow
	case codeNoPong:
		return session.TimedOut
	}
	return session.ByClient
}

// checkTarget returns why a request's path and query cannot be served, or a code of zero.
func checkTarget(app *pusherwire.App, target string) (code wsconn.Code, message string) {
	path, query, _ := strings.Cut(target, "?")
	if key, _ := keyIn(path); key != app.Key {
		return codeUnknownKey, "this app key is not the gateway's --pusher-key"
	}
	// Versions 5 and 6, which some libraries still name, differ in nothing that is used here.
	if values, _ := url.ParseQuery(query); !slices.Contains([]string{"", "5", "6", "7"}, values.Get("protocol")) {
		return codeProtocol, "this gateway speaks version 7 of the protocol"
	}
	return 0, ""
}
