// Package sse is the client protocol over Server-Sent Events, in two forms. A listening stream
// names its rooms in its URL, and only gets pushes. A duplex stream carries the whole native
// protocol: replies and pushes come down it, and its requests arrive in POSTs, on any node.
//
// Streams and POSTs run on their connections' loops. The rare other requests are left to net/http.
package sse

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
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
	// MaxData is how much data a message may have, for which NATS has room.
	MaxData int
}

// Route returns what keeps requests for [Path] on their loops. Those that it leaves are for ServeHTTP.
func (e *Endpoint) Route() wshooks.Route {
	return wshooks.Route{Serves: func(path string) bool { return path == Path }, Take: e.take}
}

func (e *Endpoint) take(transport *poller.Conn, request wshooks.Request) poller.Handler {
	switch request.Method {
	case http.MethodGet:
		return e.openStream(transport, request)
	case http.MethodPost:
		return e.openPost(transport, request)
	}
	return nil
}

func (e *Endpoint) openStream(transport *poller.Conn, request wshooks.Request) poller.Handler {
	base := stream{transport: transport, endpoint: e}
	refuse := func(cause, origin string, err error) poller.Handler {
		e.Sessions.CountRefusal(cause)
		transport.Send(refusal(origin, event.AsError(err)))
		transport.Close(refusalLinger)
		return &listener{stream: stream{transport: transport, state: closed}}
	}
	origin := request.Header("Origin")
	if !e.allows(origin, request.Header("Host")) {
		return refuse("origin", "", errOrigin)
	}
	if err := e.Sessions.Hub.Admitting(); err != nil {
		return refuse("unavailable", origin, event.Unavailable.Errorf("%s", err))
	}
	_, rawQuery, _ := strings.Cut(request.Target, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil { // whose text may quote a token
		return refuse("malformed", origin, event.BadRequest.Errorf(`the query is not URL-encoded: write "%%" as %%25 and ";" as %%3B`))
	}
	if query.Has(duplexParameter) {
		d := &duplex{stream: base}
		d.open(origin, request)
		return d
	}
	wanted, err := parseSubscription(query, request.Header)
	if err != nil {
		return refuse("malformed", origin, err)
	}
	l := &listener{stream: base, opening: &opening{subscription: wanted, origin: origin}}
	l.open(request)
	return l
}

func (e *Endpoint) allows(origin, host string) bool {
	return origin == "" || e.Sessions.CheckOrigin(origin, host)
}

// maxFrame is --max-message, unless that is far above the limit on data. A batch must fit a message of NATS.
func (e *Endpoint) maxFrame() int {
	const envelope = 2 << 10
	return min(e.Sessions.Terms.MaxMessage, max(e.MaxData+envelope, 2*usualBatch))
}
