package history

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// When a room is checked against the store. The store is the truth, and its live
// copies are a fast path that may lose some.
const (
	// checkQuiet is after a room was opened or had a message.
	checkQuiet = 2 * time.Second
	// checkIdle is from then on, and checkBusy however many messages it has.
	checkIdle = 5 * time.Second
	checkBusy = 15 * time.Second
	// markInterval is the least time between a room's marks.
	markInterval = 15 * time.Second
)

// Room follows one room's stored messages, while it has members on this node.
type Room struct {
	history *History
	name    string
	emit    func(event.Update)
	due     atomic.Int64 // when to check it; the checker reads it without the lock

	mu            sync.Mutex
	ready, closed bool
	position      event.Position // all up to here has been emitted, or skipped
	verified      time.Duration  // a time at which the shard had nothing past position
	told          uint64         // the last position that members were given
	toldAt        time.Duration
	cache         *cache // nil unless members have been replaying
}

// Open returns a room that emits nothing before [Room.Prepare].
func (h *History) Open(name string, emit func(event.Update)) *Room {
	return &Room{history: h, name: name, emit: emit}
}

// Prepare finds where the room stands, and calls then. The room's subscription
// must hold by now. It may be called again if it fails.
func (r *Room) Prepare(then func(error)) { r.checker().request(r, then) }

// Close ends the room's updates.
func (r *Room) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ready, r.closed = false, true
	r.checker().remove(r)
	r.cache.drop()
}

func (r *Room) checker() *checker { return r.history.checkers[store.Shard(r.name)] }

func (r *Room) current() event.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position
}

// Receive takes a live copy from the bus. It passes it on only if nothing can lie
// between it and the last.
func (r *Room) Receive(m store.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h, had := r.history, r.position
	if !r.ready || m.Seq <= had.Seq {
		return
	}
	now := h.clock()
	r.due.Store(int64(min(now+h.within(checkQuiet), r.verified+h.within(checkBusy))))
	switch {
	case m.Prev > had.Seq, m.Prev == 0 && m.Seq > had.Seq+1 && h.store.MayHaveDropped(r.name, now-r.verified, had, m.Seq):
		r.move(event.Skip, nil, m.Seq)
	case m.Purge:
		r.move(event.Advance, nil, m.Seq)
		r.cache.restart()
	default:
		r.told, r.toldAt = m.Seq, now
		r.move(event.ToLive, messageEvent(r.name, had.Epoch, m), m.Seq)
	}
}

func (r *Room) move(route event.Route, e *event.Event, seq uint64) {
	r.position.Seq = seq
	if route == event.Skip {
		r.history.repairs.Add(1)
	}
	u := event.Update{Route: route, Event: e, Position: r.position}
	r.cache.follow(u)
	r.emit(u)
}

// applySurvey takes the result of a check that began at started.
func (r *Room) applySurvey(s store.Survey, started time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	now, end, had := h.clock(), s.End.Seq, r.position.Seq
	head, moved := s.Unsettled[r.name]
	next := checkIdle
	switch {
	case r.closed:
	case !r.ready || r.position.Epoch != s.End.Epoch:
		r.position, r.told, r.toldAt, next = s.End, end, now, checkQuiet/2
		r.move(event.Restart, &event.Event{Kind: event.Gap, Room: r.name, Cursor: r.Cursor(s.End)}, end)
		r.ready = true
		r.checker().add(r)
	case moved && head > had:
		if next = checkQuiet / 2; end > had {
			r.move(event.Skip, nil, end)
		}
	case max(end, had) > r.told && now-r.toldAt >= h.within(markInterval):
		r.told, r.toldAt = max(end, had), now
		mark := r.Cursor(event.Position{Epoch: s.End.Epoch, Seq: r.told})
		r.move(event.ToLive, &event.Event{Kind: event.Mark, Room: r.name, Cursor: mark}, r.told)
	case end > had:
		r.move(event.Advance, nil, end)
	}
	r.verified = started
	r.due.Store(int64(now + h.within(next)))
}
