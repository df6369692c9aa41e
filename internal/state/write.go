package state

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// Publishers hold back while maxQueuedBytes of writes wait to be sent. At four times that, writes are refused.
	maxQueuedBytes = 4 << 20
	// startPatience is how long after its start a node has writes wait while it finds out whether all nodes know slots.
	startPatience = 10 * time.Second
)

var (
	errTooManyQueued = event.Unavailable.Errorf("the store has more slots to write than it can; this was not stored")
	errFull          = event.LimitReached.Errorf("the state of all rooms has reached --state-max-bytes; clear some slots, or raise it")
)

// Write is a change of one slot.
type Write struct {
	Room, Slot, User string
	// Data is borrowed until the call that takes it returns. JSON's null clears the slot.
	Data             []byte
	Binary, Volatile bool
	// Key makes a retry safe.
	Key string
	// TTL is zero for a value that lasts.
	TTL time.Duration
}

// write is a Write until it has been sent.
type write struct {
	record   store.SlotRecord
	volatile bool
	key      string
	since    time.Time
	done     func(error)
}

func (w *write) charge() int { return len(w.record.Data) + store.MessageCharge }

// writes are a room's that this node has not finished. A write waits until the room has been
// read, since only then is it known whether its slot is new.
type writes struct {
	queue   []*write
	pending map[string]*pendingSlot // sent, and not yet in the copy
	// adding and clearing count those that change the number of values.
	adding, clearing int
}

type pendingSlot struct {
	writes int
	size   int64 // after the last of them; zero if that clears it
}

// budget is what this node knows of the stream's bytes.
type budget struct {
	// known says that the stream has been asked for lately, and exists that it was there.
	known, exists bool
	// wanted says that a write waits for one of those.
	wanted bool
	stored int64
	// written sums up how this node's writes have changed the bytes, and counted is the part of that in stored.
	written, counted int64
	growing          int64 // by the writes under way
}

func (b *budget) used() int64 { return b.stored + b.written - b.counted + b.growing }

// Queued is full while publishers should hold back.
func (s *State) Queued() *flow.Gate { return &s.queued }

// Set calls done, perhaps before it returns, once the change is stored, or else once the bus
// has it. A room's changes take effect in the order of the calls.
func (s *State) Set(change Write, done func(error)) {
	now := time.Now()
	w := write{volatile: change.Volatile, key: change.Key, since: now, done: done, record: store.SlotRecord{
		Op: store.SetSlot, Room: change.Room, Slot: change.Slot, User: change.User, Data: change.Data, Binary: change.Binary, Time: now.UnixMilli(),
	}}
	if !change.Binary && bytes.Equal(change.Data, null) {
		w.record.Op, w.record.Data = store.ClearSlot, nil
	} else if change.TTL > 0 {
		w.record.Expires = now.Add(change.TTL).UnixMilli()
	}
	upgrade, nodes := s.store.CheckUpgraded("slots"), s.opts.Nodes()
	if upgrade != nil && now.Sub(s.started) > startPatience {
		done(upgrade)
		return
	}
	s.mu.Lock()
	defer s.unlock()
	s.nodes, s.upgrade = nodes, upgrade
	if s.rooms[change.Room] == nil && w.volatile && upgrade == nil {
		s.sendVolatile(&w)
		return
	}
	switch r := s.use(change.Room); {
	case len(r.queue) == 0 && r.send(&w):
	case s.queued.Used() > 4*maxQueuedBytes:
		s.finish(&w, errTooManyQueued)
	default:
		kept := w
		kept.record.Data = bytes.Clone(w.record.Data)
		r.queue = append(r.queue, &kept)
		s.queued.Add(kept.charge())
	}
}

func (s *State) finish(w *write, err error) {
	done := w.done
	s.later(func() { done(err) })
}

func (r *room) dequeue() *write {
	s, w := r.state, r.queue[0]
	r.queue[0], r.queue = nil, r.queue[1:]
	s.later(func() { s.queued.Done(w.charge()) })
	return w
}

// flush sends the writes that no longer have to wait.
func (r *room) flush() {
	for len(r.queue) > 0 && r.send(r.queue[0]) {
		r.dequeue()
	}
}

func (s *State) sendVolatile(w *write) {
	s.stats.Volatile++
	s.broadcast(w.record, w.done)
}

// send reports false if the write has to wait. Otherwise it has been sent or refused.
func (r *room) send(w *write) bool {
	s, slot := r.state, w.record.Slot
	if s.upgrade != nil || !w.volatile && (!s.budget.known || !s.budget.exists) {
		s.budget.wanted = true
		flow.Signal(s.pollNow)
		return false
	}
	if w.volatile {
		if r.pending[slot] == nil { // or it would overtake a stored value
			s.sendVolatile(w)
		}
		return r.pending[slot] == nil
	}
	if !r.loaded {
		return false
	}
	var before, after int64
	e, _ := r.slots.Get(slot)
	if p := r.pending[slot]; p != nil {
		before = p.size
	} else if e != nil {
		before = e.size
	}
	w.record.Shortens = e != nil && e.stored != nil && (e.expires == 0 || e.expires > w.record.Expires)
	if w.record.Op == store.SetSlot {
		after = s.store.SlotSize(w.record, false)
	}
	wait, err := r.admit(before, after)
	if err == nil && !wait {
		err = r.write(w, before, after)
	}
	if err != nil {
		s.finish(w, err)
	}
	return !wait
}

// admit decides on a write by the slot's size before and after it, which is zero for no value.
func (r *room) admit(before, after int64) (wait bool, err error) {
	s := r.state
	limit, forGrowth := s.store.SlotBudget()
	if before > 0 {
		limit = forGrowth
	}
	// The other nodes may be adding as many, so near the limit fewer are added at once.
	crowded := before == 0 && after > 0 && MaxSlots-r.stored <= r.adding*s.nodes
	full := after > before && s.budget.used()+after-before > limit
	switch {
	case crowded && r.adding > 0, (crowded || full) && r.clearing > 0:
		return true, nil
	case crowded:
		return false, event.LimitReached.Errorf("room %q has %d slots, which is the most; clear one first", r.name, MaxSlots)
	case full:
		return false, errFull
	}
	return false, nil
}

func (r *room) write(w *write, before, after int64) error {
	s, slot, done := r.state, w.record.Slot, w.done
	err := s.store.WriteSlot(w.record, w.key, func(seq uint64, err error) {
		s.mu.Lock()
		if s.budget.growing -= max(after-before, 0); err == nil {
			s.stats.Stored++
			s.budget.written += after - before
		} else {
			flow.Signal(s.pollNow) // the stream may be gone
		}
		s.whenFollowed(seq, func() {
			r.countPending(slot, before, after, -1)
			r.flush()
		})
		s.unlock()
		if errors.Is(err, store.ErrFull) {
			err = errFull
		}
		done(err)
	})
	if err == nil {
		s.budget.growing += max(after-before, 0)
		r.countPending(slot, before, after, 1)
	}
	return err
}

// countPending adds a write with 1, and takes it off with -1.
func (r *room) countPending(slot string, before, after int64, n int) {
	switch {
	case before == 0 && after > 0:
		r.adding += n
	case before > 0 && after == 0:
		r.clearing += n
	}
	p := r.pending[slot]
	if p == nil {
		if p = new(pendingSlot); r.pending == nil {
			r.pending = map[string]*pendingSlot{}
		}
		r.pending[slot] = p
	}
	if n > 0 {
		p.size = after
	}
	if p.writes += n; p.writes == 0 {
		delete(r.pending, slot)
	}
}

// claimStream makes the stream if a write waits for it. It runs before a poll, which then finds the stream.
func (s *State) claimStream(ctx context.Context) {
	s.mu.Lock()
	wanted := s.budget.wanted
	s.unlock()
	if !wanted {
		return
	}
	err := s.store.CheckUpgraded("slots")
	for patience := time.Now().Add(3 * time.Second); err != nil && time.Now().Before(patience) && flow.Sleep(ctx, 20*time.Millisecond); {
		err = s.store.CheckUpgraded("slots")
	}
	s.mu.Lock()
	if s.upgrade = err; err == nil {
		for _, r := range s.rooms {
			r.flush()
		}
	}
	missing := s.budget.known && !s.budget.exists && s.hasQueued()
	s.unlock()
	if err == nil && missing {
		if err = s.store.PrepareSlots(ctx, true); err != nil {
			s.complain.Do(func() { s.opts.Logger.Warn("cannot make the stream for room state", "cause", err) })
		}
		if errors.Is(err, store.ErrUnavailable) {
			flow.Sleep(ctx, retryWait)
			return
		}
	}
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.unlock()
	for _, r := range s.rooms {
		for len(r.queue) > 0 {
			s.finish(r.dequeue(), err)
		}
	}
}

func (s *State) hasQueued() bool {
	for _, r := range s.rooms {
		if len(r.queue) > 0 {
			return true
		}
	}
	return false
}

// noteUsage takes a poll's answer, and what this node had written before the poll.
func (s *State) noteUsage(stream store.SlotStream, written int64) {
	b := &s.budget
	wanted := b.wanted
	b.known, b.exists, b.wanted, b.counted = true, stream.End.Epoch != 0, false, written
	b.stored = stream.Bytes - s.uncountedBytes(stream)
	if !wanted {
		return
	}
	for _, r := range s.rooms {
		r.flush()
	}
}
