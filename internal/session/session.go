package session

import (
	"net/netip"
	"time"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/poller"
)

// signInTime is how long a new connection has to sign in.
const signInTime = 10 * time.Second

// Conn is a connection in its dialect. A session calls it on its loop.
type Conn interface {
	// Transport returns the socket underneath.
	Transport() *poller.Conn
	// SetTimer has [Session.TimerFired] called after d, and StopTimer cancels that.
	SetTimer(d time.Duration)
	StopTimer()
	// Output says how the client is told of events.
	Output() fanout.Output
	// Reply sends what one of the dialect's [Encode] functions returned.
	Reply(reply []byte)
	// EncodeError returns the reply that refuses a request, which may be [NoID].
	EncodeError(id RequestID, e *event.Error) []byte
	// Retry handles a request that [Session.Begin] had put off, by [Session.Start].
	Retry(request []byte)
	// End closes the connection. [Session.Closed] must follow.
	End(reason Reason, message string)
}

// Session is one connection. There are very many, so it is kept small, and a
// dialect's own state may hold it by value.
type Session struct {
	server    *Server
	conn      Conn
	client    *hub.Client  // nil before sign-in
	grants    *auth.Grants // nil if there are none
	address   *netip.Addr  // nil unless a limit or a proxy calls for it
	pipeline  *pipeline    // nil while every request has been answered
	allowance access.TokenBucket

	counted  bool // toward the limits on connections
	draining bool // it closes once its requests are answered
	closed   bool
	signed   bool // its rights come from signatures, and not from rules
	binary   bool
}

// Open starts a session, or ends its connection if a limit forbids one more.
// header gives the headers of the request that made the connection.
func (s *Session) Open(sv *Server, conn Conn, header func(name string) string) {
	s.server, s.conn = sv, conn
	if sv.MaxPerAddress > 0 || len(sv.Proxies) > 0 {
		address := sv.Proxies.Client(conn.Transport().RemoteAddr().Addr(), header("X-Forwarded-For"))
		s.address = &address
	}
	if err := s.admit(); err != nil {
		s.end(NoID, err)
	} else {
		conn.SetTimer(signInTime)
	}
}

// SignedIn reports whether the connection has a user.
func (s *Session) SignedIn() bool { return s.client != nil }

// Terms returns what clients are told at sign-in.
func (s *Session) Terms() Terms { return s.server.Terms }

// TimerFired ends a session that has not signed in, or whose token has expired.
func (s *Session) TimerFired() {
	if s.client == nil {
		s.end(NoID, unauthorized(TimedOut, `no "hello" came in time`))
		return
	}
	s.client.Flush()
	s.end(NoID, unauthorized(Expired, auth.ErrExpired))
}

// Closed is called once, when the connection has ended for whatever reason.
func (s *Session) Closed(reason Reason) {
	s.closed = true
	if p := s.pipeline; p != nil && p.proposals != nil {
		p.proposals.abandoned = reason != ByClient
	}
	if s.client != nil {
		s.client.Close()
	}
	s.releaseQuotas()
	s.server.closes.WithLabelValues(string(reason)).Inc()
}

// Drain takes no more requests, and answers those that it has begun before it
// closes, so that the client need not guess what became of them.
func (s *Session) Drain() {
	if s.pipeline == nil {
		s.Close(Draining, hub.Drained.Reason)
	} else if !s.draining {
		s.draining = true
		s.conn.Transport().Pause()
	}
}

// Dismiss and Address make a session a hub.Member.
func (s *Session) Dismiss(why event.Dismissal) {
	if why.Cause == event.Draining {
		s.Drain()
	} else {
		s.end(NoID, why)
	}
}

// Address is the client's, as the trusted proxies tell it.
func (s *Session) Address() string {
	if s.address != nil {
		return s.address.String()
	}
	return s.conn.Transport().RemoteAddr().Addr().String()
}

// onLoop adapts a callback so that any goroutine may call it.
func (s *Session) onLoop(done func(error)) func(error) {
	return func(err error) { s.conn.Transport().Post(func() { done(err) }) }
}
