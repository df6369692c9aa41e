package rooms

import (
	"context"
	"strings"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/names"
)

// Census is a cluster-wide set of names. Each is kept as the presence of a room
// whose name no real one can have, and so forgets a node that dies.
type Census uint8

// The censuses.
const (
	// ConnectedUsers leaves out the anonymous.
	ConnectedUsers Census = iota
	OccupiedRooms
	// Candidates holds whatever is given to [Hub.Stand].
	Candidates
	censuses
)

const censusPrefix = "*"

func (h *Hub) openCensus() {
	for i, name := range [censuses]string{"users", "rooms", "candidates"} {
		h.census[i] = h.acquire(censusPrefix + name)
	}
}

func (r *room) isCensus() bool { return strings.HasPrefix(r.name, censusPrefix) }

func (h *Hub) countUser(user string, arriving bool) {
	if !names.IsAnonymous(user) {
		h.countIn(ConnectedUsers, user, arriving)
	}
}

func (h *Hub) countRoom(r *room, arriving bool) {
	if r.isCensus() {
		return
	}
	if h.countIn(OccupiedRooms, r.name, arriving); arriving {
		h.occupiedRooms.Add(1)
	} else {
		h.occupiedRooms.Add(-1)
	}
}

func (h *Hub) countIn(census Census, name string, arriving bool) {
	switch r := h.census[census]; {
	case r == nil:
	case arriving:
		r.arrive(name, "")
	default:
		r.depart(name)
	}
}

// Stand puts a name among the [Candidates] for as long as this node lives.
func (h *Hub) Stand(name string) { h.countIn(Candidates, name, true) }

// Follow tells observe of every name in a census, returns, and goes on telling
// it of changes until stop is called. observe runs under a lock that loops need,
// and must do no more than take a note. A census has one follower at a time, and
// needs [Options.Census].
func (h *Hub) Follow(ctx context.Context, census Census, observe func(name string, present bool)) (stop func(), err error) {
	r := h.census[census]
	r.countWatchers(1)
	stop = func() {
		r.mu.Lock()
		r.roster.observe = nil
		r.mu.Unlock()
		r.countWatchers(-1)
	}
	err = flow.Await(ctx, func(loaded func()) {
		if r.whenRosterLoaded(loaded) {
			loaded()
		}
	})
	if err != nil {
		stop()
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.roster.observe = func(c change) { observe(c.user, c.present) }
	r.roster.users.Scan(func(name string, _ visitor) bool {
		observe(name, true)
		return true
	})
	return stop, nil
}
