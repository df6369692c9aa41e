package rooms

import "sync"

// room is this node's share of a room.
type room struct {
	hub        *Hub
	name       string
	policy     Policy
	references int // one for each lane and one for a roster; guarded by hub.mu

	mu       sync.Mutex
	lanes    []*lane // by loop; nil where it has no seat
	occupied int     // lanes that are not nil
	feed     *feed   // nil while no lane is occupied
	members  int     // seats that have been admitted
	users    map[string]tabs
	roster   *roster // nil unless somebody here wants to know who is in the room
}

// occupy returns the lane for a loop, on that loop. The room's first subscribes it.
func (h *Hub) occupy(name string, st *station) *lane {
	if r := h.find(name); r != nil {
		// Only this loop writes its own element.
		if l := r.lanes[st.loop.Index()]; l != nil {
			return l
		}
	}
	r := h.acquire(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.occupied++; r.occupied == 1 {
		r.feed = openFeed(r)
	}
	l := &lane{room: r, feed: r.feed, station: st, place: r.feed.place}
	r.lanes[st.loop.Index()] = l
	return l
}

// vacate is called on an empty lane's loop.
func (r *room) vacate(l *lane) {
	r.mu.Lock()
	r.lanes[l.station.loop.Index()] = nil
	if r.occupied--; r.occupied == 0 {
		r.feed.close()
		r.feed = nil
	}
	r.mu.Unlock()
	r.hub.release(r)
}

// emit must be called under the lock, which is what gives all loops one order.
func (r *room) emit(e *Event) {
	for _, l := range r.lanes {
		if l != nil {
			l.station.put(l, e)
		}
	}
}

// tend lets go of what has not been used for a while.
func (r *room) tend() {
	h := r.hub
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.roster != nil {
		r.roster.tend()
	}
	if r.feed != nil && r.feed.archive != nil {
		r.feed.archive.tend()
	}
	if r.roster == nil && (r.feed == nil || r.feed.archive == nil) {
		h.mu.Lock()
		delete(h.tended, r)
		h.mu.Unlock()
	}
}
