// Package pollerhooks holds what the gateway needs from package poller beyond that
// package's public API.
package pollerhooks

// SetHandler gives a connection's later events to another handler. It is for the connection's
// loop, and package poller sets it. The arguments must be a *poller.Conn and a poller.Handler,
// which cannot be named here without an import cycle.
var SetHandler func(conn, handler any)

// Resumer is a poller.Handler that has input from elsewhere than its socket.
type Resumer interface {
	// OnResume is called when a pause has ended.
	OnResume()
}
