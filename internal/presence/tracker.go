// Package presence knows who is in which room.
//
// Each node owns the truth about its own users. It counts their connections in
// a room, and announces only the first and the last. A node on which somebody
// wants to know who is in a room merges all nodes' announcements into a roster.
// Nothing is stored, so a dead node leaves no users behind.
//
// All methods are for any goroutine. A room's lock is taken before the tracker's,
// and none is held across I/O. Other nodes' changes arrive on the bus's receiver.
package presence

import (
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/cluster"
)

// Bus is what the tracker needs of a [bus.Bus].
type Bus interface {
	ID() bus.NodeID
	Alone() bool
	Announce(room string, change []byte)
	SubscribePresence(room string, receive func(from bus.NodeID, change []byte)) *bus.Subscription
	Ask(bus.Question)
	Sync(done func(missing []string, err error))
}

// Tracker is one node's view of presence.
type Tracker struct {
	bus  Bus
	sets [setCount]*Room // nil unless they are kept

	occupied      atomic.Int64 // rooms that have members here
	unusedRosters atomic.Int64
	clock         atomic.Int64 // see Now

	mu          sync.RWMutex
	rooms       btree.Map[string, *Room]
	withRosters map[*Room]struct{}
}

// New returns a tracker. With keepSets, it keeps the sets that [Tracker.Follow] needs.
func New(b Bus, c *cluster.Cluster, keepSets bool) *Tracker {
	t := &Tracker{bus: b, withRosters: map[*Room]struct{}{}}
	if keepSets {
		t.openSets()
	}
	c.Handle(snapshotTopic, t.answerSnapshot)
	return t
}

// Open returns a room, which the caller must close.
func (t *Tracker) Open(name string) *Room {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, found := t.rooms.Get(name)
	if !found {
		r = &Room{tracker: t, name: name}
		t.rooms.Set(name, r)
	}
	r.references++
	return r
}

// Close undoes one Open.
func (r *Room) Close() {
	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.references--; r.references == 0 {
		t.rooms.Delete(r.name)
	}
}

// Occupied counts the rooms that have members on this node.
func (t *Tracker) Occupied() int { return int(t.occupied.Load()) }

// EachOccupied visits the rooms that have members on this node, in order, from
// a name on, until visit returns false. It holds no lock during a visit.
func (t *Tracker) EachOccupied(from string, visit func(room string, connections, users int) bool) {
	for some := make([]*Room, 0, 256); ; some = some[:0] {
		t.mu.RLock()
		t.rooms.Ascend(from, func(_ string, r *Room) bool {
			some = append(some, r)
			return len(some) < cap(some)
		})
		t.mu.RUnlock()
		for _, r := range some {
			if connections, users := r.count(); connections > 0 && !r.isSet() && !visit(r.name, connections, users) {
				return
			}
		}
		if len(some) < cap(some) {
			return
		}
		from = some[len(some)-1].name + "\x00"
	}
}

// Missed has every roster loaded again, because the bus may have lost a change.
func (t *Tracker) Missed() { t.eachRoster(func(ro *roster) { ro.stale = true }) }

// NodeLeft takes a node's users out of every roster.
func (t *Tracker) NodeLeft(node bus.NodeID) { t.eachRoster(func(ro *roster) { ro.replace(node, nil) }) }

// Maintain must be called about once a second. It drops unused rosters and reloads stale ones.
func (t *Tracker) Maintain() { t.eachRoster((*roster).maintain) }

// eachRoster calls visit under the room's lock.
func (t *Tracker) eachRoster(visit func(*roster)) {
	t.mu.RLock()
	rooms := make([]*Room, 0, len(t.withRosters))
	for r := range t.withRosters {
		rooms = append(rooms, r)
	}
	t.mu.RUnlock()
	for _, r := range rooms {
		r.mu.Lock()
		if r.roster != nil {
			visit(r.roster)
		}
		r.mu.Unlock()
	}
}
