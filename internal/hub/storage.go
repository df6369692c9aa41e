package hub

import (
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/history"
)

// Storage is what the store holds of one room, and for how long.
type Storage struct {
	// History is nil if the room keeps none.
	History *history.Size
	Slots   int
	// SlotTTL is zero if values last until they are replaced.
	SlotTTL time.Duration
}

// Storage takes a room whose name has been checked.
func (h *Hub) Storage(ctx context.Context, room string) (s Storage, err error) {
	if err = h.CheckReady(); err != nil {
		return s, err
	}
	if h.Policy(room).History {
		size, err := h.history.Size(ctx, room)
		if err != nil {
			return s, err
		}
		s.History = &size
	}
	if h.opts.StateTTL != nil {
		s.SlotTTL = h.opts.StateTTL(room)
	}
	s.Slots, err = h.state.Count(ctx, room)
	return s, err
}
