package fanout

import (
	"github.com/roomcast/roomcast/internal/event"
)

// Sink takes a member's bytes, on its loop. It stands apart from the rest of a
// connection so that a fan-out can go straight to the socket's queue.
type Sink interface {
	// Deliver queues what the Encoder made of one or more events. Other members
	// share the bytes, which are retained and must not change.
	Deliver(encoded []byte)
	// Stalled reports whether the socket has refused some of what is queued.
	Stalled() bool
}

// Output is how a connection is told of events.
type Output struct {
	Encoder *event.Encoder
	Sink    Sink
}

// Owner is the code behind a [Member]. It is called on the member's loop, and
// must not add or remove members before it returns.
type Owner interface {
	// Buffered returns the bytes that wait for the member's socket.
	Buffered() int
	// FellBehind says that the room has stored events after seq, which the member
	// did not get. It is now [Replaying].
	FellBehind(seq uint64)
	// Overrun says that presence events were dropped for the member, which nothing can replay.
	Overrun()
	// Abort says that a delivery to the member panicked.
	Abort()
}

// State says which events a member gets.
type State uint8

// The states, in which a member gets more and more.
const (
	Gone      State = iota // it has been removed
	Joining                // it gets nothing yet
	Replaying              // it gets all but stored events, which come from its replay
	Live
)

// Member is one connection in one room. Its methods are for its loop.
type Member struct {
	owner Owner
	loop  *loopMembers
	index int32 // in loop.members
	watch int32 // 1 + its index in loop.watchers; 0 if it is not there
}

// recipient is a member in one of its loop's lists. It repeats all that a fan-out
// needs, because among thousands of connections each pointer that is followed
// misses the cache, and those to the member and its client took 8% of the CPU.
type recipient struct {
	Output
	state  State
	member *Member
}

// Add puts m into a room as [Joining]. It is called on q's loop.
func (m *Member) Add(r *Room, q *LoopQueue, to Output, owner Owner) {
	l := r.enter(q)
	m.owner, m.loop, m.index = owner, l, int32(len(l.members))
	l.members = append(l.members, recipient{to, Joining, m})
}

// Remove makes m [Gone].
func (m *Member) Remove() {
	l := m.loop
	m.SetWatching(false)
	var moved *Member
	l.members, moved = swapRemove(l.members, m.index)
	moved.index = m.index
	m.loop = nil
	if len(l.members) == 0 {
		l.room.leave(l)
	}
}

// State may be called at any time. All other methods need a member that is not [Gone].
func (m *Member) State() State {
	if m.loop == nil {
		return Gone
	}
	return m.loop.members[m.index].state
}

// SetState takes [Replaying] or [Live].
func (m *Member) SetState(state State) { m.loop.members[m.index].state = state }

// SetEncoder replaces that of the member's [Output].
func (m *Member) SetEncoder(encoder *event.Encoder) {
	if m.loop.members[m.index].Encoder = encoder; m.Watching() {
		m.loop.watchers[m.watch-1].Encoder = encoder
	}
}

// Position returns how far the live members on m's loop have got.
func (m *Member) Position() event.Position { return m.loop.position }

// CatchUp delivers the room's updates of this turn at once, so that a join or a
// leave falls in its right place among the messages.
func (m *Member) CatchUp() { m.loop.queue.deliver(m.loop, false) }

// Watching reports whether m gets presence events.
func (m *Member) Watching() bool { return m.watch != 0 }

// SetWatching starts or stops presence events.
func (m *Member) SetWatching(watching bool) {
	l := m.loop
	switch {
	case watching == m.Watching():
	case watching:
		l.watchers = append(l.watchers, recipient{l.members[m.index].Output, Live, m})
		m.watch = int32(len(l.watchers))
	default:
		var moved *Member
		l.watchers, moved = swapRemove(l.watchers, m.watch-1)
		moved.watch, m.watch = m.watch, 0
	}
}

// swapRemove puts the last one at index, and returns its member.
func swapRemove(list []recipient, index int32) (rest []recipient, moved *Member) {
	last := len(list) - 1
	moved = list[last].member
	list[index] = list[last]
	list[last] = recipient{}
	return list[:last], moved
}

func owners(list []recipient, least State) (found []Owner) {
	for _, r := range list {
		if r.state >= least {
			found = append(found, r.member.owner)
		}
	}
	return found
}
