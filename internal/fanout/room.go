// Package fanout takes a room's updates to every member's socket, loop by loop.
//
// Any goroutine may give an update to a [Room], which never waits. The room
// queues it for each loop that has members there. Once in a turn, that loop's
// [LoopQueue] takes all that has gathered and gives the same bytes to each
// [Member]. Members belong to their loop.
package fanout

import (
	"sync"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
)

// Room is a room's members on this node. Set its Name before use.
type Room struct {
	Name string

	// mu gives all loops one order of updates.
	mu       sync.Mutex
	loops    *loopMembers // a list, with one entry for each loop that has members
	position event.Position
}

// loopMembers is a room's members on one loop, which owns it.
type loopMembers struct {
	room  *Room
	queue *LoopQueue
	next  *loopMembers // guarded by room.mu

	members  []recipient
	watchers []recipient    // those that asked for presence
	position event.Position // after the updates that have been delivered

	// Guarded by queue.mu.
	pending      []event.Update // for the next turn
	urgent       bool           // some of them are not about presence
	backlogBytes int
	dropping     *dropped // its last entry in the backlog, if that stands for dropped updates
}

// Emit queues an update for all members.
func (r *Room) Emit(u event.Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if u.Route.Stored() {
		r.position = u.Position
	}
	for l := r.loops; l != nil; l = l.next {
		l.queue.put(l, u)
	}
}

// Congestion returns the gate of a loop that has members here and is behind, or nil.
func (r *Room) Congestion() *flow.Gate {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := r.loops; l != nil; l = l.next {
		if l.queue.Congested() {
			return &l.queue.gate
		}
	}
	return nil
}

// Members returns the owners of those that have been admitted on q's loop, on which it is called.
func (r *Room) Members(q *LoopQueue) []Owner {
	r.mu.Lock()
	l := r.on(q)
	r.mu.Unlock()
	if l == nil {
		return nil
	}
	return owners(l.members, Replaying)
}

func (r *Room) on(q *LoopQueue) *loopMembers {
	l := r.loops
	for l != nil && l.queue != q {
		l = l.next
	}
	return l
}

// enter returns the members on a loop, which may be none so far.
func (r *Room) enter(q *LoopQueue) *loopMembers {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.on(q)
	if l == nil {
		l = &loopMembers{room: r, queue: q, next: r.loops, position: r.position}
		r.loops = l
	}
	return l
}

func (r *Room) leave(empty *loopMembers) {
	r.mu.Lock()
	defer r.mu.Unlock()
	link := &r.loops
	for *link != empty {
		link = &(*link).next
	}
	*link = empty.next
}
