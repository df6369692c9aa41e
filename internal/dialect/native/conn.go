package native

import (
	"fmt"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/wsconn"
)

// conn is one WebSocket. It is a wsconn.Handler and a session.Conn.
type conn struct {
	*wsconn.Conn
	session session.Session
}

var (
	_ wshooks.TooLargeHandler = (*conn)(nil)
	_ wshooks.BinaryHandler   = (*conn)(nil)
)

func (c *conn) OnMessage(kind wsconn.Kind, payload []byte) {
	var r request
	if r.parseMessage(kind, payload); r.op != opPublish {
		payload = keepable(kind, payload)
	}
	if call := c.session.BeginCostly(r.id, r.op == opPublish || r.op == opConfirm, payload, r.cost()); call != nil {
		c.handle(call, &r)
	}
}

func (c *conn) Retry(payload []byte) {
	var r request
	r.parseKept(payload)
	c.handle(c.session.Start(r.id), &r)
}

// handle reads an operation's fields, and gives it to the session if all are well formed.
func (c *conn) handle(call *session.Call, r *request) {
	switch op := r.op; {
	case r.err != nil:
	case op == opPublish:
		p := hub.Publication{Room: r.text(fieldRoom), Slot: r.slot(), Key: r.text(fieldKey), Volatile: r.flag(fieldVolatile)}
		p.Data, p.Binary = r.data()
		if retry := r.flag(fieldRetry); r.err == nil {
			call.Publish(p, retry, encodePublished)
		}
	case op == opJoin:
		handleJoin(call, r)
	case op == opHello:
		given := session.Credentials{Token: r.text(fieldToken), NamesUser: r.has(fieldUser), User: r.text(fieldUser), Info: r.fields[fieldInfo]}
		if r.flag(fieldBinary) && r.err == nil {
			c.session.UseBinary()
		}
		if r.err == nil {
			call.SignIn(given, encodeWelcome)
		}
	case op == opLeave:
		if room := r.room(); r.err == nil {
			call.Leave(room, encodeOK)
		}
	case op == opHistory:
		query := history.Query{Room: r.room(), Before: r.text(fieldBefore), After: r.text(fieldAfter), Limit: r.count(fieldLimit)}
		if r.err == nil {
			call.History(query, encodeHistory)
		}
	case op == opPresence:
		query := presence.Query{Room: r.room(), After: r.text(fieldAfter), Limit: r.count(fieldLimit)}
		if r.err == nil {
			call.Presence(query, encodePresence)
		}
	case op == opConfirm:
		if room, target := r.room(), r.text(fieldTarget); r.err == nil {
			call.Confirm(room, target, encodeOK)
		}
	case op == opEdit || op == opDelete:
		r.change(call)
	case op == opStatus:
		call.SetStatus(r.fields[fieldStatus], encodeOK)
	case op == opPing:
		call.Ping(encodeOK)
	}
	if r.err != nil {
		call.Fail(r.err)
	}
}

// OnTooLarge cannot read the message. One that comes first should be a hello,
// which only a token makes large.
func (c *conn) OnTooLarge() {
	limit := c.session.Terms().MaxMessage
	if c.session.SignedIn() {
		c.session.Close(session.TooLarge, fmt.Sprintf("a message may have at most %d bytes (--max-message), and so may a hello with a new token", limit))
		return
	}
	c.session.Refuse(session.NoID, session.TooLarge, event.TooLarge.Errorf(
		"a hello with its token may have at most %d bytes: put fewer claims in the token, or raise --max-message", limit))
}

func (c *conn) OnTimer() { c.session.TimerFired() }

func (c *conn) OnShutdown() { c.session.Drain() }

func (c *conn) OnClose(code wsconn.Code) { c.session.Closed(reasonOf(code)) }

func (c *conn) Reply(reply []byte) { c.Send(wsconn.Text, reply) }

func (c *conn) EncodeError(id session.RequestID, e *event.Error) []byte { return encodeError(id, e) }

func (c *conn) End(reason session.Reason, message string) { c.Close(closeCodes[reason], message) }

func (c *conn) Output() fanout.Output {
	encoder := plainFrames
	switch binary := c.session.Binary(); {
	case binary && c.Compresses():
		encoder = compressedBinaryFrames
	case binary:
		encoder = binaryFrames
	case c.Compresses():
		encoder = compressedFrames
	}
	return fanout.Output{Encoder: encoder, Sink: sink{c.Conn}}
}

// sink is a fanout.Sink.
type sink struct{ *wsconn.Conn }

func (s sink) Deliver(frames []byte) { s.SendFrames(frames) }

func (s sink) Stalled() bool { return s.Transport().Stalled() }
