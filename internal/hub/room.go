package hub

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/presence"
)

// room is this node's share of a room, from its first membership to its last.
type room struct {
	members  fanout.Room
	presence *presence.Room
	stored   atomic.Pointer[history.Room]
	// Guarded by its part of the roomTable.
	subscription *bus.Subscription // nil if it has always had history, or if this node is alone
	memberships  int32
	// subscribed says that the subscription is in use. Once the room is open, it belongs to the bus's receiver.
	subscribed bool

	mu      sync.Mutex
	ready   bool          // all that is published from now on will reach it
	waiting []func(error) // for that; not empty while an attempt is under way
}

func (r *room) name() string { return r.members.Name }

// history returns nil unless the room stores messages, or has done so since it was opened.
func (r *room) history() *history.Room { return r.stored.Load() }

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
		r = &room{members: fanout.Room{Name: name}, presence: h.Presence.Open(name)}
		stores, subscribes := h.sourcesFor(name)
		if stores {
			r.stored.Store(h.history.Open(name, r.members.Emit))
		}
		if r.subscribed = subscribes; subscribes {
			r.subscription = h.bus.Subscribe(name, r.receive)
		}
		r.ready = !subscribes && (!stores || r.history().Ready())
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
	if r.presence.Close(); r.history() != nil {
		r.history().Close()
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
	if first {
		h.awaitSources(r)
	}
	return false
}

func (h *Hub) awaitSources(r *room) {
	awaitHistory := func(err error) {
		if err == nil && r.history() != nil {
			r.history().WhenReady(r.finishAttempt)
		} else {
			r.finishAttempt(err)
		}
	}
	subscribes := false
	if h.rooms.whileOpen(r, func() { subscribes = r.subscription != nil }); subscribes {
		bushooks.AwaitSubscriptions(h.bus, awaitHistory)
	} else {
		awaitHistory(nil)
	}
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
	if r.subscribed && !m.Purge && (m.Seq == 0 || r.history() == nil) {
		r.emitUnstored(m)
	}
}

func (h *Hub) receiveUnstored(name string, m bus.Message) {
	if r := h.rooms.find(name); r != nil && !r.subscribed {
		r.emitUnstored(m)
	}
}

func (r *room) emitUnstored(m bus.Message) {
	u := event.Update{Route: event.ToAll, Event: &event.Event{Kind: event.Message, Room: r.name(), User: m.User, Data: m.Data, Binary: m.Binary, Except: m.Except, Time: m.Time}}
	if m.Volatile {
		u.Route = event.Volatile
	}
	r.members.Emit(u)
}
