package fanout

import (
	"fmt"
	"runtime/debug"

	"github.com/roomcast/roomcast/internal/event"
)

// apply acts on updates in order, a run with the same route at a time. It
// contains every panic, or the rooms that follow would never get their turn.
func (l *loopMembers) apply(updates []event.Update) {
	q := l.queue
	for len(updates) > 0 {
		route, run, before := updates[0].Route, event.Batch{Events: q.events[:0]}, l.position
		for ; len(updates) > 0 && updates[0].Route == route; updates = updates[1:] {
			if run.Events = append(run.Events, updates[0].Event); route.Stored() {
				l.position = updates[0].Position
			}
		}
		switch route {
		case event.ToLive:
			l.fanOut(&run, l.members, Live, false)
		case event.ToAll, event.Volatile:
			l.fanOut(&run, l.members, Replaying, route == event.Volatile)
		case event.ToWatchers:
			l.fanOut(&run, l.watchers, Replaying, false)
		case event.Conflated:
			l.offer(run.Events, l.position.Seq)
		case event.Skip:
			l.startReplays(before.Seq)
		case event.Restart:
			l.fanOut(&run, l.members, Replaying, false)
			l.endReplays()
		}
		clear(run.Events)
		q.events = run.Events
	}
}

func (l *loopMembers) startReplays(after uint64) {
	start := func(owner Owner) {
		defer func() { l.queue.abortOnPanic(recover(), owner) }()
		owner.FellBehind(after)
	}
	for i := range l.members {
		if r := &l.members[i]; r.state == Live {
			r.state = Replaying
			start(r.member.owner)
		}
	}
}

func (l *loopMembers) endReplays() {
	for i := range l.members {
		if r := &l.members[i]; r.state == Replaying {
			r.state = Live
		}
	}
}

func (q *LoopQueue) abortOnPanic(cause any, owner Owner) {
	if cause != nil {
		q.log.Error("recovered from a panic in a delivery", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		owner.Abort()
	}
}

// fanOut gives a batch to the members that have come at least to a state.
func (l *loopMembers) fanOut(b *event.Batch, list []recipient, least State, volatile bool) {
	q := l.queue
	var next, reached, bytes, dropped int
	defer func() {
		q.count(b.Events, reached, bytes)
		q.droppedVolatile.Add(uint64(dropped * len(b.Events)))
		if cause := recover(); cause != nil {
			q.abortOnPanic(cause, list[next-1].member.owner)
			l.fanOut(b, list[next:], least, volatile)
		}
	}()
	var encoder *event.Encoder
	var encoded []byte
	except := exceptionsOf(b)
	for i, r := range list {
		if next++; i%prefetched == 0 {
			prefetch(list[i:min(i+prefetched, len(list))])
		}
		if r.state < least || except != nil && except.deliverOwn(q, b, r.Output) {
			continue
		}
		if r.Encoder != encoder {
			encoder, encoded = r.Encoder, b.Encode(r.Encoder)
		}
		if volatile && r.Sink.Stalled() && r.member.owner.Buffered()+len(encoded) > q.maxQueue/2 {
			dropped++
			continue
		}
		r.Sink.Deliver(encoded)
		reached, bytes = reached+1, bytes+len(encoded)
	}
}

const prefetched = 32

// prefetch brings some sockets' state into the cache. In a loop this short the
// misses overlap, which halves the cost of the deliveries that follow.
func prefetch(list []recipient) {
	defer func() { _ = recover() }() // fanOut would blame the wrong member
	for i := range list {
		_ = list[i].Sink.Stalled()
	}
}

// Send delivers an event to one connection at once. It is called on the loop.
func (q *LoopQueue) Send(to Output, e *event.Event) {
	if e.Except != 0 && e.Except == tagOf(to.Sink) {
		return
	}
	encoded := event.Encode(e, to.Encoder)
	to.Sink.Deliver(encoded)
	q.count([]*event.Event{e}, 1, len(encoded))
}

// count notes that events, of so many bytes in all, have gone to each of some members.
func (q *LoopQueue) count(events []*event.Event, members, bytes int) {
	var messages, gaps int
	for _, e := range events {
		switch e.Kind {
		case event.Message, event.Direct:
			messages++
		case event.Gap:
			gaps++
		}
	}
	q.deliveries.Add(uint64(messages * members))
	q.deliveredBytes.Add(uint64(bytes))
	if gaps > 0 {
		q.gaps.Add(uint64(gaps * members))
	}
}
