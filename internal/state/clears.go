package state

import (
	"maps"

	"github.com/roomcast/roomcast/internal/store"
)

// The record of a clear stays in the store until the next rewrite. Each node lists those that it
// has heard, so that they do not count toward the limit on bytes, and so that many bring the rewrite forward.

const (
	// maxClears make a rewrite due. A node lists twice as many.
	maxClears = 10_000
	// clearsRestFactor is how many times as long as the last rewrite took is left before such a one.
	clearsRestFactor = 5
	// Clears may take --state-max-bytes divided by clearsShare without being counted. Half of that makes a rewrite due.
	clearsShare = 16
)

type clears map[roomSlot]clearRecord

type roomSlot struct{ room, slot string }

type clearRecord struct {
	seq  uint64
	size int64
}

// noteClear takes every live copy. Like the rest of this file, it needs the lock.
func (s *State) noteClear(record store.SlotRecord) {
	key := roomSlot{record.Room, record.Slot}
	if delete(s.clears, key); record.Op != store.ClearSlot || len(s.clears) >= 2*maxClears {
		return
	}
	if s.clears == nil {
		s.clears = clears{}
	}
	s.clears[key] = clearRecord{record.Seq, s.store.SlotSize(record, false)}
}

func (c clears) bytesThrough(seq uint64) (bytes int64) {
	for _, record := range c {
		if record.seq <= seq {
			bytes += record.size
		}
	}
	return bytes
}

// uncountedBytes forgets the clears that a stream no longer has, and returns what is allowed for the others.
func (s *State) uncountedBytes(stream store.SlotStream) int64 {
	maps.DeleteFunc(s.clears, func(_ roomSlot, record clearRecord) bool { return record.seq < stream.First })
	return min(s.clears.bytesThrough(stream.End.Seq), s.opts.MaxBytes/clearsShare, stream.Bytes)
}

func (s *State) tooManyClears() bool {
	return len(s.clears) >= maxClears || s.clears.bytesThrough(s.stream.Seq) > s.opts.MaxBytes/clearsShare/2
}
