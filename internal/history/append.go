package history

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// Append stores a message under a key, which may be empty. It delivers nothing
// itself: the message comes back from the bus, in the store's order. If it
// returns no error, it calls done, perhaps before it returns, with an event that shares
// m.Data. For the key of a message that has been erased, the event has no data.
func (h *History) Append(room string, m store.Message, key string, done func(*event.Event, error)) error {
	s := h.shardOf(room)
	switch {
	case s.writable() && !s.held.any.Load():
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
		if h.store.Writes().Done(charge); err == nil {
			err = s.write(room, m, key, done)
		}
		if err != nil {
			done(nil, err)
		}
	})
	return nil
}

func (s *shard) write(room string, m store.Message, key string, done func(*event.Event, error)) error {
	if seq := s.erasedUnder(room, key); seq != 0 {
		done(s.names.Load().message(room, store.Message{User: m.User, Time: m.Time, Seq: seq}), nil)
		return nil
	}
	epoch := s.names.Load().epoch
	size := s.history.store.StoredSize(room, len(m.Data)+len(m.User), key != "")
	s.usage.inFlight.Add(size)
	err := s.history.store.Append(room, m, key, func(position event.Position, err error) {
		s.usage.inFlight.Add(-size)
		defer s.releaseHeld()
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
	if err != nil {
		s.usage.inFlight.Add(-size)
	}
	return err
}

// heldWrites wait, in order, while their shard has no timeline yet after a
// reconnect, or no space until an eviction. They count as writes in flight.
type heldWrites struct {
	any    atomic.Bool
	mu     sync.Mutex
	writes []heldWrite
}

type heldWrite struct {
	due   time.Time
	write func(error)
}

func (s *shard) writable() bool { return s.verified() && s.hasSpace() }

func (s *shard) hold(write func(error)) {
	s.held.mu.Lock()
	s.held.writes = append(s.held.writes, heldWrite{time.Now().Add(maxWait), write})
	s.held.any.Store(true)
	s.held.mu.Unlock()
	flow.Signal(s.wake)
	s.releaseHeld()
}

// releaseHeld makes the writes that can be made now, and fails those that have
// waited too long. It is called after whatever may have made a shard writable.
func (s *shard) releaseHeld() {
	held := &s.held
	if !held.any.Load() {
		return
	}
	held.mu.Lock()
	defer held.mu.Unlock()
	for len(held.writes) > 0 {
		var err error
		next := held.writes[0]
		if !s.writable() {
			if err = errBehind; time.Now().Before(next.due) {
				return
			}
		}
		held.writes[0], held.writes = heldWrite{}, held.writes[1:]
		next.write(err)
	}
	held.any.Store(false)
}
