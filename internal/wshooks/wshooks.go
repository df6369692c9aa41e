// Package wshooks holds what the gateway needs from package wsconn beyond that
// package's public API.
package wshooks

import "github.com/roomcast/roomcast/poller"

// Admit is asked, on the loop, about each request that would be upgraded. An
// error refuses it with 503 and the error's text, and is reported to OnRefusal
// as "unavailable".
type Admit func() error

// Route gives some of a listener's paths to another protocol. Its Options are a
// wsconn.Options without a Path, whose TLS, Compression and Fallback are the listener's.
type Route struct {
	Serves  func(path string) bool
	Options any
	// Take, in place of Options, is for a protocol that is not WebSocket. It is given each request on
	// its loop. It returns the connection's new handler, or nil to leave the request to the Fallback.
	Take func(*poller.Conn, Request) poller.Handler
}

// Request is the head of an HTTP request.
type Request struct {
	Method, Target, Version string
	// Header may be called until Take returns.
	Header func(name string) string
	// AwaitNext gives the connection back for another request. It is for the connection's loop.
	AwaitNext func()
}

// Accept is wsconn.Accept with an [Admit] and routes. Package wsconn sets it. options must
// be a wsconn.Options, which cannot be named here without an import cycle.
var Accept func(options any, admit Admit, others ...Route) func(*poller.Conn) poller.Handler

// BinaryHandler is a wsconn.Handler that can lift TextOnly for its own connection.
type BinaryHandler interface {
	// AcceptsBinary is asked when a binary frame begins, until it has said true.
	AcceptsBinary() bool
}

// TooLargeHandler is a wsconn.Handler that explains a message past MaxMessage
// in its own terms.
type TooLargeHandler interface {
	// OnTooLarge may send messages and close the connection. If it does not
	// close it, wsconn does.
	OnTooLarge()
}
