package rooms

import (
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/bus"
)

// When a room with history is checked against the store. The store is the
// truth, and its live copies are a fast path that may lose some.
const (
	// surveyQuiet is after a room was opened or had a message.
	surveyQuiet = 2 * time.Second
	// surveyIdle is from then on, and surveyBusy however many messages it has.
	surveyIdle = 5 * time.Second
	surveyBusy = 15 * time.Second
	// markInterval is the least time between a room's marks.
	markInterval = 15 * time.Second
)

// feed is a room's subscription to the bus, from its first seat to its last. The
// room's lock guards it.
type feed struct {
	room         *room
	subscription *bus.Subscription
	open         bool
	opening      []func(error) // not empty while an attempt is under way

	// The rest is for rooms with history.
	epoch    uint64
	place    place         // all up to here has gone to the lanes, or been skipped
	verified time.Duration // a time at which the shard had nothing past place
	told     uint64        // the last place that members were given
	toldAt   time.Duration
	due      atomic.Int64 // when to survey it; the surveyor reads it without the lock
	archive  *archive     // nil unless seats have been replaying
}

func openFeed(r *room) *feed {
	f, h := &feed{room: r}, r.hub
	if f.open = h.bus.Alone() && !r.policy.History; !f.open {
		f.subscription = h.bus.Subscribe(r.name, f.receive)
	}
	return f
}

func (f *feed) close() {
	f.subscription.Cancel()
	if f.open && f.room.policy.History {
		f.surveyor().remove(f)
	}
	f.open = false
	f.archive.drop()
}

func (f *feed) surveyor() *surveyor { return f.room.hub.surveyors[bus.Shard(f.room.name)] }

// whenOpen reports true if the feed is open. Otherwise it calls then later, from any goroutine.
func (f *feed) whenOpen(then func(error)) bool {
	r := f.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.open {
		return true
	}
	if f.opening = append(f.opening, then); len(f.opening) == 1 {
		r.hub.bus.Sync(func(_ []string, err error) {
			if err == nil && r.policy.History {
				f.surveyor().request(f, f.finishOpening)
			} else {
				f.finishOpening(err)
			}
		})
	}
	return false
}

func (f *feed) finishOpening(err error) {
	r := f.room
	r.mu.Lock()
	waiting := f.opening
	f.opening, f.open = nil, err == nil && r.feed == f
	r.mu.Unlock()
	for _, then := range waiting {
		then(err)
	}
}

// receive takes a message from the bus. While the loops are behind it waits,
// which leaves the backlog with NATS.
func (f *feed) receive(m bus.Message) {
	r := f.room
	if gate := r.hub.congestion(); gate != nil {
		_ = gate.Wait(r.hub.ctx)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !f.open:
	case m.Seq != 0 && r.policy.History:
		f.takeStored(m)
	case !m.Purge:
		r.emit(unstoredEvent(r.name, m))
	}
}

func unstoredEvent(room string, m bus.Message) *Event {
	e := &Event{Kind: Message, Room: room, User: m.User, Data: m.Data, Time: m.Time, route: toAll}
	if m.Volatile {
		e.route = toWilling
	}
	return e
}

// takeStored passes a message on only if nothing can lie between it and the last.
func (f *feed) takeStored(m bus.Message) {
	if m.Seq <= f.place.seq {
		return
	}
	h := f.room.hub
	now := h.clock()
	f.due.Store(int64(min(now+h.within(surveyQuiet), f.verified+h.within(surveyBusy))))
	had := bus.Position{Epoch: f.epoch, Seq: f.place.seq}
	switch {
	case m.Prev > f.place.seq, m.Prev == 0 && m.Seq > had.Seq+1 && h.bus.MayHaveDropped(f.room.name, now-f.verified, had, m.Seq):
		f.move(&Event{route: skip}, m.Seq)
	case m.Purge:
		f.move(&Event{route: advance}, m.Seq)
		f.archive.restart()
	default:
		f.told, f.toldAt = m.Seq, now
		f.move(storedEvent(f.room.name, f.place, m), m.Seq)
	}
}

// within shortens an interval so that it comes round several times before history expires.
func (h *Hub) within(interval time.Duration) time.Duration {
	return min(interval, h.bus.History().TTL/4)
}

func (f *feed) move(e *Event, seq uint64) {
	f.place.seq = seq
	e.place = f.place
	if e.route == skip {
		f.room.hub.counts.repairs.Add(1)
	}
	f.archive.follow(e)
	f.room.emit(e)
}

// settle applies a survey that began at started.
func (f *feed) settle(s bus.Survey, started time.Duration) {
	r, h := f.room, f.room.hub
	now, end := h.clock(), s.End.Seq
	head, unsettled := s.Unsettled[r.name]
	next := surveyIdle
	switch {
	case !f.open || f.epoch != s.End.Epoch:
		f.epoch, f.place, f.told, f.toldAt, next = s.End.Epoch, placeOf(r.name, s.End), end, now, surveyQuiet/2
		f.move(&Event{Kind: Gap, Room: r.name, Cursor: f.place.String(), route: restart}, end)
		if !f.open {
			f.open = true
			f.surveyor().add(f)
		}
	case unsettled && head > f.place.seq:
		if next = surveyQuiet / 2; end > f.place.seq {
			f.move(&Event{route: skip}, end)
		}
	case max(end, f.place.seq) > f.told && now-f.toldAt >= h.within(markInterval):
		f.told, f.toldAt = max(end, f.place.seq), now
		f.move(&Event{Kind: Mark, Room: r.name, Cursor: f.place.at(f.told).String(), route: toLive}, f.told)
	case end > f.place.seq:
		f.move(&Event{route: advance}, end)
	}
	f.verified = started
	f.due.Store(int64(now + h.within(next)))
}

// missed is called when the bus may have lost something.
func (f *feed) missed() {
	if r := f.room; r.policy.History {
		f.due.Store(0)
	} else if f.subscription != nil {
		r.emit(&Event{Kind: Gap, Room: r.name, route: toAll})
	}
}
