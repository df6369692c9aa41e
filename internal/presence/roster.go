package presence

import (
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/event"
)

const (
	// rosterKeep is how long a roster outlives its last use, for the next query.
	rosterKeep = 30 * time.Second
	// maxUnusedRosters are kept in that way. Past it, a roster ends with its last use.
	maxUnusedRosters = 1000
)

// roster is who is in a room on any node. It starts from each node's snapshot
// and follows its changes, which come in line with it. Events are derived from
// the union, so a second tab makes none wherever it is. The room's lock guards it.
type roster struct {
	room         *Room
	users        btree.Map[string, visitor]
	details      detailsTable[bus.NodeID]
	subscription *bus.Subscription
	// observe is told of changes while the roster is loaded. It may be nil.
	observe  func(change)
	watchers int

	loaded      bool
	waiting     []func() // for it to be loaded
	asking      bool
	stale       bool // a change may have been lost
	uses        int  // watchers, and queries under way
	unusedSince time.Time
}

type visitor struct {
	info  string
	nodes []bus.NodeID
}

// Load holds the room's roster until [Room.Unload]. It reports true if that is
// loaded, and otherwise calls then later, on the bus's receiver.
func (r *Room) Load(then func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	ro := r.useRoster()
	if !ro.loaded {
		ro.waiting = append(ro.waiting, then)
	}
	return ro.loaded
}

// Unload undoes one Load.
func (r *Room) Unload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.roster.release()
}

// Watch has emit told of users who come, go or change, until each Watch has had its
// Unwatch. Those who watch a room at one time must give the same emit, which
// runs under the room's lock.
func (r *Room) Watch(emit func(event.Update)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ro := r.useRoster()
	ro.watchers++
	ro.observe = func(c change) {
		e := &event.Event{Kind: event.Offline, Room: r.name, User: c.user, Data: []byte(c.info), Status: c.status.Value}
		if c.update {
			e.Kind = event.Status
		} else if c.present {
			e.Kind = event.Online
		}
		emit(event.Update{Route: event.ToWatchers, Event: e})
	}
}

// Unwatch undoes one Watch.
func (r *Room) Unwatch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	ro := r.roster
	if ro.watchers--; ro.watchers == 0 {
		ro.observe = nil
	}
	ro.release()
}

func (r *Room) useRoster() *roster {
	t := r.tracker
	if ro := r.roster; ro != nil {
		if ro.uses++; ro.uses == 1 {
			t.unusedRosters.Add(-1)
		}
		return ro
	}
	ro := &roster{room: r, uses: 1}
	r.roster = ro
	t.mu.Lock()
	r.references++
	t.withRosters[r] = struct{}{}
	t.mu.Unlock()
	for c := range r.arrivals() {
		ro.apply(t.bus.ID(), c)
	}
	if ro.loaded = t.bus.Alone(); !ro.loaded {
		ro.subscription = t.bus.SubscribePresence(r.name, ro.receive)
		ro.askForSnapshots()
	}
	return ro
}

func (ro *roster) release() {
	if ro.uses--; ro.uses > 0 {
		return
	}
	if ro.unusedSince = time.Now(); ro.room.tracker.unusedRosters.Add(1) > maxUnusedRosters {
		ro.drop()
	}
}

// drop ends an unused roster.
func (ro *roster) drop() {
	r, t := ro.room, ro.room.tracker
	ro.subscription.Cancel()
	r.roster = nil
	t.unusedRosters.Add(-1)
	t.mu.Lock()
	delete(t.withRosters, r)
	t.mu.Unlock()
	r.Close()
}

func (ro *roster) maintain() {
	switch {
	case ro.uses == 0 && time.Since(ro.unusedSince) > rosterKeep:
		ro.drop()
	case ro.stale && !ro.asking && !ro.room.tracker.bus.Alone():
		ro.askForSnapshots()
	}
}

func (ro *roster) receive(node bus.NodeID, lines []byte) {
	ro.room.mu.Lock()
	defer ro.room.mu.Unlock()
	for c := range parseChanges(lines) {
		ro.apply(node, c)
	}
}

func (ro *roster) askForSnapshots() {
	r := ro.room
	ro.asking, ro.stale = true, false
	r.tracker.bus.Ask(bus.Question{
		Topic: snapshotTopic, Body: []byte(r.name), Wait: cluster.Wait,
		Each: func(node bus.NodeID, _ string, snapshot []byte) {
			r.mu.Lock()
			defer r.mu.Unlock()
			ro.replace(node, snapshot)
		},
		Done: func(missing []string) {
			r.mu.Lock()
			waiting := ro.waiting
			ro.loaded, ro.waiting, ro.asking, ro.stale = true, nil, false, ro.stale || len(missing) > 0
			r.mu.Unlock()
			for _, then := range waiting {
				then()
			}
		},
	})
}

// replace makes a snapshot all that is known of a node.
func (ro *roster) replace(node bus.NodeID, snapshot []byte) {
	present := map[string]bool{}
	for c := range parseChanges(snapshot) {
		present[c.user] = true
		ro.apply(node, c)
	}
	var absent []string
	ro.users.Scan(func(user string, v visitor) bool {
		if !present[user] && slices.Contains(v.nodes, node) {
			absent = append(absent, user)
		}
		return true
	})
	for _, user := range absent {
		ro.apply(node, change{user: user})
	}
}

func (ro *roster) apply(node bus.NodeID, c change) {
	v, known := ro.users.Get(c.user)
	i := slices.Index(v.nodes, node)
	switch {
	case !c.present && i < 0:
		return
	case !known:
		ro.users.Set(c.user, visitor{c.info, []bus.NodeID{node}})
		ro.takeDetails(node, c)
		ro.report(c)
		return
	case !c.present && len(v.nodes) == 1:
		ro.users.Delete(c.user)
		ro.details.put(c.user, userDetails[bus.NodeID]{})
		ro.report(change{user: c.user, info: v.info})
		return
	case !c.present:
		v.nodes = slices.Delete(v.nodes, i, i+1)
	case i < 0:
		v.nodes = append(v.nodes, node)
	}
	info, status := v.info, ro.details.of(c.user).status.Value
	if ro.takeDetails(node, c) {
		v.info = c.info
	}
	ro.users.Set(c.user, v)
	if now := ro.details.of(c.user); v.info != info || now.status.Value != status {
		ro.report(change{user: c.user, info: v.info, present: true, details: now, update: true})
	}
}

func (ro *roster) report(c change) {
	if ro.loaded && ro.observe != nil {
		ro.observe(c)
	}
}
