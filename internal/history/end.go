package history

import (
	"context"

	"github.com/roomcast/roomcast/internal/store"
)

// This file finds out where a stream ends, for requests that must not be answered from behind it.

// readEnd returns once the shard has applied all that any node had been acknowledged before the call.
func (s *shard) readEnd(ctx context.Context) error {
	h := s.history
	if h.store.Connection() == 0 {
		return store.ErrDisconnected
	}
	state, err := shareRead(ctx, &h.reads, h.reads.run, s.index, func(ctx context.Context) (store.ShardState, error) { return h.store.ReadState(ctx, s.index) })
	if err == nil {
		err = s.await(ctx, state.End.Seq)
	}
	if err == nil {
		s.noteFirst(state)
	}
	return err
}

// noteFirst takes the front of the stream from a state that the shard has reached.
func (s *shard) noteFirst(state store.ShardState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.End.Epoch != s.names.Load().streamEpoch || state.End.Seq > s.position.Seq {
		return
	}
	s.first = max(s.first, state.First)
	for len(s.recent.messages) > 0 && s.recent.messages[0].seq < s.first {
		s.recent.dropOldest()
	}
}

// seeAcknowledged is readEnd, unless this node is the only one: it applies each message before it acknowledges it.
func (s *shard) seeAcknowledged(ctx context.Context) error {
	if s.history.store.Alone() {
		return nil
	}
	return s.readEnd(ctx)
}

// reach returns once the shard has applied seq, or is sure that the stream does not
// go that far. A cursor may come from a node that is ahead of this one, or even of
// the part of the store that this one can reach, so only a write makes it sure.
func (s *shard) reach(ctx context.Context, seq uint64) error {
	h := s.history
	if h.store.Connection() == 0 {
		return store.ErrDisconnected
	}
	if err := s.await(ctx, 0); err != nil || seq <= s.current().Seq {
		return err
	}
	end, err := shareRead(ctx, &h.reads, h.reads.run, s, func(ctx context.Context) (uint64, error) { return h.store.ProveEnd(ctx, s.index) })
	if err != nil {
		return err
	}
	return s.await(ctx, end)
}
