package sse

import (
	"errors"
	"time"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/dialect/native"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/wsconn"
)

// duplex is a stream that stands in for a WebSocket. Its client posts requests in numbered
// batches, one at a time, and may repeat one whose answer it did not get.
type duplex struct {
	stream
	key     key
	taken   uint64 // how many batches
	waiting []byte // frames that a pause holds back

	heardAt  time.Duration
	pingedAt time.Duration // zero unless an answer is awaited
}

// pingComment asks for a batch, which may be empty.
var pingComment = []byte(": ping\n\n")

func (d *duplex) open(origin string, request wshooks.Request) {
	d.key, d.heardAt = d.endpoint.Relay.add(d), d.now()
	d.begin(origin)
	d.Reply(jsontext.Begin(nil).Text("op", "open").Text("key", d.key.String()).End())
	d.session.Open(d.endpoint.Sessions, d, request.Header)
}

// take retains the frames of the batch whose turn it is.
func (d *duplex) take(b batch) outcome {
	if d.state == closed {
		return gone
	}
	d.heardAt, d.pingedAt = d.now(), 0
	switch {
	case b.number < d.taken:
		return accepted
	case b.number > d.taken:
		return outOfTurn
	case len(d.waiting) >= usualBatch:
		return busy
	}
	if d.taken++; len(d.waiting) == 0 {
		d.waiting = b.frames
	} else {
		d.waiting = append(d.waiting, b.frames...)
	}
	d.transport.Post(d.OnResume) // where a panic closes the connection
	return accepted
}

// OnResume gives the session requests until it pauses the connection.
func (d *duplex) OnResume() {
	for len(d.waiting) > 0 && d.state == streaming && !d.transport.Paused() {
		kind, payload, rest, err := nextFrame(d.waiting, d.endpoint.maxFrame())
		switch d.waiting = rest; {
		case errors.Is(err, errTooLarge):
			native.RefuseTooLarge(&d.session)
		case err != nil:
			d.session.Close(session.ProtocolError, err.Error())
		case kind == closeFrame:
			d.session.Close(session.ByClient, "")
		case kind == binaryFrame && d.session.Binary():
			native.Handle(&d.session, wsconn.Binary, payload)
		case kind == textFrame && utf8.Valid(payload):
			native.Handle(&d.session, wsconn.Text, payload)
		default:
			d.session.Close(session.ProtocolError, `text must be UTF-8, and a binary frame needs a hello with "binary":true`)
		}
	}
	if len(d.waiting) == 0 {
		d.waiting = nil
	}
	d.transport.Retain(len(d.waiting))
}

func (d *duplex) Retry(request []byte) { native.Retry(&d.session, request) }

// OnTimer also finds a client that has vanished, which a proxy in between could hide for long.
func (d *duplex) OnTimer() {
	switch now := d.now(); {
	case d.pingedAt == 0 && now-d.heardAt >= d.heartbeat()/2:
		d.pingedAt = now
		d.transport.Send(pingComment) // which is no push, so it must not put off the beat
	case d.pingedAt == 0:
	case d.Stalled(): // the ping may not have left, and the stream has its own deadline for that
		d.pingedAt = now
	case now-d.pingedAt >= answerTime:
		d.closeAtLimit("ping_timeout", session.TimedOut, "a ping was not answered")
	}
	d.stream.OnTimer()
}

func (d *duplex) Deliver(encoded []byte) { d.send(encoded) }

func (d *duplex) Output() fanout.Output { return fanout.Output{Encoder: withoutIDs, Sink: d} }

func (d *duplex) Reply(reply []byte) { d.send(textEvent(reply)) }

func (d *duplex) EncodeError(id session.RequestID, e *event.Error) []byte {
	return native.EncodeError(id, e)
}

func (d *duplex) End(reason session.Reason, message string) {
	d.endpoint.Relay.remove(d.key)
	d.finish(closeEvent(reason, message), reason)
}

func (d *duplex) OnClose(err error) {
	d.endpoint.Relay.remove(d.key)
	d.lose(err, session.Lost)
}
