package session

import (
	"bytes"
	"cmp"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/rooms"
)

var errUnsafeRetry = rooms.Unavailable.Errorf("this message would not be stored, so a retry could deliver it twice")

// authorize calls done on the loop, before it returns unless the backend has to be asked.
func (s *session) authorize(action access.Action, room string, done func(error)) {
	switch user := s.client.User(); s.server.Rules.Judge(user, s.grants, action, room) {
	case access.Allow:
		done(nil)
	case access.AskBackend:
		s.server.AskBackend(action, user, room, s.onLoop(done))
	default:
		done(access.Denial(action, room))
	}
}

// accept refuses a request that is malformed or comes before hello.
func (s *session) accept(c *call, fault error) bool {
	if fault == nil && s.client == nil {
		fault = errHelloFirst
	}
	if fault != nil {
		c.fail(fault)
	}
	return fault == nil
}

// read runs a request that needs the right to read a room. No other overlaps with it.
func (s *session) read(c *call, room string, fault error, act func()) {
	if !s.accept(c, fault) {
		return
	}
	s.authorize(access.Read, room, func(err error) {
		if err != nil {
			c.fail(err)
		} else {
			act()
		}
	})
	c.pause()
}

// answer adapts the writing of a reply to the callbacks of package rooms.
func answer[T any](c *call, write func(reply object, result T) object) func(T, error) {
	return func(result T, err error) {
		if err != nil {
			c.fail(err)
		} else {
			c.succeed(write(c.ok(), result))
		}
	}
}

func (s *session) join(c *call, r *request) {
	join := rooms.Join{Room: r.room(), Since: r.text(fieldSince), Last: r.count(fieldLast), Presence: r.flag(fieldPresence)}
	resuming := r.has(fieldSince)
	s.read(c, join.Room, r.err, func() {
		s.client.Join(join, answer(c, func(reply object, seat rooms.Seat) object {
			if reply = reply.text("cursor", seat.Cursor); resuming {
				reply = reply.flag("recovered", seat.Recovered)
			}
			return reply
		}))
	})
}

func (s *session) leave(c *call, r *request) {
	if room := r.room(); s.accept(c, r.err) {
		s.client.Leave(room)
		c.succeed(c.ok())
	}
}

func (s *session) ping(c *call) {
	if s.accept(c, nil) {
		s.client.Flush()
		c.succeed(c.ok())
	}
}

func (s *session) history(c *call, r *request) {
	query := rooms.HistoryQuery{Room: r.room(), Before: r.text(fieldBefore), After: r.text(fieldAfter), Limit: r.count(fieldLimit)}
	s.read(c, query.Room, cmp.Or(r.err, query.Check()), func() {
		s.client.History(query, answer(c, func(reply object, page rooms.HistoryPage) object {
			if reply = list(reply, "messages", page.Messages, appendPush).flag("more", page.More); page.Gap {
				reply = reply.flag("gap", true)
			}
			return reply
		}))
	})
}

func (s *session) presence(c *call, r *request) {
	query := rooms.PresenceQuery{Room: r.room(), After: r.text(fieldAfter), Limit: r.count(fieldLimit)}
	s.read(c, query.Room, r.err, func() {
		s.client.Presence(query, answer(c, func(reply object, page rooms.PresencePage) object {
			return list(reply.number("count", int64(page.Count)), "users", page.Items, appendPresent).text("next", page.Next)
		}))
	})
}

func (s *session) publish(c *call, r *request) {
	sv := s.server
	p := rooms.Publication{Room: r.text(fieldRoom), Data: r.fields[fieldData], Key: r.text(fieldKey), Volatile: r.flag(fieldVolatile)}
	retry := r.flag(fieldRetry)
	if !s.accept(c, cmp.Or(r.err, sv.Hub.Check(p))) {
		return
	}
	switch user := s.client.User(); sv.Rules.Judge(user, s.grants, access.Write, p.Room) {
	case access.Allow:
		s.submit(c, p, retry)
	case access.AskBackend:
		kept := p
		kept.Data = bytes.Clone(p.Data)
		c.pause()
		sv.AskBackend(access.Write, user, p.Room, s.onLoop(func(err error) {
			if c.resume(); err != nil {
				c.fail(err)
			} else {
				s.submit(c, kept, retry)
			}
		}))
	default:
		c.fail(access.Denial(access.Write, p.Room))
	}
}

func (s *session) submit(c *call, p rooms.Publication, retry bool) {
	if retry && (p.Volatile || !s.server.Hub.Policy(p.Room).History) {
		c.fail(errUnsafeRetry)
		return
	}
	s.client.Publish(p, func(cursor string, err error) {
		switch {
		case err != nil:
			c.fail(err)
		case c.id == noID:
			c.finish(nil)
		default:
			c.finish(c.ok().text("cursor", cursor))
		}
	})
}
