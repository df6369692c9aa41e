package history

import (
	"context"

	"github.com/roomcast/roomcast/internal/store"
)

// Size is what a room's history holds now, and may hold.
type Size struct {
	Limits   store.Limits
	Messages int
	// Bytes is about what those messages take in one copy of the store.
	Bytes int64
	// Oldest is the first message's time in Unix milliseconds, or zero if there is none.
	Oldest int64
}

// Size counts all that was acknowledged before the call. It reads the room's index, and no message.
func (h *History) Size(ctx context.Context, room string) (Size, error) {
	s := h.shardOf(room)
	if err := s.seeAcknowledged(ctx); err != nil {
		return Size{}, err
	}
	view, err := s.retained(ctx, room)
	size := Size{Limits: s.limits(room), Messages: len(view.Entries)}
	for _, e := range view.Entries {
		size.Bytes += h.store.StoredSize(room, int(e.Bytes), e.Keyed)
	}
	if size.Messages > 0 {
		size.Oldest = view.Entries[0].Time
	}
	return size, err
}
