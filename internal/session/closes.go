package session

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/wsconn"
)

// Clients connect again after every code but those from 4400 to 4499.
const (
	closeDraining     wsconn.Code = 4000
	closeTooSlow      wsconn.Code = 4001
	closeExpired      wsconn.Code = 4002
	closeTimedOut     wsconn.Code = 4003
	closeOverloaded   wsconn.Code = 4004
	closeUnauthorized wsconn.Code = 4401
	closeBanned       wsconn.Code = 4403
	closeKicked       wsconn.Code = 4410
)

// closeReasons are metric labels. Any other code was the client's own choice.
var closeReasons = map[wsconn.Code]string{
	wsconn.Abnormal:        "lost",
	wsconn.ProtocolError:   "protocol_error",
	wsconn.UnsupportedData: "protocol_error",
	wsconn.InvalidPayload:  "protocol_error",
	wsconn.MessageTooBig:   "too_large",
	wsconn.InternalError:   "internal",
	closeDraining:          "draining",
	closeTooSlow:           "too_slow",
	closeExpired:           "token_expired",
	closeTimedOut:          "timed_out",
	closeOverloaded:        "overloaded",
	closeUnauthorized:      "unauthorized",
	closeBanned:            "banned",
	closeKicked:            "kicked",
}

const closedByClient = "client"

// ending is an error after which the connection is closed.
type ending struct {
	close wsconn.Code
	cause error
}

func (e ending) Error() string { return e.cause.Error() }

func overloaded(format string, args ...any) error {
	return ending{closeOverloaded, rooms.LimitReached.Errorf(format, args...)}
}

func unauthorized(close wsconn.Code, cause any) error {
	return ending{close, rooms.Unauthorized.Errorf("%s", cause)}
}

var dismissals = map[rooms.Cause]struct {
	close wsconn.Code
	code  rooms.Code
}{
	rooms.Starting: {closeOverloaded, rooms.Unavailable},
	rooms.Draining: {closeDraining, rooms.Unavailable},
	rooms.Banned:   {closeBanned, rooms.Forbidden},
	rooms.Kicked:   {closeKicked, rooms.Forbidden},
	rooms.Revoked:  {closeUnauthorized, rooms.Unauthorized},
}

func asEnding(err error) (ending, bool) {
	if why, dismissed := errors.AsType[rooms.Dismissal](err); dismissed {
		d := dismissals[why.Cause]
		return ending{d.close, d.code.Errorf("%s", why.Reason)}, true
	}
	return errors.AsType[ending](err)
}

// end gives the cause in a frame of its own, since a close frame has little room.
func (s *session) end(id requestID, err error) {
	e, _ := asEnding(err)
	s.send(s.refusal(id, e.cause))
	s.close(e.close, e.Error())
}

// OnTooLarge makes a session a wshooks.TooLargeHandler. The message has not been
// read, but one that comes first should be a hello, which only a token makes large.
func (s *session) OnTooLarge() {
	if s.client == nil {
		s.end(noID, ending{wsconn.MessageTooBig, rooms.TooLarge.Errorf(
			"a hello with its token may have at most %d bytes: put fewer claims in the token, or raise --max-message", s.server.MaxMessage)})
		return
	}
	s.close(wsconn.MessageTooBig, fmt.Sprintf("a message may have at most %d bytes (--max-message), and so may a hello with a new token", s.server.MaxMessage))
}

func (s *session) close(code wsconn.Code, reason string) {
	s.closed = true
	s.conn.Close(code, reason)
}

type metrics struct {
	closes, refusals, limits, errors *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	counter := func(name, label, help string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m := metrics{
		closes:   counter("roomcast_closes_total", "reason", "WebSocket connections that have ended."),
		refusals: counter("roomcast_refusals_total", "cause", "Connections that ended before their upgrade."),
		limits:   counter("roomcast_limits_total", "cause", "WebSocket connections that were ended at a limit of the transport."),
		errors:   counter("roomcast_request_errors_total", "code", "Error frames sent to clients."),
	}
	// A series that starts at zero shows its first event in a rate.
	m.closes.WithLabelValues(closedByClient)
	for _, reason := range closeReasons {
		m.closes.WithLabelValues(reason)
	}
	for _, code := range []rooms.Code{
		rooms.BadRequest, rooms.Unauthorized, rooms.Forbidden, rooms.TooLarge,
		rooms.RateLimited, rooms.LimitReached, rooms.Unavailable, rooms.Internal,
	} {
		m.errors.WithLabelValues(string(code))
	}
	for _, cause := range []string{"timeout", "malformed", "too_large", "not_found", "not_websocket", "origin", "tls", "abandoned", "overload", "unavailable"} {
		m.refusals.WithLabelValues(cause)
	}
	for _, cause := range []string{"queue_full", "message_timeout", "ping_timeout", "stalled", "overload"} {
		m.limits.WithLabelValues(cause)
	}
	return m
}
