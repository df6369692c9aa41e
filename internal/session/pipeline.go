package session

import (
	"bytes"
	"math"

	"github.com/roomcast/roomcast/internal/event"
)

// maxPipelined is how many of one client's publishes may await the store. Past
// it, the client is not read from.
const maxPipelined = 512

// pipeline keeps replies in the order of their requests. Publishes overlap with
// each other, since the bus keeps their order. Every other request runs alone:
// it is held until those before it are answered, and pauses those after it.
type pipeline struct {
	calls []*Call // oldest first
	held  []byte  // a request that waits for them; the connection is paused
	full  bool    // it is paused for maxPipelined

	proposals *proposalQueue // nil until a call needs the publish hook

	// Most pipelines only ever have one call, and then take one allocation.
	first     Call
	firstOnly [1]*Call
}

// Call is a request from its start to its reply.
type Call struct {
	session *Session
	id      RequestID
	reply   []byte // nil if there is none to send
	done    bool
	pausing bool
}

// RequestID ties a reply to its request.
type RequestID int64

// NoID marks a request that wants no reply unless it fails, and an error that answers none.
const NoID RequestID = math.MinInt64

// Encode makes a dialect's reply to a request that succeeded. It is not called for [NoID].
type Encode[T any] func(id RequestID, result T) []byte

// Begin takes a request that has just arrived, whose bytes it borrows. The caller
// then gives the call its operation. Begin returns nil if the client is over its
// rate, or if the request has to wait for earlier ones: [Conn.Retry] then gets it.
func (s *Session) Begin(id RequestID, isPublish bool, request []byte) *Call {
	return s.BeginCostly(id, isPublish, request, 1)
}

// BeginCostly is Begin for a request that counts as several toward the client's rate.
func (s *Session) BeginCostly(id RequestID, isPublish bool, request []byte, cost int) *Call {
	if wait := s.allowance.SpendMany(s.conn.Transport().Loop().Now(), s.server.Rate, cost); wait > 0 {
		s.Start(id).Fail(&event.Error{Code: event.RateLimited, Message: "too many requests", RetryAfter: wait})
		return nil
	}
	return s.Queue(id, isPublish, request)
}

// Throttle counts a request toward the client's rate, in place of [Session.Begin]. If it is
// over that, no further request is read until the timer fires and [Session.EndThrottle] is called.
func (s *Session) Throttle() {
	now := s.conn.Transport().Loop().Now()
	if wait := s.allowance.Spend(now, s.server.Rate); wait > 0 {
		s.allowance.Spend(now+wait, s.server.Rate)
		s.conn.Transport().Pause()
		s.conn.SetTimer(wait)
	}
}

// EndThrottle takes the place of [Session.TimerFired] in a dialect that calls Throttle.
func (s *Session) EndThrottle() { s.conn.Transport().Resume() }

// Queue is Begin for a request that has been counted.
func (s *Session) Queue(id RequestID, isPublish bool, request []byte) *Call {
	if s.pipeline != nil && !isPublish {
		s.pipeline.held = bytes.Clone(request)
		s.conn.Transport().Pause()
		return nil
	}
	return s.Start(id)
}

// Start is Begin for a request whose turn has come.
func (s *Session) Start(id RequestID) *Call {
	if s.pipeline == nil {
		p := &pipeline{first: Call{session: s, id: id}}
		s.pipeline, p.calls = p, append(p.firstOnly[:0], &p.first)
		return &p.first
	}
	c, p := &Call{session: s, id: id}, s.pipeline
	if p.calls = append(p.calls, c); len(p.calls) >= maxPipelined && !p.full {
		p.full = true
		s.conn.Transport().Pause()
	}
	return c
}

// pause keeps later requests back until c is answered, if it has not been already.
func (c *Call) pause() {
	if !c.done && !c.pausing {
		c.pausing = true
		c.session.conn.Transport().Pause()
	}
}

func (c *Call) resume() {
	if c.pausing {
		c.pausing = false
		c.session.conn.Transport().Resume()
	}
}

// answer finishes a call with what the hub gave.
func answer[T any](c *Call, encode Encode[T], result T, err error) {
	switch {
	case err != nil:
		c.Fail(err)
	case c.id == NoID:
		c.finish(nil)
	default:
		c.finish(encode(c.id, result))
	}
}

// Fail refuses the request.
func (c *Call) Fail(err error) {
	if _, ends := asEnding(err); ends {
		c.session.end(c.id, err)
	} else {
		c.finish(c.session.refusal(c.id, err))
	}
}

func (s *Session) refusal(id RequestID, err error) []byte {
	e := event.AsError(err)
	s.server.errors.WithLabelValues(string(e.Code)).Inc()
	return s.conn.EncodeError(id, e)
}

func (c *Call) finish(reply []byte) {
	s, p := c.session, c.session.pipeline
	c.reply, c.done = reply, true
	c.resume()
	for len(p.calls) > 0 && p.calls[0].done {
		if reply := p.calls[0].reply; reply != nil {
			s.conn.Reply(reply)
		}
		p.calls[0], p.calls = nil, p.calls[1:]
	}
	if p.full && len(p.calls) <= maxPipelined/2 {
		p.full = false
		s.conn.Transport().Resume()
	}
	if len(p.calls) > 0 {
		return
	}
	switch s.pipeline = nil; {
	case s.closed:
	case s.draining:
		s.conn.Transport().Post(s.flushAndDrain)
	case p.held != nil:
		s.conn.Transport().Resume()
		s.conn.Retry(p.held)
	}
}

func (s *Session) flushAndDrain() {
	if s.client != nil {
		s.client.Flush()
	}
	s.Drain()
}
