package hub

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/presence"
)

// room is this node's share of a room, from its first membership to its last.
type room struct {
	members      fanout.Room
	presence     *presence.Room
	history      *history.Room     // nil if it stores nothing
	subscription *bus.Subscription // nil with history, or if this node is alone
	policy       event.Policy
	memberships  int32 // guarded by its part of the roomTable

	mu      sync.Mutex
	ready   bool          // all that is published from now on will reach it
	waiting []func(error) // for that; not empty while an attempt is under way
}

func (r *room) name() string { return r.members.Name }

// roomTable finds rooms by name. It is in parts so that loops seldom meet at a lock.
type roomTable [64]roomTablePart

type roomTablePart struct {
	mu    sync.RWMutex
	rooms map[string]*room
}

var tableSeed = maphash.MakeSeed()

func (t *roomTable) part(name string) *roomTablePart {
	return &t[maphash.String(tableSeed, name)%uint64(len(t))]
}

// find returns nil for a room that has no member here.
func (t *roomTable) find(name string) *room {
	part := t.part(name)
	part.mu.RLock()
	defer part.mu.RUnlock()
	return part.rooms[name]
}

// each holds no lock during a visit.
func (t *roomTable) each(visit func(*room)) {
	for i := range t {
		t[i].mu.RLock()
		rooms := slices.Collect(maps.Values(t[i].rooms))
		t[i].mu.RUnlock()
		for _, r := range rooms {
			visit(r)
		}
	}
}

// openRoom returns the named room, which stays open until each call has had its closeRoom.
func (h *Hub) openRoom(name string) *room {
	part := h.rooms.part(name)
	part.mu.Lock()
	defer part.mu.Unlock()
	r := part.rooms[name]
	if r == nil {
		r = &room{members: fanout.Room{Name: name}, policy: h.Policy(name)}
		switch r.presence = h.Presence.Open(name); {
		case r.policy.History:
			r.history = h.history.Open(name, r.members.Emit)
			r.ready = r.history.Ready()
		case h.bus.Alone():
			r.ready = true
		default:
			r.subscription = h.bus.Subscribe(name, r.receive)
		}
		if part.rooms == nil {
			part.rooms = map[string]*room{}
		}
		part.rooms[name] = r
	}
	r.memberships++
	return r
}

func (h *Hub) closeRoom(r *room) {
	part := h.rooms.part(r.name())
	part.mu.Lock()
	defer part.mu.Unlock()
	if r.memberships--; r.memberships > 0 {
		return
	}
	delete(part.rooms, r.name())
	r.subscription.Cancel()
	if r.presence.Close(); r.history != nil {
		r.history.Close()
	}
}

// whenReady reports true if a room is ready. Otherwise it calls then later, from any goroutine.
func (h *Hub) whenReady(r *room, then func(error)) bool {
	r.mu.Lock()
	if r.ready {
		r.mu.Unlock()
		return true
	}
	r.waiting = append(r.waiting, then)
	first := len(r.waiting) == 1
	r.mu.Unlock()
	switch {
	case first && r.history != nil:
		r.history.WhenReady(r.finishAttempt)
	case first:
		bushooks.AwaitSubscriptions(h.bus, r.finishAttempt)
	}
	return false
}

func (r *room) finishAttempt(err error) {
	r.mu.Lock()
	waiting := r.waiting
	r.waiting, r.ready = nil, err == nil
	r.mu.Unlock()
	for _, then := range waiting {
		then(err)
	}
}

// receive and receiveUnstored take messages from the bus. They never wait, because
// acknowledgements, heartbeats and every other room's messages come in line with them.
func (r *room) receive(m bus.Message) {
	if !m.Purge {
		r.emitUnstored(m)
	}
}

func (h *Hub) receiveUnstored(name string, m bus.Message) {
	if r := h.rooms.find(name); r != nil && r.history != nil {
		r.emitUnstored(m)
	}
}

func (r *room) emitUnstored(m bus.Message) {
	u := event.Update{Route: event.ToAll, Event: &event.Event{Kind: event.Message, Room: r.name(), User: m.User, Data: m.Data, Binary: m.Binary, Time: m.Time}}
	if m.Volatile {
		u.Route = event.Volatile
	}
	r.members.Emit(u)
}
