package fanout

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
)

// maxTurnBytes is what a loop delivers in one turn. Publishers on this node are
// held back while more than that waits.
const maxTurnBytes = 512 << 10

// LoopQueue is where updates wait for one loop. It posts one task for all that
// gather during a turn.
type LoopQueue struct {
	post     func(task func())
	log      *slog.Logger
	maxQueue int
	gate     flow.Gate // counts pending updates and the backlog
	runTask  func()

	mu        sync.Mutex
	waiting   []*loopMembers // may have pending updates
	turnBytes int            // of all pending updates
	backlog   backlog        // what does not fit the next turn
	posted    bool

	// Owned by the loop, and kept for their capacity.
	spent   []*loopMembers
	updates []event.Update
	events  []*event.Event

	// Only the loop writes these, so counting contends with nothing.
	deliveries, deliveredBytes, droppedVolatile, gaps atomic.Uint64
}

// NewLoopQueue takes a function that runs tasks on the loop, in order, and the
// most that may wait for one client.
func NewLoopQueue(post func(task func()), maxQueue int, log *slog.Logger) *LoopQueue {
	q := &LoopQueue{post: post, log: log, maxQueue: maxQueue, backlog: backlog{limit: maxBacklogBytes}}
	// One turn's output must not by itself fill the queue of a client that is reading.
	q.gate.Limit = int64(min(maxTurnBytes, maxQueue/2))
	q.runTask = q.runTurn
	return q
}

// Congested reports whether more waits than the loop delivers in one turn.
func (q *LoopQueue) Congested() bool { return q.gate.Full() }

// Gate is full while the loop is congested. It is the one that [Room.Congestion] returns.
func (q *LoopQueue) Gate() *flow.Gate { return &q.gate }

func sizeOf(u event.Update) int {
	if u.Event == nil {
		return event.Overhead
	}
	return event.Size(u.Event)
}

// put is for any goroutine.
func (q *LoopQueue) put(l *loopMembers, u event.Update) {
	size := sizeOf(u)
	q.mu.Lock()
	if q.backlog.empty() && int64(q.turnBytes) < q.gate.Limit {
		q.addToTurn(l, u, size)
	} else {
		size = q.backlog.add(l, u, size)
	}
	q.gate.Add(size)
	post := !q.posted
	q.posted = true
	q.mu.Unlock()
	if post {
		q.post(q.runTask)
	}
}

func (q *LoopQueue) addToTurn(l *loopMembers, u event.Update, size int) {
	if len(l.pending) == 0 {
		q.waiting = append(q.waiting, l)
	}
	l.pending = append(l.pending, u)
	l.urgent = l.urgent || u.Route != event.ToWatchers
	q.turnBytes += size
}

// After runs a task on the loop, once the updates queued so far have left the
// backlog, so that Flush or CatchUp would deliver them. Updates that enter the
// backlog later wait for it. Any goroutine may call it.
func (q *LoopQueue) After(task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlog.empty() {
		q.post(task)
	} else {
		q.backlog.addTask(task)
	}
}

// Flush delivers this turn's updates at once, and reports whether that was all
// that had been queued. It is called on the loop.
func (q *LoopQueue) Flush() (complete bool) {
	q.mu.Lock()
	rooms := q.waiting
	q.waiting, complete = q.spent[:0], q.backlog.empty()
	q.mu.Unlock()
	for _, l := range rooms {
		q.deliver(l, true)
	}
	clear(rooms)
	q.spent = rooms
	return complete
}

// runTurn delivers one turn's share. The loop sends that before the next task
// that this posts, so clients get the chance to read a backlog bit by bit.
func (q *LoopQueue) runTurn() {
	defer q.prepareTurn()
	q.Flush()
	for q.runFirstTask() {
		q.Flush()
	}
}

// runFirstTask reports whether the backlog began with a task. That stays there
// while it runs, so that nothing overtakes it.
func (q *LoopQueue) runFirstTask() bool {
	q.mu.Lock()
	task := q.backlog.firstTask()
	q.mu.Unlock()
	if task == nil {
		return false
	}
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.backlog.takeFirst()
		q.fillTurn()
	}()
	task()
	return true
}

func (q *LoopQueue) prepareTurn() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlog.share = int(q.gate.Limit) - q.turnBytes
	q.fillTurn()
	if q.posted = len(q.waiting) > 0 || !q.backlog.empty(); q.posted {
		q.post(q.runTask)
	}
}

// deliver hands a room's members their pending updates. Unless it is told to take
// all, it leaves them be if they only concern presence, so that a crowd that
// joins or leaves in one turn is announced in one batch.
func (q *LoopQueue) deliver(l *loopMembers, all bool) {
	const keptCapacity = 2
	updates, size := q.updates[:0], 0
	q.mu.Lock()
	if all || l.urgent {
		updates = append(updates, l.pending...)
		clear(l.pending)
		if l.pending, l.urgent = l.pending[:0], false; cap(l.pending) > keptCapacity {
			l.pending = nil
		}
	}
	for _, u := range updates {
		size += sizeOf(u)
	}
	q.turnBytes -= size
	q.mu.Unlock()
	l.apply(updates)
	clear(updates)
	q.updates = updates
	q.gate.Done(size)
}

// Stats is a reading of one loop's deliveries, since its start.
type Stats struct {
	// Deliveries counts copies of messages, DeliveredBytes all events' bytes, Dropped
	// the copies of volatile messages that were left out, and Gaps the members told of one.
	Deliveries, DeliveredBytes, Dropped, Gaps uint64
	// WaitingBytes wait for the loop now.
	WaitingBytes int64
}

// Stats is for any goroutine.
func (q *LoopQueue) Stats() Stats {
	return Stats{q.deliveries.Load(), q.deliveredBytes.Load(), q.droppedVolatile.Load(), q.gaps.Load(), q.gate.Used()}
}
