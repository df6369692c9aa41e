package native

import (
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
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

func (c *conn) OnMessage(kind wsconn.Kind, payload []byte) { Handle(&c.session, kind, payload) }

func (c *conn) Retry(payload []byte) { Retry(&c.session, payload) }

func (c *conn) OnTooLarge() { RefuseTooLarge(&c.session) }

func (c *conn) OnTimer() { c.session.TimerFired() }

func (c *conn) OnShutdown() { c.session.Drain() }

func (c *conn) OnClose(code wsconn.Code) { c.session.Closed(reasonOf(code)) }

func (c *conn) Reply(reply []byte) { c.Send(wsconn.Text, reply) }

func (c *conn) EncodeError(id session.RequestID, e *event.Error) []byte { return EncodeError(id, e) }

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
