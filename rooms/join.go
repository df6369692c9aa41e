package rooms

import (
	"context"

	"github.com/roomcast/roomcast/bus"
)

// Join is a request for a seat.
type Join struct {
	Room string
	// Since is a cursor to resume from. Failing that, the newest Last messages
	// are replayed. Both need history.
	Since string
	Last  int
	// Presence asks for Online and Offline events, if the room's policy allows them.
	Presence bool
}

// Seat answers a [Join].
type Seat struct {
	// Cursor is where delivery starts; empty without history.
	Cursor string
	// Recovered says that this is the Join's Since.
	Recovered bool
}

// Join calls done, perhaps before it returns, once all that is published in the
// room from then on will be delivered. Any replay follows done. For a client that
// is in the room already, Presence is set anew, and Since or Last replay again.
func (c *Client) Join(request Join, done func(Seat, error)) { c.join(request, false, done) }

var errDisconnected = Unavailable.Errorf("the connection has closed")

func (c *Client) join(request Join, placed bool, done func(Seat, error)) {
	if c.closed {
		done(Seat{}, errDisconnected)
		return
	}
	if err := c.mayUse(request.Room); err != nil {
		done(Seat{}, err)
		return
	}
	s, err := c.takeSeat(request.Room)
	if err != nil {
		done(Seat{}, err)
		return
	}
	j := &admission{Join: request, seat: s, placed: placed, done: done}
	if s.lane.feed.whenOpen(j.then(j.loadRoster)) {
		j.loadRoster()
	}
}

// admission is a join on its way. Its steps follow in the order written, on the
// client's loop, and each that has nothing to do passes straight on.
type admission struct {
	Join
	seat   *seat
	placed bool // it is the server's will
	done   func(Seat, error)

	start     *place // where a replay starts
	recovered bool
}

// then returns a callback, for any goroutine, that goes on with a step.
func (j *admission) then(step func()) func(error) {
	return func(err error) {
		s := j.seat
		s.client.station.loop.Post(func() {
			if s.client.closed {
				err = errDisconnected
			} else if s.state == gone {
				if err = s.client.mayUse(j.Room); err == nil {
					err = Unavailable.Errorf("the server took the connection out of room %q while it was joining", j.Room)
				}
			}
			if err == nil {
				s.lane.catchUp()
				step()
				return
			}
			if s.state == joining {
				s.client.giveUp(s)
			}
			j.done(Seat{}, err)
		})
	}
}

func (j *admission) loadRoster() {
	r := j.seat.lane.room
	if j.Presence = j.Presence && r.policy.Presence; !j.Presence || r.whenRosterLoaded(func() { j.then(j.trySince)(nil) }) {
		j.trySince()
	}
}

func (j *admission) trySince() {
	l := j.seat.lane
	since, readable := parsePlace(j.Since)
	if !readable || !l.room.policy.History {
		j.tryLast()
		return
	}
	decide := func() {
		j.findStart(since, func(start place, usable bool) {
			if j.recovered = usable && start == since; j.recovered {
				j.start = &start
			}
			j.tryLast()
		})
	}
	// The cursor may come from a node that is ahead of this one, or even of the
	// part of the store that this one can reach.
	l.feed.surveyor().request(l.feed, j.then(func() {
		if since.tag == l.place.tag && since.seq > l.place.seq {
			l.feed.surveyor().requestWithProof(l.feed, j.then(decide))
		} else {
			decide()
		}
	}))
}

func (j *admission) tryLast() {
	l := j.seat.lane
	if j.recovered || j.Last <= 0 || !l.room.policy.History {
		j.admit()
		return
	}
	type rewind struct {
		room  string
		count int
	}
	h := l.room.hub
	shareRead(&h.reads, rewind{j.Room, j.Last}, func(ctx context.Context) (bus.Position, error) {
		h.counts.storeReads.Add(1)
		return h.bus.Rewind(ctx, j.Room, j.Last)
	}, func(position bus.Position, err error) {
		proceed := j.then(func() {
			j.findStart(placeOf(j.Room, position), func(start place, usable bool) {
				if usable {
					j.start = &start
				}
				j.admit()
			})
		})
		if err != nil {
			proceed(err)
		} else {
			l.feed.surveyor().request(l.feed, proceed)
		}
	})
}

// findStart finds the earliest place, from wanted on, after which nothing is lost.
func (j *admission) findStart(wanted place, found func(start place, usable bool)) {
	l := j.seat.lane
	if wanted.tag != l.place.tag || wanted.seq >= l.place.seq {
		found(wanted, wanted == l.place)
		return
	}
	decide := func(sp span) {
		found(wanted.at(min(max(wanted.seq, sp.from), l.place.seq)), sp.tag == wanted.tag && sp.tag == l.place.tag)
	}
	if sp, cached := l.feed.recall(wanted, true, func(sp span, err error) { j.then(func() { decide(sp) })(err) }); cached {
		decide(sp)
	}
}

func (j *admission) admit() {
	s := j.seat
	c, l := s.client, s.lane
	l.catchUp()
	if j.start != nil && j.start.tag != l.place.tag {
		j.start, j.recovered = nil, false
	}
	arriving := s.state == joining
	switch {
	case j.start != nil:
		s.fallBehind(j.start.seq)
	case arriving || j.Since != "":
		s.setState(live)
	}
	result := Seat{Recovered: j.recovered}
	if l.room.policy.History {
		result.Cursor = s.place().String()
	}
	if j.Since != "" {
		l.room.hub.counts.countResume(j.recovered)
	}
	if s.placed = s.placed || j.placed; !j.placed {
		s.setWatching(j.Presence)
	}
	if arriving {
		l.room.arrive(c.user, c.info)
	}
	j.done(result, nil)
	s.replay()
}

// place returns how far an admitted seat has got.
func (s *seat) place() place {
	if s.state == behind {
		return s.lane.place.at(s.cursor)
	}
	return s.lane.place
}

// mayUse keeps a client out of a room that it is banned from.
func (c *Client) mayUse(room string) error { return c.hub().bans.judgeRoom(room, c.user) }
