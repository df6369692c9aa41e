package fanout

import "github.com/roomcast/roomcast/internal/event"

// maxBacklogBytes is what may wait for one loop before it drops updates. Only
// messages from the bus can reach it: they cannot be held back, since
// acknowledgements and heartbeats arrive in line with them.
const maxBacklogBytes = 32 << 20

// backlog is a loop's updates that wait for a later turn, oldest first. The
// queue's lock guards it.
type backlog struct {
	entries      []backlogEntry
	bytes, limit int
	share        int // how many more bytes may leave it for the turn that is being filled
}

// backlogEntry has an update, or what was dropped in place of some, or a task.
type backlogEntry struct {
	members *loopMembers
	update  event.Update
	dropped *dropped
	task    func()
}

// dropped stands for a run of one room's updates that there was no room for.
type dropped struct {
	stored, unstored, presence bool
	volatile                   int
	position                   event.Position
}

func (b *backlog) empty() bool { return len(b.entries) == 0 }

func (b *backlog) addTask(task func()) { b.entries = append(b.entries, backlogEntry{task: task}) }

// firstTask returns nil unless the oldest entry is a task.
func (b *backlog) firstTask() func() {
	if b.empty() {
		return nil
	}
	return b.entries[0].task
}

func (b *backlog) takeFirst() (e backlogEntry) {
	e, b.entries[0] = b.entries[0], backlogEntry{}
	if b.entries = b.entries[1:]; b.empty() {
		b.entries = nil
	}
	return e
}

// add returns the bytes that it has taken on. Past the limit it drops the updates
// of the rooms that hold much of it, and past twice the limit those of all.
func (b *backlog) add(l *loopMembers, u event.Update, size int) int {
	full := b.bytes >= b.limit && l.backlogBytes >= b.limit/256 || b.bytes >= 2*b.limit
	if !full || u.Route == event.Restart {
		b.entries = append(b.entries, backlogEntry{members: l, update: u})
		b.bytes, l.backlogBytes, l.dropping = b.bytes+size, l.backlogBytes+size, nil
		return size
	}
	if l.dropping == nil {
		l.dropping = new(dropped)
		b.entries = append(b.entries, backlogEntry{members: l, dropped: l.dropping})
	}
	switch d := l.dropping; u.Route {
	case event.ToAll:
		d.unstored = true
	case event.Volatile:
		d.volatile++
	case event.ToWatchers:
		d.presence = true
	default:
		d.stored, d.position = true, u.Position
	}
	return 0
}

// fillTurn moves a turn's share out of the backlog. It stops at a task, which has
// to run before any later update is delivered.
func (q *LoopQueue) fillTurn() {
	for b := &q.backlog; b.share > 0 && !b.empty() && b.firstTask() == nil; {
		e, had := b.takeFirst(), q.turnBytes
		if l := e.members; e.dropped != nil {
			if l.dropping == e.dropped {
				l.dropping = nil
			}
			q.makeUpFor(l, e.dropped)
			q.post(func() { l.reportDropped(e.dropped) })
		} else {
			size := sizeOf(e.update)
			b.bytes, l.backlogBytes = b.bytes-size, l.backlogBytes-size
			q.addToTurn(l, e.update, size)
		}
		b.share -= q.turnBytes - had
	}
}

// makeUpFor has members replay the stored events that were dropped, and tells them of a gap for the others.
func (q *LoopQueue) makeUpFor(l *loopMembers, d *dropped) {
	add := func(u event.Update) {
		q.gate.Add(sizeOf(u))
		q.addToTurn(l, u, sizeOf(u))
	}
	if d.stored {
		add(event.Update{Route: event.Skip, Position: d.position})
	}
	if d.unstored {
		add(event.Update{Route: event.ToAll, Event: &event.Event{Kind: event.Gap, Room: l.room.Name}})
	}
}

func (l *loopMembers) reportDropped(d *dropped) {
	l.queue.droppedVolatile.Add(uint64(d.volatile * len(l.members)))
	if d.presence {
		for _, owner := range owners(l.watchers, Live) {
			owner.Overrun()
		}
	}
}
