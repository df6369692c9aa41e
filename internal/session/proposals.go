package session

import (
	"bytes"
	"slices"

	"github.com/roomcast/roomcast/internal/access"
)

// A client is not read from while so many of its proposals wait, or so many bytes of their data.
const maxProposals, maxProposedBytes = 64, 1 << 20

// proposalQueue keeps a client's publishes in order while the publish hook decides on several
// at once. One that needs no hook still waits here for those before it.
type proposalQueue struct {
	waiting []*proposal // oldest first
	putOff  []*proposal // those of them that the hook has had no turn for
	asking  int         // how many of them are at the hook
	bytes   int
	full    bool // the connection is paused
	// abandoned is set when the connection ends, unless the client closed it: what it
	// sent before is then still published, as it would have been without the hook.
	abandoned bool
}

type proposal struct {
	call    *Call
	request access.Proposal
	submit  func(access.Content)
	byRule  bool // the client had its right from the rules, and not by a signature
	decided bool
	// Once it is decided, one of these is set.
	content access.Content
	err     error
}

// mustPropose reports whether a write to a room has to wait for the hook, or for earlier ones that do.
func (s *Session) mustPropose(room string) bool {
	q := s.pipeline.proposals
	return q != nil && len(q.waiting) > 0 || s.server.Rules().HasPublishHook(room)
}

// propose takes a write that the client has the right to make, and borrows its data. Once
// the hook has allowed it, if the room has one, and all earlier ones have been passed on, it
// calls submit with the data to use. Otherwise it fails the call.
func (c *Call) propose(request access.Proposal, submit func(access.Content)) {
	s, sv := c.session, c.session.server
	if !s.mustPropose(request.Room) {
		submit(request.Content)
		return
	}
	request.User, request.Data = s.client.UserIn(request.Room), bytes.Clone(request.Data)
	if err := sv.Hub.Bans.CheckRoom(request.Room, request.User); err != nil {
		c.Fail(err)
		return
	}
	if s.pipeline.proposals == nil {
		s.pipeline.proposals = new(proposalQueue)
	}
	q, p := s.pipeline.proposals, &proposal{call: c, request: request, submit: submit}
	p.byRule = s.recheck(access.Write, p.request.Room) == nil
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+len(request.Data)
	if sv.Rules().HasPublishHook(request.Room) {
		q.putOff = append(q.putOff, p)
	} else {
		p.decided, p.content = true, request.Content
	}
	q.advance(s)
}

// ask reports whether the hook has taken a proposal. It always takes a client's only one.
func (q *proposalQueue) ask(s *Session, p *proposal) bool {
	return s.server.AskPublishHook(p.request, q.asking > 0, func(content access.Content, err error) {
		s.conn.Transport().Loop().Post(func() {
			q.asking--
			p.decided, p.content, p.err = true, content, err
			q.advance(s)
		})
	})
}

// advance gives the hook what it will take, passes on the proposals that nothing
// keeps back any more, and pauses or resumes the client.
func (q *proposalQueue) advance(s *Session) {
	if q.abandoned {
		return
	}
	for len(q.putOff) > 0 && q.ask(s, q.putOff[0]) {
		q.putOff, q.asking = slices.Delete(q.putOff, 0, 1), q.asking+1
	}
	for len(q.waiting) > 0 && q.waiting[0].decided {
		p := q.waiting[0]
		q.waiting[0], q.waiting, q.bytes = nil, q.waiting[1:], q.bytes-len(p.request.Data)
		p.conclude()
	}
	if s.closed {
		return
	}
	if full := len(q.putOff) > 0 || len(q.waiting) >= maxProposals || q.bytes >= maxProposedBytes; full != q.full {
		if q.full = full; full {
			s.conn.Transport().Pause()
		} else {
			s.conn.Transport().Resume()
		}
	}
}

func (p *proposal) conclude() {
	s := p.call.session
	if p.err == nil && p.byRule {
		p.err = s.recheck(access.Write, p.request.Room)
	}
	if p.err == nil && p.request.Slot != "" {
		p.err = s.server.Rules().CheckSlot(p.request.User, p.request.Room, p.request.Slot)
	}
	if p.err == nil {
		p.err = s.server.Hub.CheckData(p.content.Data, p.content.Binary)
	}
	if p.err == nil {
		p.submit(p.content)
	} else if !s.closed {
		p.call.Fail(p.err)
	}
}
