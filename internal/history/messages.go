package history

import (
	"context"
	"errors"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// read chooses some of a room's retained messages by its index, and then takes
// exactly those from the recent cache or the store.
func (s *shard) read(ctx context.Context, room string, choose func(roomView) []store.IndexEntry) ([]Record, error) {
	const attempts, reloadEvery = 30, 10
	for attempt := 1; ; attempt++ {
		view, err := s.retained(ctx, room)
		if err != nil {
			return nil, err
		}
		records, err := s.fetch(ctx, room, view, choose(view))
		if !errors.Is(err, store.ErrMoved) || attempt == attempts {
			return records, err
		}
		// A replica is behind, or this node is. If that lasts, messages were deleted behind the gateway's back.
		if attempt%reloadEvery == 0 {
			s.mu.Lock()
			s.indexes.forget(room)
			s.mu.Unlock()
		}
		flow.Sleep(ctx, time.Duration(attempt)*time.Millisecond)
		if err := s.readEnd(ctx); err != nil {
			return nil, err
		}
	}
}

func (s *shard) fetch(ctx context.Context, room string, view roomView, entries []store.IndexEntry) ([]Record, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	first := entries[0].Seq
	s.mu.Lock()
	cached, found := s.recentSpan(room, event.Position{Epoch: view.position.Epoch, Seq: first - 1}, len(entries))
	s.mu.Unlock()
	if found && cached.From < first && len(cached.records) == len(entries) {
		return cached.records, nil
	}
	type key struct {
		room        string
		epoch, from uint64
		count       int
	}
	h, bytes := s.history, 0
	for _, e := range entries {
		bytes += int(e.Bytes)
	}
	run := h.reads.run
	if bytes > largeRead {
		run = h.reads.runLarge
	}
	return shareRead(ctx, &h.reads, run, key{room, view.position.Epoch, first, len(entries)}, func(ctx context.Context) ([]Record, error) {
		h.storeReads.Add(1)
		messages, err := h.store.Fetch(ctx, room, entries)
		if err == nil && (!s.verified() || s.names.Load().epoch != view.names.epoch) {
			err = errBehind // they may be of another history
		}
		records := make([]Record, len(messages))
		for i, m := range messages {
			records[i] = Record{m.Seq, view.names.message(room, m)}
		}
		return records, err
	})
}
