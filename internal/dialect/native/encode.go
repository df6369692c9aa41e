package native

import (
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/wsconn"
)

// All members that negotiated the same share the bytes that these make.
var (
	plainFrames = &event.Encoder{Encode: func(e *event.Event) []byte {
		return wsconn.AppendFrame(nil, wsconn.Text, event.AppendJSON(make([]byte, 0, 512), e))
	}}
	compressedFrames = &event.Encoder{Encode: func(e *event.Event) []byte {
		return wsconn.AppendCompressedFrame(nil, wsconn.Text, event.AppendJSON(make([]byte, 0, 256+len(e.Data)), e))
	}}
)

// newReply has room for the usual fields and some more bytes.
func newReply(op string, id session.RequestID, extra int) jsontext.Object {
	o := jsontext.Begin(make([]byte, 0, 64+extra)).Text("op", op)
	if id == session.NoID {
		return o
	}
	return o.Number("id", int64(id))
}

// EncodeError returns the reply that refuses a request.
func EncodeError(id session.RequestID, e *event.Error) []byte {
	o := newReply("error", id, len(e.Message)).Text("code", string(e.Code)).Text("message", e.Message)
	if e.RetryAfter > 0 {
		o = o.Number("retry_after_ms", (e.RetryAfter + time.Millisecond - 1).Milliseconds())
	}
	return o.End()
}

func encodeOK(id session.RequestID, _ struct{}) []byte { return newReply("ok", id, 0).End() }

func encodePublished(id session.RequestID, cursor string) []byte {
	return newReply("ok", id, 0).Text("cursor", cursor).End()
}

func encodeHistory(id session.RequestID, page history.Page) []byte {
	return history.AddPage(newReply("ok", id, 0), page).End()
}

func encodePresence(id session.RequestID, page presence.Page) []byte {
	appendUser := func(to []byte, p presence.Present) []byte {
		return jsontext.Begin(to).Text("user", p.User).Raw("info", []byte(p.Info)).Raw("status", []byte(p.Status)).End()
	}
	return jsontext.List(newReply("ok", id, 0).Number("count", int64(page.Count)), "users", page.Items, appendUser).Text("next", page.Next).End()
}

func encodeWelcome(id session.RequestID, w session.Welcome) []byte {
	o := newReply("ok", id, 192).Text("conn", w.ConnectionID).Text("user", w.User).Text("node", w.Node).
		Number("heartbeat_ms", w.Heartbeat.Milliseconds()).Number("max_message", int64(w.MaxMessage)).
		Number("rate", int64(w.Rate)).Number("key_window_ms", w.KeyWindow.Milliseconds()).Number("time", w.Now.UnixMilli())
	if !w.Expires.IsZero() {
		o = o.Number("expires", w.Expires.UnixMilli())
	}
	if w.Binary {
		o = o.Flag("binary", true)
	}
	return o.End()
}
