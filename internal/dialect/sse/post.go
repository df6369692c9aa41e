package sse

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/poller"
)

// postTime is how long a batch may take to arrive, as a WebSocket's message may.
const postTime = 30 * time.Second

var refusals = map[outcome]problem{
	unknown:   {http.StatusServiceUnavailable, event.Unavailable, "the stream's node did not answer; send the batch again"},
	busy:      {http.StatusTooManyRequests, event.RateLimited, "the stream is still busy with earlier batches; send this one again"},
	outOfTurn: {http.StatusConflict, event.BadRequest, "the batch before this one has not arrived"},
	gone:      {http.StatusGone, event.NotFound, "no stream has this key"},
}

// post is a connection from the head of a POST until its answer, which comes once the batch has
// reached its stream. It stays on its loop, so a proxy may use it for an upgrade or a stream next.
type post struct {
	transport *poller.Conn
	endpoint  *Endpoint
	origin    string
	awaitNext func() // nil if the connection ends with the answer
	body      []byte
	missing   int // bytes of the body
}

// openPost leaves net/http the requests that need more of HTTP than a length, and the refusal of an origin.
func (e *Endpoint) openPost(transport *poller.Conn, request wshooks.Request) poller.Handler {
	origin := request.Header("Origin")
	size, err := strconv.ParseUint(request.Header("Content-Length"), 10, 31)
	if err != nil || request.Header("Transfer-Encoding") != "" || request.Header("Expect") != "" || !e.allows(origin, request.Header("Host")) {
		return nil
	}
	p := &post{transport: transport, endpoint: e, origin: origin, missing: min(int(size), maxBatch(e.maxFrame())+1)}
	if p.missing == int(size) && request.Version == "HTTP/1.1" && !strings.Contains(strings.ToLower(request.Header("Connection")), "close") {
		p.awaitNext = request.AwaitNext
	}
	transport.SetTimer(postTime)
	return p
}

func (p *post) OnData(data []byte) (consumed int) {
	consumed = min(len(data), p.missing)
	p.body, p.missing = append(p.body, data[:consumed]...), p.missing-consumed
	if p.missing > 0 {
		p.transport.Retain(cap(p.body))
		return consumed
	}
	b, err := checkBatch(p.body, p.endpoint.maxFrame())
	if err != nil {
		p.end(refusal(p.origin, event.AsError(err)))
		return consumed
	}
	if len(b.frames) == 0 { // it only answers a ping, and an idle client should take just one socket
		p.awaitNext = nil
	}
	p.transport.Pause()
	p.endpoint.Relay.send(b, func(result outcome) { p.transport.Post(func() { p.answer(result) }) })
	return consumed
}

// answer keeps the connection only for a stream's owner, and only while that reads its answers.
func (p *post) answer(result outcome) {
	switch {
	case result != accepted:
		p.end(refusals[result].response(p.origin))
	case p.awaitNext == nil || p.transport.Stalled():
		p.end(responseHead(http.StatusNoContent, p.origin, lastResponse))
	default:
		p.transport.Send(responseHead(http.StatusNoContent, p.origin, ""))
		p.transport.Retain(0)
		p.awaitNext()
		p.transport.Resume()
	}
}

func (p *post) end(response []byte) {
	p.body = nil
	p.transport.Retain(0)
	p.transport.Send(response)
	p.transport.Close(refusalLinger)
}

func (p *post) OnTimer() {
	p.endpoint.Sessions.CountRefusal("timeout")
	p.end(problem{http.StatusRequestTimeout, event.Unavailable, "the batch did not arrive in time; send it again"}.response(p.origin))
}

// OnShutdown need not answer, since the client sends its batch again.
func (p *post) OnShutdown() { p.transport.Close(0) }

func (p *post) OnClose(error) {}
