package wsconn

import (
	"time"

	"github.com/roomcast/roomcast/internal/pollerhooks"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/poller"
)

// route serves some paths of a listener with settings of their own.
type route struct {
	serves   func(path string) bool
	settings *settings
}

// settingsFor picks the settings for a request, among those of the listener and its routes.
func (s *settings) settingsFor(r Request) *settings {
	for _, other := range s.routes {
		if other.serves(string(r.path())) {
			return other.settings
		}
	}
	return s
}

// passOn gives a request to the protocol other than WebSocket that it is for, and returns the
// connection's new handler. It returns nil if there is none, or if the request is malformed.
func (c *Conn) passOn(r Request) poller.Handler {
	for _, other := range c.settings.takers {
		if other.Serves(string(r.path())) && r.wellFormed() {
			return other.Take(c.transport, wshooks.Request{
				Method: string(r.method), Target: r.Target(), Version: string(r.version), Header: r.Header, AwaitNext: c.awaitNext,
			})
		}
	}
	return nil
}

// idleTimeout outlasts that of common clients and proxies, so that they are the ones to close.
const idleTimeout = 2 * time.Minute

// awaitNext starts again on a connection whose request another protocol has answered.
func (c *Conn) awaitNext() {
	*c = Conn{transport: c.transport, settings: c.settings, secured: c.secured, reused: true}
	pollerhooks.SetHandler(c.transport, (*events)(c))
	c.transport.SetTimer(idleTimeout)
}
