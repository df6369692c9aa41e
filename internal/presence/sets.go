package presence

import (
	"context"
	"strings"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/names"
)

// Set is a cluster-wide set of names. Each is kept as the presence of a room
// whose name no real one can have, and so forgets a node that dies.
type Set uint8

// The sets.
const (
	// ConnectedUsers leaves out the anonymous.
	ConnectedUsers Set = iota
	OccupiedRooms
	// Candidates holds whatever is given to [Tracker.AddCandidate].
	Candidates
	// PusherChannels holds the occupied ones, but for those of single users.
	PusherChannels
	// PusherMembers holds a presence channel's name, a space and a user id for each of their members.
	PusherMembers
	setCount
)

const setPrefix = "*"

func (t *Tracker) openSets() {
	for i, name := range [setCount]string{"users", "rooms", "candidates", "pusher channels", "pusher members"} {
		t.sets[i] = t.Open(setPrefix + name)
	}
}

func (r *Room) isSet() bool { return strings.HasPrefix(r.name, setPrefix) }

// CountUser notes that one of a user's connections has begun or ended.
func (t *Tracker) CountUser(user string, arriving bool) {
	if !names.IsAnonymous(user) {
		t.countIn(ConnectedUsers, user, arriving)
	}
}

func (t *Tracker) countRoom(r *Room, arriving bool) {
	if r.isSet() {
		return
	}
	if channel, found := strings.CutPrefix(r.name, names.PusherPrefix); found && channel != "" && channel[0] != '#' {
		t.countIn(PusherChannels, channel, arriving)
	}
	if t.countIn(OccupiedRooms, r.name, arriving); arriving {
		t.occupied.Add(1)
	} else {
		t.occupied.Add(-1)
	}
}

// countMember notes that a user's first connection to a room has begun, or the last has ended.
func (t *Tracker) countMember(r *Room, user string, arriving bool) {
	if t.sets[PusherMembers] != nil && strings.HasPrefix(r.name, names.PusherPrefix+"presence-") && !strings.Contains(r.name, " ") {
		t.countIn(PusherMembers, r.name[len(names.PusherPrefix):]+" "+user, arriving)
	}
}

func (t *Tracker) countIn(set Set, name string, arriving bool) {
	switch r := t.sets[set]; {
	case r == nil:
	case arriving:
		r.Enter(name, "")
	default:
		r.Leave(name)
	}
}

// AddCandidate puts a name among the [Candidates] for as long as this node lives.
func (t *Tracker) AddCandidate(name string) { t.countIn(Candidates, name, true) }

// Follow tells observe of every name in a set, returns, and goes on telling it of
// changes until stop is called. observe runs under a lock that loops need, and
// must do no more than take a note. A set has one follower at a time.
func (t *Tracker) Follow(ctx context.Context, set Set, observe func(name string, present bool)) (stop func(), err error) {
	r := t.sets[set]
	stop = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.roster.observe = nil
		r.roster.release()
	}
	err = flow.Await(ctx, func(loaded func()) {
		if r.Load(loaded) {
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
