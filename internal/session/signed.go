package session

import (
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/presence"
)

// This file is for a dialect whose clients have no token. The backend signs each of their
// requests instead, and the dialect checks that. So no rule is asked here, but bans and limits apply.

// Attach is [Session.Open] for a connection that its dialect refuses at once.
func (s *Session) Attach(sv *Server, conn Conn) { s.server, s.conn = sv, conn }

// Dialect makes a session a hub.Speaker.
func (s *Session) Dialect() string {
	if speaker, ok := s.conn.(hub.Speaker); ok {
		return speaker.Dialect()
	}
	return hub.Native
}

// ConnectAnonymously makes a session that has just been opened a client, or ends it and
// reports false. id must be unique.
func (s *Session) ConnectAnonymously(id string) bool {
	if s.closed {
		return false
	}
	s.signed = true
	s.conn.StopTimer()
	// What the backend signs is for this connection alone, and so no older than it.
	if err := s.connect(event.Identity{User: names.AnonymousPrefix + id, IssuedAt: time.Now().Unix()}); err != nil {
		s.end(NoID, err)
	}
	return !s.closed
}

// Identity returns the client's, and whether it is other than anonymous.
func (s *Session) Identity() (who event.Identity, named bool) {
	who = s.client.Identity()
	return who, !names.IsAnonymous(who.User)
}

// UserIn returns who the client is in a room.
func (s *Session) UserIn(room string) string { return s.client.UserIn(room) }

// Unauthorize returns an error with which [Call.Fail] ends the connection for good.
func Unauthorize(cause string) error { return unauthorized(Unauthorized, cause) }

// SignInAs gives an anonymous client its user.
func (c *Call) SignInAs(who event.Identity, encode Encode[struct{}]) {
	s, sv := c.session, c.session.server
	var err error
	switch former, named := s.Identity(); {
	case former.User == who.User:
	case named:
		err = errUserChanged
	case !sv.users.Take(who.User):
		err = sv.tooManyOfUser()
	default:
		sv.users.Release(former.User)
		err = s.client.Rename(who.User, who.Info)
	}
	answer(c, encode, struct{}{}, err)
}

// JoinSigned is [hub.Client.JoinSigned].
func (c *Call) JoinSigned(room string, encode Encode[hub.Joined]) {
	c.session.client.JoinSigned(room, func(joined hub.Joined, err error) { answer(c, encode, joined, endIfPassing(err)) })
	c.pause()
}

// JoinAs is [hub.Client.JoinAs].
func (c *Call) JoinAs(join hub.JoinAs, encode Encode[[]presence.Present]) {
	c.session.client.JoinAs(join, func(users []presence.Present, err error) { answer(c, encode, users, endIfPassing(err)) })
	c.pause()
}

// endIfPassing ends the connection for a failure that a later attempt may not meet, since
// these clients ask again only after a reconnect.
func endIfPassing(err error) error {
	if err != nil && event.AsError(err).Code == event.Unavailable {
		return ending{Overloaded, err}
	}
	return err
}

// PublishAsMember is [Call.Publish] by the right of being in the room. It retains p.Data, and is
// answered with the message as members got it, which the publish hook may have changed.
func (c *Call) PublishAsMember(p hub.Publication, encode Encode[*event.Event]) {
	s := c.session
	switch err := s.server.Hub.Check(p); {
	case err != nil:
		c.Fail(err)
	case !s.client.IsIn(p.Room):
		c.Fail(event.Forbidden.Errorf("the connection has not subscribed to %q", p.Room))
	default:
		c.proposePublish(&p, false, func(id RequestID, cursor string) []byte {
			return encode(id, &event.Event{Kind: event.Message, Room: p.Room, User: p.User, Cursor: cursor, Data: p.Data, Binary: p.Binary})
		})
	}
}

// maxSlotWait is how long [Session.ReadSlot] waits for the store.
const maxSlotWait = 5 * time.Second

// ReadSlot calls done on the loop with a slot's value, or with nil if there is none or the store
// cannot tell. No request is read meanwhile, so a connection has at most one such goroutine.
func (s *Session) ReadSlot(room, slot string, done func(*event.Event)) {
	transport := s.conn.Transport()
	transport.Pause()
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), maxSlotWait)
		defer cancel()
		value, _ := s.server.Hub.Slot(ctx, room, slot)
		transport.Post(func() {
			transport.Resume()
			done(value)
		})
	}()
}
