package history

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// Append stores a message under a key, which may be empty. It delivers nothing
// itself: the message comes back from the bus, in the store's order. If it
// returns no error, it calls done, with an event that shares m.Data.
func (h *History) Append(room string, m store.Message, key string, done func(*event.Event, error)) error {
	s := h.shardOf(room)
	switch {
	case s.verified() && !s.held.any.Load():
		return s.write(room, m, key, done)
	case h.store.Connection() == 0:
		return store.ErrDisconnected
	case h.store.Writes().Used() > 2*store.MaxInFlight:
		return errBehind
	}
	charge := len(m.Data) + store.MessageCharge
	h.store.Writes().Add(charge)
	m.Data = bytes.Clone(m.Data)
	s.hold(func(err error) {
		if h.store.Writes().Done(charge); err == nil && !s.verified() {
			err = errBehind
		}
		if err == nil {
			err = s.write(room, m, key, done)
		}
		if err != nil {
			done(nil, err)
		}
	})
	return nil
}

func (s *shard) write(room string, m store.Message, key string, done func(*event.Event, error)) error {
	epoch := s.names.Load().epoch
	return s.history.store.Append(room, m, key, func(position event.Position, err error) {
		if m.Seq = position.Seq; err != nil {
			done(nil, err)
			return
		}
		// Only then is the message's timeline known. Its live copy is normally ahead of its acknowledgement.
		s.after(m.Seq, func(err error) {
			if names := s.names.Load(); err == nil && names.epoch == epoch {
				done(names.message(room, m), nil)
			} else {
				done(nil, errBehind)
			}
		})
	})
}

// Purge deletes a room's history. Cursors from before it no longer resume.
func (h *History) Purge(ctx context.Context, room string) error {
	_, err := flow.Result(ctx, func(done func(*event.Event, error)) {
		if err := h.Append(room, store.Message{Purge: true}, "", done); err != nil {
			done(nil, err)
		}
	})
	return err
}

// heldWrites wait, in order, for the few milliseconds after a reconnect in which
// their shard has no timeline yet. They count as writes in flight.
type heldWrites struct {
	any    atomic.Bool
	mu     sync.Mutex
	writes []func(error)
}

func (s *shard) hold(write func(error)) {
	s.held.mu.Lock()
	s.held.writes = append(s.held.writes, write)
	first := !s.held.any.Swap(true)
	s.held.mu.Unlock()
	if first {
		s.after(0, s.held.release)
	}
}

func (held *heldWrites) release(err error) {
	for more := true; more; {
		held.mu.Lock()
		writes := held.writes
		held.writes, more = nil, len(writes) > 0
		held.any.Store(more)
		held.mu.Unlock()
		for _, write := range writes {
			write(err)
		}
	}
}
