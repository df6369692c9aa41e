package native

import (
	"fmt"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/wsconn"
)

// Handle gives a session one request, which it borrows.
func Handle(s *session.Session, kind wsconn.Kind, payload []byte) {
	var r request
	if r.parseMessage(kind, payload); r.op != opPublish {
		payload = keepable(kind, payload)
	}
	if call := s.BeginCostly(r.id, r.op == opPublish || r.op == opConfirm, payload, r.cost()); call != nil {
		handle(s, call, &r)
	}
}

// Retry is for [session.Conn.Retry].
func Retry(s *session.Session, payload []byte) {
	var r request
	r.parseKept(payload)
	handle(s, s.Start(r.id), &r)
}

// handle reads an operation's fields, and gives it to the session if all are well formed.
func handle(s *session.Session, call *session.Call, r *request) {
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
			s.UseBinary()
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

// RefuseTooLarge ends a session for a message that was too large to read. One that comes first
// should be a hello, which only a token makes large.
func RefuseTooLarge(s *session.Session) {
	limit := s.Terms().MaxMessage
	if s.SignedIn() {
		s.Close(session.TooLarge, fmt.Sprintf("a message may have at most %d bytes (--max-message), and so may a hello with a new token", limit))
		return
	}
	s.Refuse(session.NoID, session.TooLarge, event.TooLarge.Errorf(
		"a hello with its token may have at most %d bytes: put fewer claims in the token, or raise --max-message", limit))
}
