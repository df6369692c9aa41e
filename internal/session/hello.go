package session

import (
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/rooms"
)

// maxVerifyWait is about how long a token may wait for a worker.
const maxVerifyWait = 3 * time.Second

var errTooManyTokens = rooms.Unavailable.Errorf("this node has more tokens than it can verify just now")

func (s *session) hello(c *call, r *request) {
	token, user := r.text(fieldToken), r.text(fieldUser)
	switch sv := s.server; {
	case r.err != nil:
		c.fail(r.err)
	case token != "":
		c.pause()
		s.verify(c, token, true)
	case r.has(fieldUser) && !sv.Dev:
		c.fail(unauthorized(closeUnauthorized, `send a "token": only a gateway in --dev mode lets a client name its "user"`))
	case r.has(fieldUser):
		info, err := auth.CompactInfo(r.fields[fieldInfo])
		r.check(names.CheckNamedUser(user))
		if r.check(err); r.err != nil {
			c.fail(r.err)
			return
		}
		s.identify(c, auth.Token{User: user, Info: info, IssuedAt: time.Now()})
	case !sv.Rules.Open && !sv.Rules.Name(access.Anyone):
		c.fail(unauthorized(closeUnauthorized, `send a "token": no room here is open to anyone`))
	case s.client != nil && names.IsAnonymous(s.client.User()):
		s.identify(c, auth.Token{User: s.client.User()})
	default:
		s.identify(c, auth.Token{User: names.AnonymousPrefix + strings.ToLower(rand.Text()[:16])})
	}
}

func (s *session) verify(c *call, text string, mayRefresh bool) {
	// A renewal is never refused, or newcomers could push out those who are connected.
	ticket, admitted := s.server.verifying.Enter()
	if !admitted && s.client == nil {
		c.fail(ending{closeOverloaded, errTooManyTokens})
		return
	}
	var token auth.Token
	var err error
	s.conn.Transport().Offload(func() {
		if admitted {
			s.server.verifying.Serve(ticket)
		}
		token, err = s.server.Tokens.Verify(text)
	}, func() {
		switch {
		case err == nil:
			s.identify(c, token)
		case errors.Is(err, auth.ErrExpired):
			c.fail(unauthorized(closeExpired, err))
		case errors.Is(err, auth.ErrUnknownKey) && mayRefresh:
			s.server.Tokens.Refresh(s.onLoop(func(err error) {
				switch {
				case err == nil:
					s.verify(c, text, false)
				case s.client != nil:
					c.fail(rooms.Unavailable.Errorf("%s", err)) // its present token holds
				default:
					c.fail(ending{closeOverloaded, rooms.Unavailable.Errorf("%s", err)})
				}
			}))
		default:
			c.fail(unauthorized(closeUnauthorized, err))
		}
	})
}

// onLoop adapts a callback so that any goroutine may call it.
func (s *session) onLoop(done func(error)) func(error) {
	return func(err error) { s.conn.Transport().Post(func() { done(err) }) }
}

func (s *session) identify(c *call, t auth.Token) {
	who := rooms.Identity{User: t.User, Info: t.Info}
	if !t.IssuedAt.IsZero() {
		who.IssuedAt = t.IssuedAt.Unix()
	}
	renewing, former := s.client != nil, s.grants
	if err := s.connect(who); err != nil {
		c.fail(err)
		return
	}
	if s.grants = nil; len(t.Grants.Read)+len(t.Grants.Write) > 0 {
		s.grants = new(t.Grants)
	}
	now := time.Now()
	reply := append(newObject("ok", 192).id(c.id).text("conn", s.client.ID()).text("user", t.User), s.server.welcome...).number("time", now.UnixMilli())
	if t.Expires.IsZero() {
		s.conn.StopTimer()
	} else {
		s.conn.SetTimer(t.Expires.Sub(now))
		reply = reply.number("expires", t.Expires.UnixMilli())
	}
	if renewing {
		s.reviewRooms(former, func() { c.succeed(reply) })
		c.pause()
	} else {
		c.succeed(reply)
	}
}

func (s *session) connect(who rooms.Identity) (err error) {
	sv := s.server
	switch {
	case s.client != nil && who.User != s.client.User():
		return unauthorized(closeUnauthorized, "a connection cannot change its user")
	case s.client != nil:
		return s.client.Renew(who)
	case !sv.users.Take(who.User):
		return overloaded("one user may have %d connections to a node", sv.MaxPerUser)
	}
	arrival := rooms.Arrival{Who: who, Conn: s.conn.Transport(), Member: s, Encoder: plainFrames, Sink: socket{s.conn}}
	if s.conn.Compresses() {
		arrival.Encoder = compressedFrames
	}
	if s.client, err = sv.Hub.Connect(arrival); err != nil {
		sv.users.Release(who.User)
	}
	return err
}

// reviewRooms takes the client out of the rooms that it may no longer read. One
// that the backend had allowed is kept while the backend is down.
func (s *session) reviewRooms(former *auth.Grants, done func()) {
	rules, user, undecided := s.server.Rules, s.client.User(), 1
	decided := func() {
		if undecided--; undecided == 0 {
			done()
		}
	}
	for _, room := range s.client.Rooms() {
		undecided++
		s.authorize(access.Read, room, func(err error) {
			if err != nil && (rooms.AsError(err).Code == rooms.Forbidden || rules.Judge(user, former, access.Read, room) != access.AskBackend) {
				s.client.Remove(room, "forbidden")
			}
			decided()
		})
	}
	decided()
}
