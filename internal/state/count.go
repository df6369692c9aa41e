package state

import (
	"context"

	"github.com/roomcast/roomcast/internal/flow"
)

// Count returns how many of a room's slots have a stored value.
func (s *State) Count(ctx context.Context, name string) (int, error) {
	return flow.Result(ctx, func(done func(int, error)) {
		s.mu.Lock()
		defer s.unlock()
		s.awaitCurrent(name, func(r *room, err error) {
			if err != nil {
				done(0, err)
				return
			}
			done(r.stored, nil)
		})
	})
}
