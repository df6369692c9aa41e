// Package sse is the client protocol over Server-Sent Events, in two forms. A listening stream
// names its rooms in its URL, and only gets pushes. A duplex stream carries the whole native
// protocol: replies and pushes come down it, and its requests arrive in POSTs, on any node.
//
// A stream runs on its connection's loop. POSTs are read on net/http's goroutines.
package sse

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/pollerhooks"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/poller"
)

// Path is where streams are opened, and where their requests are posted.
const Path = "/events"

// duplexParameter asks for a duplex stream.
const duplexParameter = "duplex"

var errOrigin = event.Forbidden.Errorf("this origin is not allowed")

// Endpoint is what all streams of a node share.
type Endpoint struct {
	Sessions *session.Server
	Relay    *Relay
	// MaxQueue is how many bytes may wait for a client that is not keeping up.
	MaxQueue int

	relaying atomic.Int32
}

// Route returns what keeps a GET of [Path] on its loop. Other methods are for ServeHTTP.
func (e *Endpoint) Route() wshooks.Route {
	return wshooks.Route{Serves: func(path string) bool { return path == Path }, Take: e.open}
}

func (e *Endpoint) open(transport *poller.Conn, request wshooks.Request) {
	refuse := func(cause, origin string, err error) {
		e.Sessions.CountRefusal(cause)
		transport.Send(refusal(origin, event.AsError(err)))
		transport.Close(refusalLinger)
	}
	origin := request.Header("Origin")
	if !e.allows(origin, request.Header("Host")) {
		refuse("origin", "", errOrigin)
		return
	}
	if err := e.Sessions.Hub.Admitting(); err != nil {
		refuse("unavailable", origin, event.Unavailable.Errorf("%s", err))
		return
	}
	_, rawQuery, _ := strings.Cut(request.Target(), "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil { // whose text may quote a token
		refuse("malformed", origin, event.BadRequest.Errorf(`the query is not URL-encoded: write "%%" as %%25 and ";" as %%3B`))
		return
	}
	if query.Has(duplexParameter) {
		d := &duplex{stream: stream{transport: transport, endpoint: e}}
		pollerhooks.SetHandler(transport, d)
		d.open(origin, request)
		return
	}
	wanted, err := parseSubscription(query, request.Header)
	if err != nil {
		refuse("malformed", origin, err)
		return
	}
	l := &listener{stream: stream{transport: transport, endpoint: e}, opening: &opening{subscription: wanted, origin: origin}}
	pollerhooks.SetHandler(transport, l)
	l.open(request)
}

func (e *Endpoint) allows(origin, host string) bool {
	return origin == "" || e.Sessions.CheckOrigin(origin, host)
}

// ServeHTTP takes the requests for [Path] that have left the loops.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	origin := r.Header.Get("Origin")
	if !e.allows(origin, r.Host) {
		writeProblem(w, problemOf(event.AsError(errOrigin)))
		return
	}
	for name, value := range commonHeaders(origin) {
		w.Header().Set(name, value)
	}
	switch r.Method {
	case http.MethodPost:
		e.post(w, r)
	case http.MethodGet:
		askForNewConnection(w, r)
	case http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Last-Event-ID, Cache-Control, Content-Type")
		w.Header().Set("Access-Control-Max-Age", "7200")
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, POST, OPTIONS")
		writeProblem(w, problem{http.StatusMethodNotAllowed, event.BadRequest, "a stream is opened with GET"})
	}
}

// askForNewConnection answers a GET on a connection that was kept alive after an earlier request,
// since net/http cannot give that back to a loop. Browsers and proxies try again if it just
// closes. Node's fetch does not, so a duplex stream is redirected to its own address instead.
func askForNewConnection(w http.ResponseWriter, r *http.Request) {
	if !r.URL.Query().Has(duplexParameter) {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Location", "?"+r.URL.RawQuery)
	w.WriteHeader(http.StatusTemporaryRedirect)
}
