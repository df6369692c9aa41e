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

// deliverOwn reports false if all of the batch is for a member. Otherwise it gives it the runs
// that are, as parts of the bytes that the others share.
func (tags exceptions) deliverOwn(q *LoopQueue, b *event.Batch, to Output) bool {
	tag := tagOf(to.Sink)
	if _, found := slices.BinarySearch(tags, tag); !found {
		return false
	}
	rest, first, size := b.Encode(to.Encoder), 0, 0
	deliver := func(run []*event.Event) {
		if len(run) > 0 {
			to.Sink.Deliver(rest[:size:size])
			q.count(run, 1, size)
		}
	}
	for i, e := range b.Events {
		length := len(event.Encode(e, to.Encoder))
		if e.Except != tag {
			size += length
			continue
		}
		deliver(b.Events[first:i])
		rest, first, size = rest[size+length:], i+1, 0
	}
	deliver(b.Events[first:])
	return true
}
