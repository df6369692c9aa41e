package sse

import (
	"errors"
	"time"

	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/poller"
)

const (
	// How long a peer gets to read what is queued for it and hang up.
	closeLinger   = 15 * time.Second
	refusalLinger = 2 * time.Second
	// answerTime is how long a client has to answer a ping.
	answerTime = 10 * time.Second
	// maxDuration caps a timer, so that no deadline overflows.
	maxDuration = 100 * 365 * 24 * time.Hour
)

type state uint8

const (
	unanswered state = iota // the response has not begun
	streaming
	closed
)

// stream is what both forms have in common: the queue's limit, heartbeats and closing.
// Each form embeds it, and adds the rest of a poller.Handler, a session.Conn and a fanout.Sink.
type stream struct {
	// What a delivery needs comes first, to share a cache line.
	transport *poller.Conn
	endpoint  *Endpoint
	sentAt    time.Duration
	state     state
	ownIDs    bool // of a listener: the shared bytes do not have its ids

	alarm     time.Duration // the session's timer; zero when not set
	stalledAt time.Duration // since when ticks have found the socket stalled, and nothing read; or zero
	session   session.Session
}

func (s *stream) now() time.Duration { return s.transport.Loop().Now() }

func (s *stream) heartbeat() time.Duration {
	return min(s.endpoint.Sessions.Terms.Heartbeat, maxDuration)
}

// begin sends the response's head.
func (s *stream) begin(origin string) {
	s.state = streaming
	s.send(streamHead(origin))
	s.armTimer()
}

// send queues whole events, which are retained. Like a WebSocket, it enforces
// the queue's limit only when the socket has refused output.
func (s *stream) send(events []byte) {
	switch t := s.transport; {
	case s.state != streaming:
	case t.Stalled() && t.Buffered()+len(events) > s.endpoint.MaxQueue:
		s.closeAtLimit("queue_full", session.TooSlow, "too slow: the queue of unsent messages is full")
	default:
		s.sentAt = s.now()
		t.Send(events)
	}
}

func (s *stream) Stalled() bool { return s.transport.Stalled() }

func (s *stream) Transport() *poller.Conn { return s.transport }

func (s *stream) Dialect() string { return hub.SSE }

func (s *stream) SetTimer(d time.Duration) {
	s.alarm = s.now() + min(max(d, 1), maxDuration)
	s.armTimer()
}

func (s *stream) StopTimer() { s.alarm = 0 }

// armTimer sets the transport's one timer. Traffic only postpones the next beat, so it never
// touches the timer, which then fires early and is set again.
func (s *stream) armTimer() {
	wait := s.heartbeat()
	if s.state == streaming {
		wait += s.sentAt - s.now()
	}
	if s.alarm != 0 {
		wait = min(wait, s.alarm-s.now())
	}
	if s.stalledAt != 0 {
		wait = min(wait, s.stallDeadline()-s.now())
	}
	if s.state != closed {
		s.transport.SetTimer(wait)
	}
}

func (s *stream) OnTimer() {
	now := s.now()
	switch {
	case !s.Stalled():
		s.stalledAt = 0
	case s.stalledAt == 0 || s.transport.Silence() < now-s.stalledAt:
		s.stalledAt = now
	case now >= s.stallDeadline():
		s.closeAtLimit("stalled", session.TooSlow, "too slow: nothing has been read for too long")
	}
	if now-s.sentAt >= s.heartbeat() {
		s.send(beatEvent)
	}
	if s.state != closed && s.alarm != 0 && s.alarm <= now {
		s.alarm = 0
		s.session.TimerFired()
	}
	s.armTimer()
}

// stallDeadline gives a client that reads nothing as long as a WebSocket gets.
func (s *stream) stallDeadline() time.Duration {
	return s.stalledAt + s.heartbeat() + min(s.heartbeat(), answerTime)
}

// OnData discards, since nothing follows the request.
func (s *stream) OnData(p []byte) (consumed int) { return len(p) }

func (s *stream) OnShutdown() {
	if s.state == closed {
		s.transport.Close(0)
	} else {
		s.session.Drain()
	}
}

func (s *stream) closeAtLimit(cause string, reason session.Reason, message string) {
	if s.state == streaming {
		s.endpoint.Sessions.CountLimit(cause)
		s.session.Close(reason, message)
	}
}

// finish sends the last bytes. The session hears of it in a later task, since this may be inside a delivery.
func (s *stream) finish(last []byte, reason session.Reason) {
	if s.state == closed {
		return
	}
	s.state = closed
	s.transport.Send(last)
	s.transport.Close(closeLinger)
	s.transport.Loop().Post(func() { s.session.Closed(reason) })
}

// lose tells the session of a connection that ended without finish.
func (s *stream) lose(err error, reason session.Reason) {
	if s.state == closed {
		return
	}
	if s.state = closed; errors.Is(err, poller.ErrOverload) {
		s.endpoint.Sessions.CountLimit("overload")
	}
	s.session.Closed(reason)
}
