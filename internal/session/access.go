package session

import (
	"cmp"

	"github.com/roomcast/roomcast/internal/access"
)

// accessSettings is what a reload replaces, in one step.
type accessSettings struct {
	rules   access.Rules
	origins access.Origins
}

// SetAccess replaces the rules and the origins for all later requests. Any goroutine may call it.
func (sv *Server) SetAccess(rules access.Rules, origins access.Origins) {
	sv.access.Store(&accessSettings{rules, origins})
}

// Rules returns the rules in force.
func (sv *Server) Rules() access.Rules { return sv.access.Load().rules }

// Origins returns the origins in force.
func (sv *Server) Origins() access.Origins { return sv.access.Load().origins }

// askBackend calls done on the loop, with the auth hook's verdict.
func (s *Session) askBackend(action access.Action, room string, done func(error)) {
	s.server.AskBackend(action, s.client.User(), room, s.onLoop(func(err error) {
		done(cmp.Or(s.recheck(action, room), err))
	}))
}

// recheck refuses a request whose right a reload has taken away while it waited.
func (s *Session) recheck(action access.Action, room string) error {
	if !s.signed && s.server.Rules().Decide(s.client.User(), s.grants, action, room) == access.Deny {
		return access.Denial(action, room)
	}
	return nil
}
