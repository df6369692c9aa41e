package wsconn

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/poller"
)

// Options configures [Accept]. Only Open is required. A size or a duration of
// zero or less means its default.
type Options struct {
	// Open is called once a connection is upgraded, and returns its handler.
	Open func(*Conn, Request) Handler
	// Path is the only path that may be upgraded. Empty allows any.
	Path string
	// Fallback is given connections whose request is not an upgrade of Path,
	// with that request still unread. It runs on the loop and must not wait.
	// Without it, such requests are refused.
	Fallback func(net.Conn)
	// CheckOrigin decides on a request that has an Origin header. It defaults
	// to [SameHost].
	CheckOrigin func(origin, host string) bool
	// Subprotocols are those that may be agreed. A client need not offer any.
	Subprotocols []string

	// OnRefusal, if set, is called on the loop for each connection that ends
	// without an upgrade and is not given to Fallback. cause is one of timeout,
	// malformed, too_large, not_found, not_websocket, origin, tls, abandoned
	// and overload.
	OnRefusal func(cause string)
	// OnLimit, if set, is called on the loop for each WebSocket that is closed
	// at a limit. cause is queue_full (MaxQueue), message_timeout, ping_timeout,
	// stalled (a ping's timeout while output waits) or overload
	// ([poller.Options.MaxBuffered]).
	OnLimit func(cause string)

	// TLS, if set, serves wss, over HTTP/1.1 only. Fallback's connections are
	// then decrypted. Accept copies it, so renew certificates through GetCertificate.
	TLS *tls.Config
	// Compression agrees to permessage-deflate (RFC 7692), without context takeover.
	Compression bool

	// TextOnly answers a binary message with [UnsupportedData].
	TextOnly bool
	// MaxMessage is the largest message accepted, in bytes after inflating. It
	// defaults to 1 MiB.
	MaxMessage int
	// MaxQueue is how many unsent bytes may wait for a peer that is not keeping
	// up before it is closed with SlowCode. It defaults to 4 MiB.
	MaxQueue int

	// HandshakeTimeout bounds the wait for the whole request, TLS's handshake
	// included. It defaults to 10 s.
	HandshakeTimeout time.Duration
	// MessageTimeout bounds the time from a message's first byte to its last.
	// It defaults to 30 s.
	MessageTimeout time.Duration
	// Heartbeat is how long a peer may be silent before it is pinged. It has as
	// long again, but at most 10 s, to answer. It defaults to 25 s.
	Heartbeat time.Duration
	// Beat, if set, is a text message that is sent after Heartbeat without any
	// other, because a browser's scripts cannot see pings.
	Beat []byte

	// SlowCode and TimeoutCode close a peer that is past MaxQueue or past a
	// timeout. Both default to [PolicyViolation].
	SlowCode, TimeoutCode Code
}

// settings is what all connections of one Accept share. It never changes.
type settings struct {
	Options
	admit       wshooks.Admit
	pongTimeout time.Duration
	beatFrame   []byte
	routes      []route
	takers      []wshooks.Route
	withBinary  *settings // the same without TextOnly
}

// Accept returns the function to give to [poller.Server.Listen].
func Accept(opts Options) func(*poller.Conn) poller.Handler {
	return accept(newSettings(opts, func() error { return nil }))
}

func init() {
	wshooks.Accept = func(options any, admit wshooks.Admit, others ...wshooks.Route) func(*poller.Conn) poller.Handler {
		s := newSettings(options.(Options), admit)
		for _, other := range others {
			if other.Take != nil {
				s.takers = append(s.takers, other)
				continue
			}
			opts := other.Options.(Options)
			opts.TLS, opts.Compression, opts.Fallback = s.TLS, s.Compression, s.Fallback
			s.routes = append(s.routes, route{other.Serves, newSettings(opts, admit)})
		}
		return accept(s)
	}
}

func newSettings(opts Options, admit wshooks.Admit) *settings {
	s := &settings{Options: opts, admit: admit}
	if s.CheckOrigin == nil {
		s.CheckOrigin = SameHost
	}
	if s.OnRefusal == nil {
		s.OnRefusal = func(string) {}
	}
	if s.OnLimit == nil {
		s.OnLimit = func(string) {}
	}
	if s.TLS != nil {
		s.TLS = s.TLS.Clone()
		others := slices.DeleteFunc(slices.Clone(s.TLS.NextProtos), func(name string) bool { return name == "h2" || name == "http/1.1" })
		s.TLS.NextProtos = append(others, "http/1.1")
	}
	s.MaxMessage = cmp.Or(max(s.MaxMessage, 0), 1<<20)
	s.MaxQueue = cmp.Or(max(s.MaxQueue, 0), 4<<20)
	s.HandshakeTimeout = durationOr(s.HandshakeTimeout, 10*time.Second)
	s.MessageTimeout = durationOr(s.MessageTimeout, 30*time.Second)
	s.Heartbeat = durationOr(s.Heartbeat, 25*time.Second)
	s.SlowCode = cmp.Or(s.SlowCode, PolicyViolation)
	s.TimeoutCode = cmp.Or(s.TimeoutCode, PolicyViolation)
	s.pongTimeout = min(s.Heartbeat, 10*time.Second)
	if s.Beat != nil {
		s.beatFrame = AppendFrame(nil, Text, s.Beat)
	}
	s.withBinary = new(*s)
	s.withBinary.TextOnly = false
	return s
}

func accept(s *settings) func(*poller.Conn) poller.Handler {
	return func(transport *poller.Conn) poller.Handler {
		transport.SetTimer(s.HandshakeTimeout)
		return (*events)(&Conn{transport: transport, settings: s})
	}
}

func durationOr(d, fallback time.Duration) time.Duration {
	if d <= 0 {
		return fallback
	}
	return min(d, maxDuration)
}
