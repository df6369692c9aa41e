package sse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/roomcast/roomcast/internal/dialect/native"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/wshooks"
)

// listener is a stream that only gets pushes. It signs in and joins on its client's behalf,
// and the response begins only after that, so that a refusal can be an HTTP status.
type listener struct {
	stream
	opening  *opening // nil once the response has begun
	position position
}

type opening struct {
	subscription
	origin string
	// early has what the backend sent to the connection while it was joining.
	early []byte
	// refused is why the stream will not open, once that is known.
	refused *event.Error
}

// ownRequest is the id of the calls that a listener makes.
const ownRequest session.RequestID = 0

func (l *listener) open(request wshooks.Request) {
	if l.session.Open(l.endpoint.Sessions, l, request.Header); l.state == closed {
		return
	}
	l.session.Start(ownRequest).SignIn(l.opening.credentials, func(session.RequestID, session.Welcome) []byte { return nil })
	if call := l.session.Queue(ownRequest, false, []byte("join")); call != nil {
		l.join(call)
	}
}

// Retry follows a sign-in that took a while.
func (l *listener) Retry([]byte) { l.join(l.session.Start(ownRequest)) }

func (l *listener) join(call *session.Call) {
	if l.state == closed || l.opening.refused != nil {
		return
	}
	call.JoinMany(l.opening.joins, func(_ session.RequestID, results []hub.JoinResult) []byte {
		for _, result := range results {
			if result.Err != nil {
				l.opening.refused = event.AsError(result.Err)
				l.refuse()
				return nil
			}
		}
		if l.state == unanswered {
			l.start(results)
		}
		return nil
	})
}

// start begins the response. Gaps come before the first id, so that a client that is cut off
// between them hears of them again. That id comes at once, or a client that reconnects before
// its first message would have nothing to resume from.
func (l *listener) start(results []hub.JoinResult) {
	o := l.opening
	l.opening = nil
	l.begin(o.origin)
	// Each browser is told another time to wait, so that they do not all return at once.
	first := fmt.Appendf(nil, "retry: %d\n\n", 250+rand.N(1750))
	rooms, cursors := make([]string, len(results)), make([]string, len(results))
	var marks [][]byte // which also serve clients that ignore an id without data
	for i, result := range results {
		rooms[i], cursors[i] = o.joins[i].Room, result.Cursor
		if o.joins[i].Since != "" && !result.Recovered {
			first = append(first, withoutIDs.Encode(&event.Event{Kind: event.Gap, Room: rooms[i], Cursor: cursors[i]})...)
		}
		if result.Cursor != "" {
			marks = append(marks, startLine(rooms[i], result.Joined))
		}
	}
	l.position, l.ownIDs = newPosition(rooms, cursors), len(rooms) > 1
	l.send(slices.Concat(first, bytes.Join(marks, emptyLine), l.position.ending))
	if len(o.early) > 0 {
		l.ownIDs = true
		l.Deliver(o.early)
	}
}

const joinedStart = dataField + `{"op":"joined"`

// Deliver passes the shared bytes on whole while the connection is in just one room. It
// can only get into another by the backend's will, which a "joined" push announces.
func (l *listener) Deliver(encoded []byte) {
	if l.state == streaming && !l.ownIDs && !bytes.HasPrefix(encoded, []byte(joinedStart)) {
		l.send(encoded)
		return
	}
	if o := l.opening; l.state == unanswered {
		if o.early = append(o.early, encoded...); len(o.early) > l.endpoint.MaxQueue {
			l.session.Close(session.TooSlow, "too much was sent to the connection while it was joining")
		}
		return
	}
	for l.ownIDs = true; len(encoded) > 0 && l.state == streaming; {
		var data, ending []byte
		data, ending, encoded = l.position.next(encoded)
		if l.send(data); l.state == streaming {
			l.transport.Send(ending) // whatever the limit, since nothing may come between the two
		}
	}
}

func (l *listener) Output() fanout.Output { return fanout.Output{Encoder: withCursorIDs, Sink: l} }

// EncodeError only notes an error that comes before the response, which the refusal then has.
func (l *listener) EncodeError(_ session.RequestID, e *event.Error) []byte {
	if l.state == unanswered {
		l.opening.refused = e
		l.transport.Post(l.refuse) // unless the session ends the connection first, with a reason of its own
	}
	return native.EncodeError(session.NoID, e)
}

func (l *listener) Reply(reply []byte) { l.send(textEvent(reply)) }

func (l *listener) refuse() {
	switch e := l.opening.refused; e.Code {
	case event.Unauthorized, event.Forbidden:
		l.session.Close(session.Unauthorized, e.Message)
	case event.BadRequest:
		l.session.Close(session.ProtocolError, e.Message)
	default:
		l.session.Close(session.Overloaded, e.Message)
	}
}

// stayAway has an EventSource wait for a day before it reconnects.
const stayAway = "retry: 86400000\n\n"

func (l *listener) End(reason session.Reason, message string) {
	switch o := l.opening; {
	case o == nil && reason == session.Kicked: // nothing would refuse it if it came back
		l.finish(append([]byte(stayAway), closeEvent(reason, message)...), reason)
	case o == nil:
		l.finish(closeEvent(reason, message), reason)
	case reason == session.TimedOut: // its client has done its part
		l.finish(refusal(o.origin, &event.Error{Code: event.Unavailable, Message: "the token could not be verified in time"}), reason)
	case o.refused == nil:
		l.finish(refusal(o.origin, &event.Error{Code: event.Unavailable, Message: message}), reason)
	default:
		l.finish(refusal(o.origin, o.refused), reason)
	}
}

// OnClose takes an orderly end for the client's wish, since that is the only way it has to leave.
func (l *listener) OnClose(err error) {
	if errors.Is(err, io.EOF) {
		l.lose(err, session.ByClient)
	} else {
		l.lose(err, session.Lost)
	}
}
