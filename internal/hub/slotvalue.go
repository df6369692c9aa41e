package hub

import (
	"context"

	"github.com/roomcast/roomcast/internal/event"
)

// Slot returns one stored value, or nil if there is none. slot must be a valid name.
func (h *Hub) Slot(ctx context.Context, room, slot string) (*event.Event, error) {
	// No valid name lies between this and slot, since none has the byte 0xff.
	before := slot[:len(slot)-1] + string([]byte{slot[len(slot)-1] - 1, 0xff})
	page, err := h.Slots(ctx, room, before, 1)
	if len(page.Items) == 0 || page.Items[0].Slot != slot {
		return nil, err
	}
	return page.Items[0], nil
}
