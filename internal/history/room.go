package history

import (
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// Room is one room's stored messages, while it has members on this node. Its
// shard's lock guards it.
type Room struct {
	shard *shard
	name  string
	emit  func(event.Update)

	cursor givenCursor // the last that members were given
}

// Open returns a room, which at once emits where it stands. A name has one at a time.
func (h *History) Open(name string, emit func(event.Update)) *Room {
	s := h.shardOf(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Room{shard: s, name: name, emit: emit, cursor: givenCursor{s.position.Seq, h.clock()}}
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
		r.cursor = givenCursor{r.shard.position.Seq, r.shard.history.clock()}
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
