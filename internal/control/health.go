package control

import (
	"context"
	"errors"

	"github.com/roomcast/roomcast/internal/embedded"
	"github.com/roomcast/roomcast/internal/store"
)

// The statuses of a node.
const (
	Starting = "starting"
	Ready    = "ready"
	Draining = "draining"
	// In these two the node still serves its clients, and any that arrive.
	Unwritable = "unwritable"
	CatchingUp = "catching_up"
)

// Status is this node's. It never waits.
func (c *Control) Status() string {
	own := embedded.Health{Writable: true, CaughtUp: true}
	if server := embedded.Of(c.opts.Bus); server != nil {
		own = server.Health()
	}
	switch {
	case c.hub.Draining():
		return Draining
	case !own.Writable:
		return Unwritable
	case c.hub.CheckReady() != nil:
		return Starting
	case !own.CaughtUp:
		return CatchingUp
	}
	return Ready
}

var errUnwritable = errors.New("this node cannot write to its data directory; the disk may be full")

// StoreHealth also knows of a standalone node's full disk, with which streams still answer.
func (c *Control) StoreHealth(ctx context.Context) store.Health {
	s := store.Of(c.opts.Bus)
	health := s.Health(ctx)
	if s.Alone() && !embedded.Of(c.opts.Bus).Health().Writable {
		health.Down, health.Cause = health.Streams, errUnwritable
	}
	return health
}
