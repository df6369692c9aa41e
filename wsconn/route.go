package wsconn

import (
	"net/http"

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

// takerOf returns the protocol other than WebSocket that a request is for, or nil.
func (s *settings) takerOf(r Request) func(*poller.Conn, wshooks.Request) {
	for _, other := range s.takers {
		if string(r.method) == http.MethodGet && other.Serves(string(r.path())) {
			return other.Take
		}
	}
	return nil
}
