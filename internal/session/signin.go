package session

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/names"
)

// maxVerifyWait is about how long a token may wait for a worker.
const maxVerifyWait = 3 * time.Second

var errTooManyTokens = event.Unavailable.Errorf("this node has more tokens than it can verify just now")

// Credentials is how a client says who it is. With neither Token nor NamesUser, it is anonymous.
type Credentials struct {
	Token string
	// NamesUser says that the client gave User and Info, which only --dev allows.
	NamesUser bool
	User      string
	Info      []byte
}

// Welcome answers a sign-in.
type Welcome struct {
	Terms
	Rate               int
	ConnectionID, User string
	// Expires is zero for a session without an end.
	Now, Expires time.Time
	// Binary is [Session.Binary].
	Binary bool
}

// SignIn gives the connection its user, or renews that user's token.
func (c *Call) SignIn(given Credentials, encode Encode[Welcome]) {
	switch s, sv := c.session, c.session.server; {
	case given.Token != "":
		c.pause()
		c.verify(given.Token, true, encode)
	case given.NamesUser && !sv.Dev:
		c.Fail(unauthorized(Unauthorized, `send a "token": only a gateway in --dev mode lets a client name its "user"`))
	case given.NamesUser:
		info, err := auth.CompactInfo(given.Info)
		if err = cmp.Or(names.CheckNamedUser(given.User), err); err != nil {
			c.Fail(event.AsBadRequest(err))
			return
		}
		c.identify(auth.Token{User: given.User, Info: info, IssuedAt: time.Now()}, encode)
	case !sv.Rules().Open && !sv.Rules().UsesAudience(access.Anyone):
		c.Fail(unauthorized(Unauthorized, `send a "token": no room here is open to anyone`))
	case s.client != nil && names.IsAnonymous(s.client.User()):
		c.identify(auth.Token{User: s.client.User()}, encode)
	default:
		c.identify(auth.Token{User: names.AnonymousPrefix + strings.ToLower(rand.Text()[:16])}, encode)
	}
}

func (c *Call) verify(text string, mayRefresh bool, encode Encode[Welcome]) {
	s := c.session
	// A renewal is never refused, or newcomers could push out those who are connected.
	ticket, admitted := s.server.verifying.Enter()
	if !admitted && s.client == nil {
		c.Fail(ending{Overloaded, errTooManyTokens})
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
			c.identify(token, encode)
		case errors.Is(err, auth.ErrExpired):
			c.Fail(unauthorized(Expired, err))
		case errors.Is(err, auth.ErrUnknownKey) && mayRefresh:
			s.server.Tokens.Refresh(s.onLoop(func(err error) {
				switch {
				case err == nil:
					c.verify(text, false, encode)
				case s.client != nil:
					c.Fail(event.Unavailable.Errorf("%s", err)) // its present token holds
				default:
					c.Fail(ending{Overloaded, event.Unavailable.Errorf("%s", err)})
				}
			}))
		default:
			c.Fail(unauthorized(Unauthorized, err))
		}
	})
}

func (c *Call) identify(t auth.Token, encode Encode[Welcome]) {
	s := c.session
	who := event.Identity{User: t.User, Info: t.Info}
	if !t.IssuedAt.IsZero() {
		who.IssuedAt = t.IssuedAt.Unix()
	}
	renewing, former := s.client != nil, s.grants
	if err := s.connect(who); err != nil {
		c.Fail(err)
		return
	}
	if s.grants = nil; len(t.Grants.Read)+len(t.Grants.Write) > 0 {
		s.grants = new(t.Grants)
	}
	welcome := Welcome{Terms: s.server.Terms, Rate: s.server.Rate, ConnectionID: s.client.ID(), User: t.User, Now: time.Now(), Expires: t.Expires, Binary: s.binary}
	if t.Expires.IsZero() {
		s.conn.StopTimer()
	} else {
		s.conn.SetTimer(t.Expires.Sub(welcome.Now))
	}
	if renewing {
		s.reviewRooms(former, func() { answer(c, encode, welcome, nil) })
		c.pause()
	} else {
		answer(c, encode, welcome, nil)
	}
}

var errUserChanged = unauthorized(Unauthorized, "a connection cannot change its user")

func (sv *Server) tooManyOfUser() error {
	return overloaded("one user may have %d connections to a node", sv.MaxPerUser)
}

func (s *Session) connect(who event.Identity) (err error) {
	sv := s.server
	switch {
	case s.client != nil && who.User != s.client.User():
		return errUserChanged
	case s.client != nil:
		return s.renew(who)
	case !sv.users.Take(who.User):
		return sv.tooManyOfUser()
	}
	output := s.conn.Output()
	arrival := hub.Arrival{Who: who, Conn: s.conn.Transport(), Member: s, Encoder: output.Encoder, Sink: output.Sink}
	if s.client, err = sv.Hub.Connect(arrival); err != nil {
		sv.users.Release(who.User)
		return err
	}
	sv.dialects.WithLabelValues(s.Dialect()).Inc()
	return nil
}

// reviewRooms takes the client out of the rooms that it may no longer read. One
// that the backend had allowed is kept while the backend is down.
func (s *Session) reviewRooms(former *auth.Grants, done func()) {
	rules, user, undecided := s.server.Rules(), s.client.User(), 1
	decided := func() {
		if undecided--; undecided == 0 {
			done()
		}
	}
	for _, room := range s.client.Rooms() {
		undecided++
		s.authorize(access.Read, room, func(err error) {
			if err != nil && (event.AsError(err).Code == event.Forbidden || rules.Decide(user, former, access.Read, room) != access.AskBackend) {
				s.client.Remove(room, "forbidden")
			}
			decided()
		})
	}
	decided()
}
