package hub

import (
	"context"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/state"
	"github.com/roomcast/roomcast/internal/store"
)

func (h *Hub) newState() *state.State {
	opts := state.Options{Store: store.Of(h.bus), MaxBytes: h.opts.StateMaxBytes, Nodes: func() int { return 1 }, Logger: h.opts.Logger}
	if !h.bus.Alone() {
		opts.Nodes = func() int { return h.bus.Status().Peers + 1 }
		opts.Broadcast = func(subject string, payload []byte, done func(error)) error {
			return bushooks.Broadcast(h.bus, subject, payload, done)
		}
	}
	return state.New(opts)
}

// setSlot calls done from any goroutine, perhaps before it returns.
func (h *Hub) setSlot(p Publication, scope string, done func(string, error)) {
	w := state.Write{Room: p.Room, Slot: p.Slot, User: p.User, Data: p.Data, Binary: p.Binary, Volatile: p.Volatile}
	if p.Key != "" {
		w.Key = scope + "\x00" + p.Key
	}
	if h.opts.StateTTL != nil {
		w.TTL = h.opts.StateTTL(p.Room)
	}
	size := len(p.Data)
	h.state.Set(w, func(err error) {
		if err == nil {
			h.counts.countPublish(size, !w.Volatile)
		}
		done("", err)
	})
}

// Slots returns a page of a room's stored values, in the order of their slots. It has all that
// was acknowledged before the call.
func (h *Hub) Slots(ctx context.Context, room, after string, limit int) (page event.Page[*event.Event], err error) {
	if err := names.CheckRoom(room); err != nil {
		return page, event.AsBadRequest(err)
	}
	if err := h.CheckReady(); err != nil {
		return page, err
	}
	return h.state.List(ctx, room, after, limit, h.opts.MaxQueue/2)
}

// PurgeSlots clears all of a room's slots.
func (h *Hub) PurgeSlots(ctx context.Context, room string) error {
	if err := h.CheckReady(); err != nil {
		return err
	}
	return h.state.Purge(ctx, room)
}

// EraseSlots clears every value that a user has set, in all rooms. A node that does not answer
// keeps the volatile ones, as it may miss any other change to those.
func (h *Hub) EraseSlots(ctx context.Context, user string) error {
	if err := h.CheckReady(); err != nil {
		return err
	}
	h.eraseVolatile.Ask(ctx, user)
	return h.state.Erase(ctx, user)
}

func (h *Hub) eraseVolatileHere(_ context.Context, user string) (bool, error) {
	h.state.EraseVolatile(user)
	return true, nil
}

// StateStats has the figures of the rooms' slots.
func (h *Hub) StateStats() state.Stats { return h.state.Stats() }
