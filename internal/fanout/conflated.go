package fanout

import "github.com/roomcast/roomcast/internal/event"

// maxOfferBytes is how much of a run is offered at once, so that a member can take a part of a long one.
const maxOfferBytes = 32 << 10

// Conflater is the [Owner] of a member in a room whose updates are [event.Conflated].
type Conflater interface {
	Owner
	// Offer is given the events that follow a position. The member may leave them, and get newer ones by itself.
	Offer(after uint64, run *event.Batch)
}

// offer takes a run whose last event has a position.
func (l *loopMembers) offer(events []*event.Event, last uint64) {
	give := func(owner Owner, after uint64, part *event.Batch) {
		defer func() { l.queue.abortOnPanic(recover(), owner) }()
		owner.(Conflater).Offer(after, part)
	}
	for len(events) > 0 {
		count, size := 1, event.Size(events[0])
		for ; count < len(events) && size+event.Size(events[count]) <= min(maxOfferBytes, l.queue.maxQueue/8); count++ {
			size += event.Size(events[count])
		}
		part, after := &event.Batch{Events: events[:count]}, last-uint64(len(events))
		for _, r := range l.members {
			if r.state == Live {
				give(r.member.owner, after, part)
			}
		}
		events = events[count:]
	}
}

// SendValues delivers some slots' values, which have been encoded for the connection. It is called on the loop.
func (q *LoopQueue) SendValues(to Output, encoded []byte, count int) {
	to.Sink.Deliver(encoded)
	q.deliveries.Add(uint64(count))
	q.deliveredBytes.Add(uint64(len(encoded)))
}
