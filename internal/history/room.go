package history

import (
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// markInterval is the least time between a room's marks.
const markInterval = 15 * time.Second

// Room is one room's stored messages, while it has members on this node. Its
// shard's lock guards it.
type Room struct {
	shard *shard
	name  string
	emit  func(event.Update)

	told   uint64 // the last position that members were given
	toldAt time.Duration
}

// Open returns a room, which at once emits where it stands. A name has one at a time.
func (h *History) Open(name string, emit func(event.Update)) *Room {
	s := h.shardOf(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Room{shard: s, name: name, emit: emit, told: s.position.Seq, toldAt: h.clock()}
	s.rooms[name] = r
	r.move(event.Advance, nil)
	return r
}

// Ready reports whether the node is following the room's stream just now.
func (r *Room) Ready() bool { return r.shard.verified() }

// WhenReady calls then, from any goroutine and perhaps before it returns, once it
// is. It fails at once while there is no link to NATS.
func (r *Room) WhenReady(then func(error)) {
	if r.shard.history.store.Connection() == 0 {
		then(store.ErrDisconnected)
	} else {
		r.shard.after(0, then)
	}
}

// Close ends the room's updates.
func (r *Room) Close() {
	s := r.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.rooms, r.name)
}

// Cursor returns the text that clients are given for a position.
func (r *Room) Cursor(p event.Position) string { return r.shard.names.Load().text(r.name, p) }

// move brings the members to the shard's position.
func (r *Room) move(route event.Route, e *event.Event) {
	if e != nil {
		r.told, r.toldAt = r.shard.position.Seq, r.shard.history.clock()
	}
	r.emit(event.Update{Route: route, Event: e, Position: r.shard.position})
}

// skip has the members replay up to the shard's position.
func (r *Room) skip() {
	r.shard.history.repairs.Add(1)
	r.move(event.Skip, nil)
}

// restart tells the members that they cannot get what lies before the shard's position.
func (r *Room) restart() {
	r.move(event.Restart, &event.Event{Kind: event.Gap, Room: r.name, Cursor: r.Cursor(r.shard.position)})
}

// maintain gives quiet rooms a newer cursor, so that theirs does not grow older
// than history, and lets go of what has expired.
func (s *shard) maintain() {
	h := s.history
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent.expire(time.Now().Add(-h.store.History().TTL).UnixMilli())
	now := h.clock()
	for _, r := range s.rooms {
		if r.told < s.position.Seq && now-r.toldAt >= h.within(markInterval) {
			r.move(event.ToLive, &event.Event{Kind: event.Mark, Room: r.name, Cursor: r.Cursor(s.position)})
		}
	}
}
