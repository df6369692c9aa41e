package rooms

import (
	"sync"
	"sync/atomic"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/poller"
)

// maxStationBytes is what may wait for one loop before publishers are held back.
const maxStationBytes = 512 << 10

// station is where events wait for a loop. It posts one task for all that
// gather during a turn.
type station struct {
	hub     *Hub
	loop    *poller.Loop
	gate    flow.Gate
	runTask func()

	mu      sync.Mutex
	waiting []*lane // may have pending events
	posted  bool

	// Owned by the loop, and kept for their capacity.
	spentLanes []*lane
	events     []*Event

	// Only the loop writes these, so counting contends with nothing.
	deliveries, deliveredBytes, dropped, gaps atomic.Uint64
}

func newStation(h *Hub, loop *poller.Loop) *station {
	st := &station{hub: h, loop: loop}
	// One turn's output must not by itself fill the queue of a client that is reading.
	st.gate.Limit = int64(min(maxStationBytes, h.opts.MaxQueue/2))
	st.runTask = func() { st.deliverAll(true) }
	return st
}

// congestion returns the gate of a loop that is behind, or nil.
func (h *Hub) congestion() *flow.Gate {
	for _, st := range h.stations {
		if st.gate.Full() {
			return &st.gate
		}
	}
	return nil
}

// put is for any goroutine.
func (st *station) put(l *lane, e *Event) {
	st.gate.Add(e.size())
	st.mu.Lock()
	if len(l.pending) == 0 {
		st.waiting = append(st.waiting, l)
	}
	l.pending = append(l.pending, e)
	l.urgent = l.urgent || e.route != toWatchers
	post := !st.posted
	st.posted = true
	st.mu.Unlock()
	if post {
		st.loop.Post(st.runTask)
	}
}

func (st *station) deliverAll(posted bool) {
	st.mu.Lock()
	lanes := st.waiting
	st.waiting, st.posted = st.spentLanes[:0], st.posted && !posted
	st.mu.Unlock()
	for _, l := range lanes {
		st.deliver(l, true)
	}
	clear(lanes)
	st.spentLanes = lanes
}

// deliver hands a lane its pending events. Unless it is told to take all, it
// leaves them be if they only concern presence, so that a crowd that joins or
// leaves in one turn is announced in one batch.
func (st *station) deliver(l *lane, all bool) {
	const keptCapacity = 4
	events := st.events[:0]
	st.mu.Lock()
	if all || l.urgent {
		events = append(events, l.pending...)
		clear(l.pending)
		if l.pending, l.urgent = l.pending[:0], false; cap(l.pending) > keptCapacity {
			l.pending = nil
		}
	}
	st.mu.Unlock()
	size := 0
	for _, e := range events {
		size += e.size()
	}
	defer st.gate.Done(size)
	l.take(events)
	clear(events)
	st.events = events
}
