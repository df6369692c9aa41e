package sse

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/handoff"
)

// maxRelaying is how many batches a node takes to their streams at a time.
const maxRelaying = 1024

var refusals = map[outcome]problem{
	busy:      {http.StatusTooManyRequests, event.RateLimited, "the stream is still busy with the batch before this one; send this one again"},
	outOfTurn: {http.StatusConflict, event.BadRequest, "the batch before this one has not arrived"},
	gone:      {http.StatusGone, event.NotFound, "no stream has this key"},
}

// post answers once a batch has reached its stream. The replies to its requests go down that stream.
func (e *Endpoint) post(w http.ResponseWriter, r *http.Request) {
	b, body, err := readBatch(r.Body, e.Sessions.Terms.MaxMessage)
	if err != nil {
		writeProblem(w, problemOf(event.AsError(err)))
		return
	}
	result := unknown
	if e.relaying.Add(1) <= maxRelaying {
		result = e.Relay.send(r.Context(), b, body)
	}
	e.relaying.Add(-1)
	if result == accepted || result == busy {
		handoff.KeepAlive(w, r)
	}
	switch refused, known := refusals[result]; {
	case result == accepted:
		w.WriteHeader(http.StatusNoContent)
	case known:
		writeProblem(w, refused)
	default:
		writeProblem(w, problem{http.StatusServiceUnavailable, event.Unavailable, "the stream's node did not answer; send the batch again"})
	}
}

// readBatch cuts a batch off after the head of a first frame that is too large,
// so that its stream refuses that frame as a WebSocket would.
func readBatch(from io.Reader, maxMessage int) (b batch, body []byte, err error) {
	limit := max(maxMessage, usualBatch) + batchOverhead
	if body, err = io.ReadAll(io.LimitReader(from, int64(limit)+1)); err != nil {
		return b, nil, event.AsBadRequest(fmt.Errorf("reading the body: %w", err))
	}
	if b, err = parseBatch(body); err != nil {
		return b, nil, event.AsBadRequest(err)
	}
	if _, _, rest, err := nextFrame(b.frames, maxMessage); errors.Is(err, errTooLarge) {
		body, b.frames = body[:len(body)-len(rest)], b.frames[:len(b.frames)-len(rest)]
	}
	if len(body) > limit {
		return b, nil, event.TooLarge.Errorf("a batch may have at most %d bytes", limit)
	}
	return b, body, nil
}
