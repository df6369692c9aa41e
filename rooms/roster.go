package rooms

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/bus"
)

// rosterKeep is how long a roster outlives its last use.
const rosterKeep = 30 * time.Second

// change is a user's first connection to a room on one node, or the end of the
// last. Nodes send it as a line: "+user\tinfo" or "-user". Neither a user id nor
// compact JSON can hold a tab or a line break.
type change struct {
	user, info string
	present    bool
}

func (c change) appendTo(lines []byte) []byte {
	if !c.present {
		return append(append(append(lines, '-'), c.user...), '\n')
	}
	lines = append(append(append(lines, '+'), c.user...), '\t')
	return append(append(lines, c.info...), '\n')
}

func parseChanges(lines []byte) iter.Seq[change] {
	return func(yield func(change) bool) {
		for line := range bytes.Lines(lines) {
			user, info, _ := bytes.Cut(bytes.TrimSuffix(line[1:], []byte("\n")), []byte("\t"))
			if !yield(change{string(user), string(info), line[0] == '+'}) {
				return
			}
		}
	}
}

// roster is who is in a room on any node. It starts from each node's snapshot
// and follows its changes, which come in line with it. Events are derived from
// the union, so a second tab makes none wherever it is. The room's lock guards it.
type roster struct {
	room         *room
	users        btree.Map[string, visitor]
	subscription *bus.Subscription
	// observe, if set, is told of changes in place of the room's watchers.
	observe func(change)

	loaded   bool
	waiting  []func() // for it to be loaded
	asking   bool
	stale    bool // a change may have been lost
	watchers int
	usedAt   time.Duration
}

type visitor struct {
	info  string
	nodes []bus.NodeID
}

// whenRosterLoaded reports true if the room has a roster to read. Otherwise it
// calls then later, on the bus's receiver. The caller must hold the room.
func (r *room) whenRosterLoaded(then func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	ro := r.useRoster()
	if !ro.loaded {
		ro.waiting = append(ro.waiting, then)
	}
	return ro.loaded
}

func (r *room) countWatchers(delta int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.useRoster().watchers += delta
}

func (r *room) useRoster() *roster {
	h := r.hub
	if r.roster == nil {
		ro := &roster{room: h.acquire(r.name)}
		r.roster = ro
		h.startTending(r)
		for user, t := range r.users {
			ro.apply(h.bus.ID(), change{user: user, info: t.info, present: true})
		}
		if ro.loaded = h.bus.Alone(); !ro.loaded {
			ro.subscription = h.bus.SubscribePresence(r.name, ro.receive)
			ro.askForSnapshots()
		}
	}
	r.roster.usedAt = h.clock()
	return r.roster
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
	r.hub.bus.Ask(bus.Question{
		Topic: snapshotTopic, Body: []byte(r.name), Wait: callWait,
		Each: func(node bus.NodeID, _ string, snapshot []byte) {
			r.mu.Lock()
			defer r.mu.Unlock()
			ro.replace(node, snapshot)
		},
		Done: func(missing []string) {
			r.mu.Lock()
			waiting := ro.waiting
			ro.loaded, ro.waiting, ro.asking, ro.stale = true, nil, false, ro.stale || len(missing) > 0
			ro.usedAt = max(ro.usedAt, r.hub.clock()-rosterKeep/2) // so that it is still there for those who waited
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
	case c.present == (i >= 0):
	case !known:
		ro.users.Set(c.user, visitor{c.info, []bus.NodeID{node}})
		ro.report(c)
	case c.present:
		ro.users.Set(c.user, visitor{v.info, append(v.nodes, node)})
	case len(v.nodes) > 1:
		ro.users.Set(c.user, visitor{v.info, slices.Delete(v.nodes, i, i+1)})
	default:
		ro.users.Delete(c.user)
		ro.report(change{user: c.user, info: v.info})
	}
}

func (ro *roster) report(c change) {
	switch {
	case ro.observe != nil:
		ro.observe(c)
	case ro.loaded && ro.watchers > 0:
		e := &Event{Kind: Offline, Room: ro.room.name, User: c.user, Data: []byte(c.info), route: toWatchers}
		if c.present {
			e.Kind = Online
		}
		ro.room.emit(e)
	}
}

func (ro *roster) page(after string, limit, maxBytes int) (page PresencePage) {
	page.Count = ro.users.Len()
	size := 0
	ro.users.Ascend(after+"\x00", func(user string, v visitor) bool {
		size += 2*len(user) + len(v.info) + eventOverhead/4
		if taken := len(page.Items); taken == limit || taken > 0 && size > maxBytes {
			page.Next = page.Items[taken-1].User
			return false
		}
		page.Items = append(page.Items, Present{user, v.info})
		return true
	})
	return page
}

func (ro *roster) tend() {
	r := ro.room
	switch {
	case ro.asking:
	case ro.watchers == 0 && r.hub.clock()-ro.usedAt > rosterKeep:
		ro.subscription.Cancel()
		r.roster = nil
		r.hub.release(r)
	case ro.stale && ro.subscription != nil:
		ro.askForSnapshots()
	}
}
