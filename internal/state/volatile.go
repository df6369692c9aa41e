package state

import (
	"bytes"
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// A volatile value goes straight to the other nodes, and lies over the stored one for the members
// that are there. A room keeps it while one of them is, for those that are behind, and so that
// a purge or its expiry can clear it.

// maxVolatileBytes bounds the volatile values that a node keeps. Past it, or past [MaxSlots] in
// their room, they reach only the members that are keeping up.
const maxVolatileBytes = 64 << 20

func (r *room) setVolatile(e *entry, record store.SlotRecord) {
	if len(r.cursors) == 0 || e != nil && e.stored != nil && e.stored.Time > record.Time {
		return // nobody is there, or a stored value has overtaken it
	}
	value := r.eventOf(record)
	r.announce(value)
	if e == nil && isNull(value) {
		return
	}
	size, held := memoryOf(value), r.volatile[e]
	if held == 0 && len(r.volatile) >= MaxSlots || size > held && r.state.volatileBytes+size-held > maxVolatileBytes {
		return
	}
	if e = r.setLatest(e, value); e.stored == nil {
		r.expireAt(e, record.Expires)
	}
	if r.volatile == nil {
		r.volatile = map[*entry]int64{}
	}
	r.volatile[e] = size
	r.volatileBytes, r.state.volatileBytes = r.volatileBytes+size, r.state.volatileBytes+size
}

// releaseVolatile is called before an entry's latest value is replaced.
func (r *room) releaseVolatile(e *entry) {
	if size, held := r.volatile[e]; held {
		delete(r.volatile, e)
		r.volatileBytes, r.state.volatileBytes = r.volatileBytes-size, r.state.volatileBytes-size
	}
}

// EraseVolatile takes back the volatile values that this node keeps of a user. Members get
// the stored value that one lay over, unless that is the user's too, and otherwise null.
func (s *State) EraseVolatile(user string) {
	s.mu.Lock()
	defer s.unlock()
	now := time.Now().UnixMilli()
	for _, r := range s.rooms {
		for e := range r.volatile {
			switch {
			case e.latest.User != user || isNull(e.latest):
			case e.stored == nil:
				r.remove(e, r.eventOf(store.SlotRecord{Op: store.ClearSlot, Slot: e.slot(), Time: now}))
			case e.stored.User != user: // or else [State.Erase] clears the slot
				r.announce(e.stored)
				r.setLatest(e, e.stored)
			}
		}
	}
}

// broadcast sends a volatile record to every node, this one included, and copies its data.
func (s *State) broadcast(record store.SlotRecord, done func(error)) {
	if s.opts.Broadcast == nil {
		s.later(func() { done(nil) })
	} else {
		subject, payload := s.store.EncodeVolatileSlot(record)
		if err := s.opts.Broadcast(subject, payload, done); err != nil {
			s.later(func() { done(err) })
			return
		}
	}
	if r := s.rooms[record.Room]; r != nil {
		record.Data = bytes.Clone(record.Data)
		r.apply(record)
	}
}

func (s *State) purgeVolatile(ctx context.Context, name string) error {
	_, err := flow.Result(ctx, func(done func(struct{}, error)) {
		s.mu.Lock()
		defer s.unlock()
		s.broadcast(store.SlotRecord{Op: store.PurgeSlots, Room: name, Time: time.Now().UnixMilli()}, func(err error) { done(struct{}{}, err) })
	})
	return err
}
