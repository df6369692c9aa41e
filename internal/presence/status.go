package presence

import (
	"cmp"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bus"
)

// A status belongs to a connection. A room shows the latest among a user's connections
// there, so when that one goes, or its node dies, the one before it shows again.

// Status is what a connection has said about its user. Its zero value is none.
type Status struct {
	// Value is compact JSON, or empty for a status that was cleared.
	Value string
	// At is when it was set, by [Tracker.Now].
	At int64
}

// details is what few users have, and so is kept apart from the lists of all.
type details struct {
	status Status
	// infoAt is when a renewed token changed the user's info, or zero.
	infoAt int64
}

// Now returns Unix microseconds, but always more than any earlier call or any time that this
// node has heard from another. So a clock that is behind loses no status that it has seen replaced.
func (t *Tracker) Now() int64 { return t.advanceClock(time.Now().UnixMicro(), 1) }

func (t *Tracker) advanceClock(least, step int64) int64 {
	for {
		last := t.clock.Load()
		if next := max(last+step, least); t.clock.CompareAndSwap(last, next) {
			return next
		}
	}
}

// userDetails is one user's in one room, from some sources: connections, or nodes.
type userDetails[Source comparable] struct {
	statuses []sourcedStatus[Source]
	infoAt   int64
}

type sourcedStatus[Source comparable] struct {
	Status
	source Source
}

// detailsTable has no entry for a user without details, and is nil if there is no other.
type detailsTable[Source comparable] map[string]userDetails[Source]

// of gives the latest status. Equal times are decided alike on every node.
func (t detailsTable[Source]) of(user string) details {
	u := t[user]
	d := details{infoAt: u.infoAt}
	for _, s := range u.statuses {
		if cmp.Or(cmp.Compare(s.At, d.status.At), cmp.Compare(s.Value, d.status.Value)) > 0 {
			d.status = s.Status
		}
	}
	return d
}

func (t *detailsTable[Source]) setStatus(user string, source Source, status Status) {
	u := (*t)[user]
	u.statuses = slices.DeleteFunc(u.statuses, func(s sourcedStatus[Source]) bool { return s.source == source })
	if status.At != 0 {
		u.statuses = append(u.statuses, sourcedStatus[Source]{status, source})
	}
	t.put(user, u)
}

func (t *detailsTable[Source]) setInfoAt(user string, at int64) {
	u := (*t)[user]
	u.infoAt = at
	t.put(user, u)
}

func (t *detailsTable[Source]) put(user string, u userDetails[Source]) {
	switch {
	case len(u.statuses) == 0 && u.infoAt == 0:
		if delete(*t, user); len(*t) == 0 {
			*t = nil
		}
	case *t == nil:
		*t = detailsTable[Source]{user: u}
	default:
		(*t)[user] = u
	}
}

// SetStatus replaces one connection's status. Give it before the connection's [Room.Enter], so that
// the user comes online with it, and take it away after its [Room.Leave] with the zero Status.
func (r *Room) SetStatus(user string, connection uint64, status Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.details.of(user)
	r.details.setStatus(user, connection, status)
	if u := r.get(user); u.connections > 0 && r.details.of(user) != before {
		r.announce(r.arrival(user, u))
	}
}

// SetInfo replaces the info of a user who is in the room. at is from [Tracker.Now].
func (r *Room) SetInfo(user, info string, at int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if u := r.get(user); u.connections > 0 && at > r.details.of(user).infoAt {
		u.info = new(info)
		r.set(user, u)
		r.details.setInfoAt(user, at)
		r.announce(r.arrival(user, u))
	}
}

// takeDetails notes those of a change, and reports whether its info is the newest.
func (ro *roster) takeDetails(node bus.NodeID, c change) (newInfo bool) {
	if c.details == (details{}) && ro.details == nil {
		return false
	}
	ro.room.tracker.advanceClock(max(c.status.At, c.infoAt), 0)
	ro.details.setStatus(c.user, node, c.status)
	if newInfo = c.infoAt > ro.details.of(c.user).infoAt; newInfo {
		ro.details.setInfoAt(c.user, c.infoAt)
	}
	return newInfo
}
