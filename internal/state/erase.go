package state

import (
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// checkFilesEvery is how often the node that cleans the store's files looks for work.
	checkFilesEvery = 3 * time.Second
	// rewriteEvery is how long a value that was replaced, or was cleared or has expired, may wait
	// for a rewrite. One that took long is followed by a rest of restFactor times that.
	rewriteEvery = 10 * time.Minute
	restFactor   = 50
)

// Purge clears all of a room's slots.
func (s *State) Purge(ctx context.Context, name string) error {
	switch found, err := s.store.PurgeRoomSlots(ctx, name); {
	case err != nil:
		return err
	case found:
		return s.awaitPoll(ctx) // so that the bytes are free for this node's next write
	}
	return s.purgeVolatile(ctx, name)
}

// Erase clears every stored value that a user has set, in all rooms.
func (s *State) Erase(ctx context.Context, user string) error {
	if cleared, err := s.store.EraseUserSlots(ctx, user); err != nil || cleared == 0 {
		return err
	}
	return s.awaitPoll(ctx)
}

// cleanFiles has former values leave the store's files. One node does it for all.
func (s *State) cleanFiles(ctx context.Context) {
	for flow.Sleep(ctx, checkFilesEvery) {
		if err := s.cleanIfDue(ctx); err != nil && ctx.Err() == nil {
			s.complain.Do(func() { s.opts.Logger.Warn("cannot remove former slot values from the store's files", "cause", err) })
		}
	}
}

func (s *State) cleanIfDue(ctx context.Context) error {
	s.mu.Lock()
	used, cluttered := s.stream.Seq > 0, s.tooManyClears()
	s.unlock()
	if !used || !s.store.Owns(0) {
		s.noteCleaning(false, 0)
		return nil
	}
	files, err := s.store.ReadSlotFiles(ctx)
	if err != nil {
		return nil //nolint:nilerr // an outage of the store is logged by the store
	}
	s.noteCleaning(files.Erased, 0)
	rested := time.Since(files.RewrittenAt)
	due := files.Erased && rested > files.Took || cluttered && rested > clearsRestFactor*files.Took ||
		files.Obsolete && rested > max(rewriteEvery, restFactor*files.Took)
	if !due {
		return nil
	}
	if err := s.store.RewriteSlots(ctx); err != nil {
		return err
	}
	err = s.awaitPoll(ctx) // which forgets the clears that have gone
	s.noteCleaning(false, 1)
	return err
}

func (s *State) noteCleaning(erasing bool, rewrites uint64) {
	s.mu.Lock()
	defer s.unlock()
	s.stats.Erasing, s.stats.Rewrites = erasing, s.stats.Rewrites+rewrites
}
