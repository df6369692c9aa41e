package session

import (
	"errors"

	"github.com/roomcast/roomcast/internal/event"
)

// Reason is why a connection ended. It is a metric's label, and a dialect has its own code for each.
type Reason string

// The reasons for which a session ends its connection.
const (
	Draining     Reason = "draining"
	Expired      Reason = "token_expired"
	TimedOut     Reason = "timed_out"
	Overloaded   Reason = "overloaded"
	Unauthorized Reason = "unauthorized"
	Banned       Reason = "banned"
	Kicked       Reason = "kicked"
)

// The reasons that only a dialect can see.
const (
	ByClient      Reason = "client"
	Lost          Reason = "lost"
	ProtocolError Reason = "protocol_error"
	TooLarge      Reason = "too_large"
	TooSlow       Reason = "too_slow"
	Internal      Reason = "internal"
)

var reasons = []Reason{Draining, Expired, TimedOut, Overloaded, Unauthorized, Banned, Kicked, ByClient, Lost, ProtocolError, TooLarge, TooSlow, Internal}

// ending is an error after which the connection is closed.
type ending struct {
	reason Reason
	cause  error
}

func (e ending) Error() string { return e.cause.Error() }

func overloaded(format string, args ...any) error {
	return ending{Overloaded, event.LimitReached.Errorf(format, args...)}
}

func unauthorized(reason Reason, cause any) error {
	return ending{reason, event.Unauthorized.Errorf("%s", cause)}
}

var dismissals = map[event.Cause]struct {
	reason Reason
	code   event.Code
}{
	event.Starting: {Overloaded, event.Unavailable},
	event.Draining: {Draining, event.Unavailable},
	event.Banned:   {Banned, event.Forbidden},
	event.Kicked:   {Kicked, event.Forbidden},
	event.Revoked:  {Unauthorized, event.Unauthorized},
}

func asEnding(err error) (ending, bool) {
	if why, dismissed := errors.AsType[event.Dismissal](err); dismissed {
		d := dismissals[why.Cause]
		return ending{d.reason, d.code.Errorf("%s", why.Reason)}, true
	}
	return errors.AsType[ending](err)
}

func (s *Session) end(id RequestID, err error) {
	e, _ := asEnding(err)
	s.Refuse(id, e.reason, e.cause)
}

// Refuse sends an error and closes. The error goes first and by itself, since a
// WebSocket's close frame has little room.
func (s *Session) Refuse(id RequestID, reason Reason, cause error) {
	s.conn.Reply(s.refusal(id, cause))
	s.Close(reason, cause.Error())
}

// Close ends the connection.
func (s *Session) Close(reason Reason, message string) {
	s.closed = true
	s.conn.End(reason, message)
}
