package client

import (
	"bytes"
	"maps"
	"slices"
)

// mirror is a copy of a room's users or slots. Each join loads them all again, and the reader
// gets only the differences from what it was told before.
type mirror struct {
	current, told map[string]*Event
	// fresh has the keys that were pushed since the last join. It is nil once loading has ended.
	fresh map[string]bool
	// loads counts the joins, so that a list which was asked for before the last one is ignored.
	loads  int
	loaded bool // at least once
}

func (m *mirror) startLoading() {
	if m.current == nil {
		m.current, m.told = map[string]*Event{}, map[string]*Event{}
	}
	m.fresh = map[string]bool{}
	m.loads++
}

// set takes nil for a key that has gone.
func (m *mirror) set(key string, e *Event) {
	if m.current[key] = e; e == nil {
		delete(m.current, key)
	}
	if m.fresh != nil {
		m.fresh[key] = true
	}
}

// change returns the event that brings the reader up to date on a key, or nil if it is.
func (m *mirror) change(key string) *Event {
	told, current := m.told[key], m.current[key]
	switch {
	case told == current, told != nil && current != nil && sameValue(told, current):
		return nil
	case current == nil:
		if delete(m.told, key); told.Kind == KindOnline {
			return &Event{Kind: KindOffline, Room: told.Room, User: key, Info: told.Info}
		}
		return &Event{Kind: KindState, Room: told.Room, Slot: key, Data: []byte(null)}
	}
	e := *current
	if m.told[key] = current; told != nil && e.Kind == KindOnline {
		e.Kind = KindStatus
	}
	return &e
}

func sameValue(a, b *Event) bool {
	return a.User == b.User && a.Time.Equal(b.Time) && a.Binary == b.Binary &&
		bytes.Equal(a.Data, b.Data) && bytes.Equal(a.Info, b.Info) && bytes.Equal(a.Status, b.Status)
}

// finishLoading forgets the keys that have not come again, and emits every difference.
func (r *Room) finishLoading(m *mirror) {
	maps.DeleteFunc(m.current, func(key string, _ *Event) bool { return !m.fresh[key] })
	m.fresh, m.loaded = nil, true
	r.progress.notify()
	for _, keys := range []map[string]*Event{m.told, m.current} {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			r.emitChange(m, key)
		}
	}
}

func (r *Room) emitChange(m *mirror, key string) {
	if r.behind {
		return
	}
	if e := m.change(key); e != nil {
		r.emit(*e)
	}
}

func (r *Room) receiveState(e Event) {
	switch m := &r.slots; {
	case m.current == nil:
	case e.Kind == KindSynced:
		if m.fresh != nil {
			r.finishLoading(m)
		}
		r.emit(e)
	case e.Binary || string(e.Data) != null:
		m.set(e.Slot, &e)
		r.emitChange(m, e.Slot)
	default:
		// The push says more than a difference would: who cleared the slot, and when.
		if m.set(e.Slot, nil); !r.behind && m.change(e.Slot) != nil {
			r.emit(e)
		}
	}
}

func (r *Room) receivePresence(e Event) {
	switch m := &r.users; {
	case m.current == nil, e.Kind == KindStatus && m.fresh == nil && m.current[e.User] == nil:
		return
	case e.Kind == KindOffline:
		m.set(e.User, nil)
	default:
		m.set(e.User, r.online(memberOf(e)))
	}
	r.emitChange(&r.users, e.User)
}

func (r *Room) online(m Member) *Event {
	return &Event{Kind: KindOnline, Room: r.name, User: m.User, Info: m.Info, Status: m.Status}
}

// loadUsers runs on a goroutine of its own. Pushes that come meanwhile are newer than the list.
func (r *Room) loadUsers(link *conn, load int) {
	// A refusal leaves the list empty: the room's rule hides its users.
	members, _ := listMembers(r.name, func(page request) (*frame, error) { return link.persist(link.ctx, page) })
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	if link.ctx.Err() != nil || r.users.loads != load {
		return
	}
	for _, m := range members {
		if !r.users.fresh[m.User] {
			r.users.set(m.User, r.online(m))
		}
	}
	r.finishLoading(&r.users)
}
