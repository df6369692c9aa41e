package history

import (
	"cmp"
	"context"
	"slices"
)

const (
	// maxBackfill is how many records before the recent cache a cursor may lie, for
	// the stream to be read from there. backfillAhead more are read for the next cursor.
	maxBackfill, backfillAhead = 8192, 256
)

// backfill extends the recent cache back to a cursor, if that is near. After a
// restart, one read of the stream's tail so serves the resumes of all its rooms.
// If it does not succeed, each room is read by itself.
func (s *shard) backfill(ctx context.Context, cursor uint64) {
	s.backfilling.Lock()
	defer s.backfilling.Unlock()
	timelines := s.names.Load().timelines
	if len(timelines) == 0 || cursor < timelines[0].From {
		return
	}
	s.mu.Lock()
	from, epoch, space := s.recent.from, s.position.Epoch, s.recent.limit-s.recent.bytes
	wanted := cursor < from && from-cursor <= maxBackfill && !s.recent.closed && s.verified()
	s.mu.Unlock()
	if !wanted {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 4*storeTimeout)
	defer cancel()
	earlier, complete, err := s.readTail(ctx, max(cursor-min(cursor, backfillAhead), timelines[0].From), from, space)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recent.closed = s.recent.closed || !complete; err == nil && s.recent.from == from && s.position.Epoch == epoch && s.verified() {
		s.recent.prepend(earlier)
	}
}

// readTail returns a cache of the records with after < seq ≤ through, or, if it is
// not complete, of the newest of them that fit into space.
//
// The stream has holes where records were deleted. Those at its front are left out.
// Any other was deleted by a later change, purge or floor, and this returns only once the shard
// has applied those. Format 1 left no such record, so the cache does not go back into it.
func (s *shard) readTail(ctx context.Context, after, through uint64, space int) (tail recentCache, complete bool, err error) {
	h := s.history
	tail.limit = space
	tail.reset(after)
	h.storeReads.Add(1)
	for seq, read := after, 0; seq < through; {
		records, err := h.store.ReadAfter(ctx, s.index, seq)
		if err != nil || len(records) == 0 || read > 4*space {
			return tail, false, cmp.Or(err, errBehind)
		}
		if seq == after {
			tail.from = min(records[0].Seq-1, through) // a replica may have expired more than the leader
		}
		for _, r := range records {
			if seq, read = r.Seq, read+len(r.Data); r.Room != "" && r.Seq <= through {
				tail.add(r)
			}
		}
	}
	state, err := h.store.ReadState(ctx, s.index)
	if err == nil && state.End.Seq < through {
		err = errBehind
	}
	if err == nil {
		err = s.await(ctx, state.End.Seq)
	}
	for len(tail.messages) > 0 && tail.messages[0].seq < state.First {
		tail.dropOldest()
	}
	tail.from = min(max(tail.from, max(state.First, 1)-1), through)
	return tail, err == nil && tail.from == after, err
}

// prepend takes the messages that come right before c's.
func (c *recentCache) prepend(earlier recentCache) {
	c.from, c.messages, c.bytes = earlier.from, slices.Concat(earlier.messages, c.messages), c.bytes+earlier.bytes
	for room, messages := range earlier.byRoom {
		c.byRoom[room] = slices.Concat(messages, c.byRoom[room])
		for _, r := range c.changesAfter(room, messages[len(messages)-1].seq) {
			c.dropObsolete(r)
		}
	}
	c.shrink()
}
