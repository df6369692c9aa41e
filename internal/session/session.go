package session

import (
	"cmp"
	"net/netip"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/wsconn"
)

// session is one connection. There are very many, so it is kept small.
type session struct {
	server    *server
	conn      *wsconn.Conn
	client    *rooms.Client // nil before hello
	grants    *auth.Grants  // nil if there are none
	address   *netip.Addr   // nil unless a limit or a proxy calls for it
	pipeline  *pipeline     // nil while every request has been answered
	allowance access.Allowance

	hasPlace bool // it counts toward the limits on connections
	draining bool // it closes once its requests are answered
	closed   bool
}

var errHelloFirst = rooms.Unauthorized.Errorf(`send "hello" first`)

func (s *session) OnMessage(_ wsconn.Kind, payload []byte) {
	var r request
	r.parse(payload)
	if wait := s.allowance.Spend(s.conn.Transport().Loop().Now(), s.server.Rate); wait > 0 {
		s.begin(r.id).fail(&rooms.Error{Code: rooms.RateLimited, Message: "too many requests", RetryAfter: wait})
	} else if s.pipeline == nil || r.op == opPublish {
		s.handle(&r)
	} else {
		s.hold(payload)
	}
}

func (s *session) handle(r *request) {
	c := s.begin(r.id)
	switch op := r.op; {
	case r.err != nil:
		c.fail(r.err)
	case op == opPublish:
		s.publish(c, r)
	case op == opJoin:
		s.join(c, r)
	case op == opHello:
		s.hello(c, r)
	case op == opLeave:
		s.leave(c, r)
	case op == opHistory:
		s.history(c, r)
	case op == opPresence:
		s.presence(c, r)
	case op == opPing:
		s.ping(c)
	}
}

func (s *session) OnTimer() {
	if s.client == nil {
		s.end(noID, unauthorized(closeTimedOut, `no "hello" came in time`))
		return
	}
	s.client.Flush()
	s.end(noID, unauthorized(closeExpired, auth.ErrExpired))
}

func (s *session) OnShutdown() { s.drain() }

func (s *session) OnClose(code wsconn.Code) {
	s.closed = true
	if s.client != nil {
		s.client.Close()
	}
	s.releasePlace()
	s.server.closes.WithLabelValues(cmp.Or(closeReasons[code], closedByClient)).Inc()
}

// socket is a rooms.Sink.
type socket struct{ *wsconn.Conn }

func (s socket) Deliver(frames []byte) { s.SendFrames(frames) }

func (s socket) Stalled() bool { return s.Transport().Stalled() }

// Dismiss and Address make a session a rooms.Member.

func (s *session) Dismiss(why rooms.Dismissal) {
	if why.Cause == rooms.Draining {
		s.drain()
	} else {
		s.end(noID, why)
	}
}

func (s *session) Address() string {
	if s.address != nil {
		return s.address.String()
	}
	return s.conn.Transport().RemoteAddr().Addr().String()
}

// drain takes no more requests, and answers those that it has begun, so that the
// client need not guess what became of them.
func (s *session) drain() {
	if s.pipeline == nil {
		s.close(closeDraining, "this node is draining; connect again")
	} else if !s.draining {
		s.draining = true
		s.conn.Transport().Pause()
	}
}

func (s *session) send(message object) {
	if message != nil {
		s.conn.Send(wsconn.Text, message.end())
	}
}
