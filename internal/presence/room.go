package presence

import (
	"iter"
	"sync"
)

// Room is one room's users on this node.
type Room struct {
	tracker    *Tracker
	name       string
	references int32 // guarded by tracker.mu

	connections int32 // mu guards this and all that follows
	mu          sync.Mutex
	// One user has a place of its own, because most rooms have no more, and the
	// smallest map takes 400 bytes.
	firstUser string
	first     localUser
	others    map[string]localUser
	details   detailsTable[uint64] // by connection
	roster    *roster              // nil unless somebody here wants to know who is in the room
}

// localUser is one user's connections to one room on this node.
type localUser struct {
	connections int
	info        *string // the first one's, or a renewed token's; most have none, and a pointer halves the cost of that
}

func (r *Room) arrival(user string, u localUser) change {
	c := change{user: user, present: true, details: r.details.of(user)}
	if u.info != nil {
		c.info = *u.info
	}
	return c
}

func (r *Room) get(user string) localUser {
	if user == r.firstUser {
		return r.first
	}
	return r.others[user]
}

func (r *Room) set(user string, u localUser) {
	_, listed := r.others[user]
	switch {
	case user == r.firstUser && u.connections == 0:
		r.firstUser, r.first = "", localUser{}
	case user == r.firstUser, r.firstUser == "" && !listed:
		r.firstUser, r.first = user, u
	case u.connections == 0:
		if delete(r.others, user); len(r.others) == 0 {
			r.others = nil
		}
	case r.others == nil:
		r.others = map[string]localUser{user: u}
	default:
		r.others[user] = u
	}
}

// arrivals describes the room's local users. The lock must be held.
func (r *Room) arrivals() iter.Seq[change] {
	return func(yield func(change) bool) {
		if r.firstUser != "" && !yield(r.arrival(r.firstUser, r.first)) {
			return
		}
		for user, u := range r.others {
			if !yield(r.arrival(user, u)) {
				return
			}
		}
	}
}

// Enter counts one more connection of a user.
func (r *Room) Enter(user, info string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.connections++; r.connections == 1 {
		r.tracker.countRoom(r, true)
	}
	u := r.get(user)
	if u.connections++; u.connections == 1 {
		if info != "" {
			u.info = new(info)
		}
		r.announce(r.arrival(user, u))
		r.tracker.countMember(r, user, true)
	}
	r.set(user, u)
}

// Leave undoes one Enter.
func (r *Room) Leave(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.get(user)
	if u.connections--; u.connections == 0 {
		r.details.setInfoAt(user, 0)
		r.announce(change{user: user})
		r.tracker.countMember(r, user, false)
	}
	r.set(user, u)
	if r.connections--; r.connections == 0 {
		r.tracker.countRoom(r, false)
	}
}

// announce must be called under the lock, which keeps changes in line with snapshots.
func (r *Room) announce(c change) {
	b := r.tracker.bus
	if r.roster != nil {
		r.roster.apply(b.ID(), c)
	}
	if !b.Alone() {
		b.Announce(r.name, c.appendTo(nil))
	}
}

func (r *Room) count() (connections, users int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int(r.connections), len(r.others) + min(r.first.connections, 1)
}

// LocalUsers returns a room's users on this node.
func (t *Tracker) LocalUsers(room string) (users []string) {
	r := t.Open(room)
	defer r.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.arrivals() {
		users = append(users, c.user)
	}
	return users
}

const snapshotTopic = "presence"

// answerSnapshot runs on the bus's receiver.
func (t *Tracker) answerSnapshot(room []byte, reply func([]byte)) {
	// Holding the room, even an empty one, keeps a first arrival from being
	// announced ahead of a snapshot that lacks it.
	r := t.Open(string(room))
	defer r.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	var snapshot []byte
	for c := range r.arrivals() {
		snapshot = c.appendTo(snapshot)
	}
	reply(snapshot)
}
