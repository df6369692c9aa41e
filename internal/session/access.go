package session

import "github.com/roomcast/roomcast/internal/access"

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
