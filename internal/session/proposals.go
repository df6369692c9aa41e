package session

import (
	"bytes"

	"github.com/roomcast/roomcast/internal/access"
)

// A client is not read from while so many of its proposals wait, or so many bytes of their data.
const maxProposals, maxProposedBytes = 64, 1 << 20

// proposalQueue keeps a client's publishes in order while the publish hook decides on several
// at once. One that needs no hook still waits here for those before it.
type proposalQueue struct {
	waiting []*proposal // oldest first
	asking  int         // how many of them the hook has yet to decide on
	bytes   int
	full    bool // the connection is paused
}

type proposal struct {
	call    *Call
	room    string
	size    int // as the client sent it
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
	q, p := s.pipeline.proposals, &proposal{call: c, room: request.Room, size: len(request.Data), submit: submit}
	p.byRule = s.recheck(access.Write, p.room) == nil
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+p.size
	if sv.Rules().HasPublishHook(request.Room) {
		q.asking++
		sv.AskPublishHook(request, q.asking > 1, func(content access.Content, err error) {
			s.conn.Transport().Post(func() {
				q.asking--
				p.decided, p.content, p.err = true, content, err
				q.advance(s)
			})
		})
	} else {
		p.decided, p.content = true, request.Content
	}
	q.advance(s)
}

// advance passes on the proposals that nothing keeps back any more, and pauses or resumes the client.
func (q *proposalQueue) advance(s *Session) {
	for len(q.waiting) > 0 && q.waiting[0].decided {
		p := q.waiting[0]
		q.waiting[0], q.waiting, q.bytes = nil, q.waiting[1:], q.bytes-p.size
		p.conclude()
	}
	if full := len(q.waiting) >= maxProposals || q.bytes >= maxProposedBytes; full != q.full {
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
		p.err = s.recheck(access.Write, p.room)
	}
	if p.err == nil {
		p.err = s.server.Hub.CheckData(p.content.Data, p.content.Binary)
	}
	if p.err != nil {
		p.call.Fail(p.err)
	} else {
		p.submit(p.content)
	}
}
