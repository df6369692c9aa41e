package fanout

import (
	"slices"

	"github.com/roomcast/roomcast/internal/event"
)

// Tagged is a [Sink] that is not given the events whose Except is its tag.
type Tagged interface{ Tag() uint64 }

// tagOf returns zero for a sink without a tag.
func tagOf(sink Sink) uint64 {
	if tagged, ok := sink.(Tagged); ok {
		return tagged.Tag()
	}
	return 0
}

// exceptions are the tags that a batch's events are kept from, in order. Most batches have none.
type exceptions []uint64

func exceptionsOf(b *event.Batch) (tags exceptions) {
	for _, e := range b.Events {
		if e.Except != 0 && (tags == nil || tags[len(tags)-1] != e.Except) {
			tags = append(tags, e.Except)
		}
	}
	slices.Sort(tags)
	return tags
}

// deliverOwn reports false if all of the batch is for a member. Otherwise it gives it the part that is.
func (tags exceptions) deliverOwn(q *LoopQueue, b *event.Batch, to Output) bool {
	tag := tagOf(to.Sink)
	if _, found := slices.BinarySearch(tags, tag); !found {
		return false
	}
	for _, e := range b.Events {
		q.Send(to, e)
	}
	return true
}
