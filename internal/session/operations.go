package session

import (
	"bytes"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/presence"
)

var errUnsafeRetry = event.Unavailable.Errorf("this message would not be stored, so a retry could deliver it twice")

// authorize calls done on the loop, before it returns unless the backend has to be asked.
func (s *Session) authorize(action access.Action, room string, done func(error)) {
	switch s.server.Rules().Decide(s.client.User(), s.grants, action, room) {
	case access.Allow:
		done(nil)
	case access.AskBackend:
		s.askBackend(action, room, done)
	default:
		done(access.Denial(action, room))
	}
}

// signedIn refuses a request that comes before sign-in.
func (c *Call) signedIn() bool {
	if c.session.client == nil {
		c.Fail(event.Unauthorized.Errorf(`send "hello" first`))
	}
	return !c.done
}

// read runs a request that needs the right to read a room. No other overlaps with it.
func read[Q, A any](c *Call, room string, act func(*hub.Client, Q, func(A, error)), request Q, encode Encode[A]) {
	if !c.signedIn() {
		return
	}
	c.session.authorize(access.Read, room, func(err error) {
		if err != nil {
			c.Fail(err)
			return
		}
		act(c.session.client, request, func(result A, err error) { answer(c, encode, result, err) })
	})
	c.pause()
}

// Join takes a room whose name has been checked.
func (c *Call) Join(join hub.Join, encode Encode[hub.Joined]) {
	read(c, join.Room, (*hub.Client).Join, join, encode)
}

// History asks for a page of a room's messages.
func (c *Call) History(query history.Query, encode Encode[history.Page]) {
	if err := query.Check(); err != nil {
		c.Fail(err)
		return
	}
	read(c, query.Room, (*hub.Client).History, query, encode)
}

// Presence takes a room whose name has been checked.
func (c *Call) Presence(query presence.Query, encode Encode[presence.Page]) {
	read(c, query.Room, (*hub.Client).Present, query, encode)
}

// Leave succeeds also if the client is not in the room.
func (c *Call) Leave(room string, encode Encode[struct{}]) {
	if c.signedIn() {
		c.session.client.Leave(room)
		answer(c, encode, struct{}{}, nil)
	}
}

// Ping is answered after all messages that had reached this node.
func (c *Call) Ping(encode Encode[struct{}]) {
	if c.signedIn() {
		c.session.client.AfterDeliveries(func() { answer(c, encode, struct{}{}, nil) })
		c.pause()
	}
}

// Publish borrows p.Data, and is answered with the message's cursor. A retry is
// refused unless the message would be stored.
func (c *Call) Publish(p hub.Publication, retry bool, encode Encode[string]) {
	s, sv := c.session, c.session.server
	if err := sv.Hub.Check(p); err != nil {
		c.Fail(err)
		return
	}
	if !c.signedIn() {
		return
	}
	if p.Slot != "" {
		if err := sv.Rules().CheckSlot(s.client.User(), p.Room, p.Slot); err != nil {
			c.Fail(err)
			return
		}
	}
	switch sv.Rules().Decide(s.client.User(), s.grants, access.Write, p.Room) {
	case access.Allow:
		if s.mustPropose(p.Room) {
			c.proposePublish(new(p), retry, encode)
		} else {
			c.submit(p, retry, encode)
		}
	case access.AskBackend:
		kept := p
		kept.Data = bytes.Clone(p.Data)
		c.pause()
		s.askBackend(access.Write, p.Room, func(err error) {
			if c.resume(); err != nil {
				c.Fail(err)
			} else {
				c.proposePublish(&kept, retry, encode)
			}
		})
	default:
		c.Fail(access.Denial(access.Write, p.Room))
	}
}

// proposePublish makes p what is published, before it calls encode.
func (c *Call) proposePublish(p *hub.Publication, retry bool, encode Encode[string]) {
	request := access.Proposal{
		Action: access.Publish, Room: p.Room, Content: access.Content{Data: p.Data, Binary: p.Binary},
		Key: p.Key, Slot: p.Slot, Volatile: p.Volatile,
	}
	s := c.session
	p.User = s.client.UserIn(p.Room)
	c.propose(request, func(allowed access.Content) {
		if p.Data, p.Binary = allowed.Data, allowed.Binary; !s.closed {
			c.submit(*p, retry, encode)
		} else if !retry || s.server.Hub.Stores(*p) {
			s.client.PublishAfterClose(*p)
		}
	})
}

func (c *Call) submit(p hub.Publication, retry bool, encode Encode[string]) {
	s := c.session
	if retry && !s.server.Hub.Stores(p) {
		c.Fail(errUnsafeRetry)
		return
	}
	s.client.Publish(p, func(cursor string, err error) { answer(c, encode, cursor, err) })
}
