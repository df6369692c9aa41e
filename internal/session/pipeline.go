package session

import (
	"bytes"

	"github.com/roomcast/roomcast/rooms"
)

// maxPipelined is how many of one client's publishes may await the store. Past
// it, the client is not read from.
const maxPipelined = 512

// pipeline keeps replies in the order of their requests. Publishes overlap with
// each other, since the bus keeps their order. Every other request runs alone:
// it is held until those before it are answered, and pauses those after it.
type pipeline struct {
	calls []*call // oldest first
	held  []byte  // a request that waits for them; the connection is paused
	full  bool    // it is paused for maxPipelined

	// Most pipelines only ever have one call, and then take one allocation.
	first     call
	firstOnly [1]*call
}

// call is a request from its start to its reply.
type call struct {
	session *session
	id      requestID
	reply   object // nil if there is none to send
	done    bool
	pausing bool
}

func (s *session) begin(id requestID) *call {
	if s.pipeline == nil {
		p := &pipeline{first: call{session: s, id: id}}
		s.pipeline, p.calls = p, append(p.firstOnly[:0], &p.first)
		return &p.first
	}
	c, p := &call{session: s, id: id}, s.pipeline
	if p.calls = append(p.calls, c); len(p.calls) >= maxPipelined && !p.full {
		p.full = true
		s.conn.Transport().Pause()
	}
	return c
}

func (s *session) hold(payload []byte) {
	s.pipeline.held = bytes.Clone(payload)
	s.conn.Transport().Pause()
}

// pause keeps later requests back until c is answered, if it has not been already.
func (c *call) pause() {
	if !c.done && !c.pausing {
		c.pausing = true
		c.session.conn.Transport().Pause()
	}
}

func (c *call) resume() {
	if c.pausing {
		c.pausing = false
		c.session.conn.Transport().Resume()
	}
}

// ok starts the reply to a request that succeeded.
func (c *call) ok() object { return newObject("ok", 0).id(c.id) }

// succeed sends reply only to a client that asked for one.
func (c *call) succeed(reply object) {
	if c.id == noID {
		reply = nil
	}
	c.finish(reply)
}

func (c *call) fail(err error) {
	if _, ends := asEnding(err); ends {
		c.session.end(c.id, err)
	} else {
		c.finish(c.session.refusal(c.id, err))
	}
}

func (s *session) refusal(id requestID, err error) object {
	e := rooms.AsError(err)
	s.server.errors.WithLabelValues(string(e.Code)).Inc()
	return encodeError(id, e)
}

func (c *call) finish(reply object) {
	s, p := c.session, c.session.pipeline
	c.reply, c.done = reply, true
	c.resume()
	for len(p.calls) > 0 && p.calls[0].done {
		s.send(p.calls[0].reply)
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
		var r request
		r.parse(p.held)
		s.handle(&r)
	}
}

func (s *session) flushAndDrain() {
	if s.client != nil {
		s.client.Flush()
	}
	s.drain()
}
