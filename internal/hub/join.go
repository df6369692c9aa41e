package hub

import (
	"cmp"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
)

// Join is a request to become a member of a room.
type Join struct {
	Room string
	// Since is a cursor to resume from. Failing that, the newest Last messages
	// are replayed. Both need history.
	Since string
	Last  int
	// Presence asks for Online and Offline events, if the room's policy allows them.
	Presence bool
	// State asks for the values of the room's slots, then a Synced event, and then their changes.
	State bool
}

// Joined answers a [Join].
type Joined struct {
	// Cursor is where delivery starts; empty without history.
	Cursor string
	// Recovered says that this is the Join's Since.
	Recovered bool
	// Truncated says that fewer than the Join's Last are replayed because older
	// messages were dropped, or may have been.
	Truncated bool
}

// ErrClosed ends a join whose connection has gone. It is never wrapped.
var ErrClosed = event.Unavailable.Errorf("the connection has closed")

// Join calls done, perhaps before it returns, once all that is published in the
// room from then on will be delivered. Any replay follows done. For a client that
// is in the room already, Presence and State are set anew, and State, Since or Last replay again.
func (c *Client) Join(request Join, done func(Joined, error)) { c.join(request, false, done) }

// Add is a join by the server's will, of which the member is told.
func (c *Client) Add(room string, done func(error)) {
	if m := c.in(room); m != nil && m.admitted() {
		m.added = true
		done(nil)
		return
	}
	c.join(Join{Room: room}, true, func(joined Joined, err error) {
		if err == nil {
			c.Tell(&event.Event{Kind: event.Joined, Room: room, Cursor: joined.Cursor, Reason: "added"})
		}
		done(err)
	})
}

func (c *Client) join(request Join, added bool, done func(Joined, error)) {
	j := &joining{Join: request, added: added, done: done, steps: joinSteps}
	var err error
	if j.member, err = c.enterUnlessBanned(request.Room); err != nil {
		done(Joined{}, err)
		return
	}
	j.run()
}

func (c *Client) enterUnlessBanned(room string) (*membership, error) {
	if err := c.mayUse(room); err != nil {
		return nil, err
	}
	return c.enter(room)
}

var joinSteps = []func(*joining) bool{(*joining).awaitRoom, (*joining).loadPresence, (*joining).loadState, (*joining).findStart}

// joining is a join under way. It belongs to the client's loop.
type joining struct {
	Join
	member *membership
	added  bool
	done   func(Joined, error)
	// prepared takes the place of done in a batch, which admits the member itself.
	prepared func(error)

	// steps are those that are left. Each reports true if it has finished, and
	// otherwise has resume called when it has.
	steps       []func(*joining) (finished bool)
	holdsRoster bool
	feed        *stateFeed
	start       history.Start
}

// policy may change between the steps.
func (j *joining) policy() event.Policy { return j.member.client.hub.Policy(j.Room) }

func (j *joining) hasHistory() bool { return j.member.room.history() != nil && j.policy().History }

func (j *joining) run() {
	for len(j.steps) > 0 {
		step := j.steps[0]
		if j.steps = j.steps[1:]; !step(j) {
			return
		}
	}
	j.complete(nil)
}

// awaitRoom waits until the room's subscription holds on every node, or its stream is being followed.
func (j *joining) awaitRoom() bool { return j.member.client.hub.whenReady(j.member.room, j.resume) }

// loadPresence waits until the node knows who is in the room, so that it can tell what changes.
func (j *joining) loadPresence() bool {
	r := j.member.room
	j.holdsRoster = j.Presence && j.policy().Presence
	return !j.holdsRoster || r.presence.Load(func() { j.resume(nil) })
}

// findStart asks history where the replay begins.
func (j *joining) findStart() bool {
	r := j.member.room
	if j.Since == "" && j.Last <= 0 || !j.hasHistory() {
		return true
	}
	r.history().FindStart(j.Since, j.Last, func(start history.Start, err error) {
		j.start = start
		j.resume(err)
	})
	return false
}

// complete is called after the last step, or after one that failed.
func (j *joining) complete(err error) {
	switch {
	case j.prepared != nil:
		j.prepared(err)
	case err != nil:
		j.release()
		j.done(Joined{}, err)
	default:
		j.member.CatchUp()
		joined := j.begin()
		j.release()
		j.done(joined, nil)
		j.follow()
	}
}

// begin starts the deliveries to a member that has just caught up. It sends nothing.
func (j *joining) begin() Joined {
	m := j.member
	c, r, arriving := m.client, m.room, !m.admitted()
	position := m.Position()
	if j.start.Position.Epoch != position.Epoch {
		j.start = history.Start{} // the history has just been replaced
	}
	switch {
	case j.start.Replay:
		m.SetState(fanout.Replaying)
		m.replayed = j.start.Position.Seq
	case arriving || j.Since != "":
		m.SetState(fanout.Live)
	}
	if m.State() == fanout.Replaying {
		position.Seq = m.replayed
	}
	joined := Joined{Recovered: j.start.Recovered, Truncated: j.start.Truncated}
	if j.hasHistory() {
		joined.Cursor = r.history().Cursor(position)
	}
	if j.Since != "" {
		c.hub.counts.countResume(joined.Recovered)
	}
	if m.added = m.added || j.added; !j.added {
		m.watch(j.holdsRoster && j.policy().Presence)
	}
	if arriving {
		m.enterPresence()
	}
	if !j.added {
		c.stopState(j.Room)
	}
	if j.State {
		c.startState(j.Room)
	}
	return joined
}

// follow sends what comes after the answer.
func (j *joining) follow() {
	j.member.client.sendState()
	j.member.replay()
}

// resume is for any goroutine. The join goes on once the loop has caught up with
// what the room has emitted by now.
func (j *joining) resume(err error) {
	j.member.client.queue().After(func() {
		if err = cmp.Or(j.checkMember(), err); err != nil {
			j.complete(err)
		} else {
			j.run()
		}
	})
}

// checkMember says why the membership has ended, if it has.
func (j *joining) checkMember() error {
	if j.member.State() != fanout.Gone {
		return nil
	}
	return cmp.Or(j.member.client.mayUse(j.Room), event.Unavailable.Errorf("the server took the connection out of room %q while it was joining", j.Room))
}

// release gives up what the steps have held, and the membership too unless it has been admitted.
func (j *joining) release() {
	if j.member.State() == fanout.Joining {
		j.member.end()
	}
	if j.holdsRoster {
		j.member.room.presence.Unload()
	}
	if j.feed != nil {
		j.member.client.hub.closeFeed(j.feed)
	}
}
