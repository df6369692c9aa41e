package sse

import (
	"fmt"
	"io"
	"net/http"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
)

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
		e.servePost(w, r)
	case http.MethodGet:
		// Its connection was kept alive after a call of Pusher's API, and net/http cannot give that
		// back to a loop. If it just closes, clients and proxies try again on a new one.
		panic(http.ErrAbortHandler)
	case http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Last-Event-ID, Cache-Control, Content-Type")
		w.Header().Set("Access-Control-Max-Age", "7200")
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, POST, OPTIONS")
		writeProblem(w, problem{http.StatusMethodNotAllowed, event.BadRequest, "a stream is opened with GET"})
	}
}

// servePost is [post] for a body that comes in chunks, or after "100 Continue".
func (e *Endpoint) servePost(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(maxBatch(e.maxFrame()))+1))
	if err != nil {
		writeProblem(w, problem{http.StatusRequestTimeout, event.Unavailable, fmt.Sprint("the batch did not arrive whole: ", err)})
		return
	}
	b, err := checkBatch(body, e.maxFrame())
	if err != nil {
		writeProblem(w, problemOf(event.AsError(err)))
		return
	}
	result, _ := flow.Result(r.Context(), func(done func(outcome, error)) { // which is unknown after an error
		e.Relay.send(b, func(result outcome) { done(result, nil) })
	})
	if result == accepted {
		w.WriteHeader(http.StatusNoContent)
	} else {
		writeProblem(w, refusals[result])
	}
}

func writeProblem(w http.ResponseWriter, p problem) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.encode())
}
