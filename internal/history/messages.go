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
	var current []store.Followed
	if view.LastChange() > first {
		found = false
		if view.position.Epoch == s.position.Epoch {
			current = s.recent.current(room, view, entries)
		}
	} else if view.position.Epoch == s.position.Epoch {
		current = s.indexes.loaded.take(room, entries)
	}
	s.mu.Unlock()
	if found && cached.From < first && len(cached.records) == len(entries) {
		return cached.records, nil
	}
	if current != nil {
		return view.records(room, entries, current), nil
	}
	type key struct {
		room                        string
		epoch, from, to, lastChange uint64
		count, changes              int // a replay has some, and a page none
	}
	h, bytes, changes := s.history, 0, 0
	for _, e := range entries {
		if bytes += int(e.Bytes); view.LastChange() > first && view.Message(e.Seq) == nil {
			changes++
		}
	}
	run := h.reads.run
	if bytes > largeRead {
		run = h.reads.runLarge
	}
	same := key{room, view.position.Epoch, first, entries[len(entries)-1].Seq, view.LastChange(), len(entries), changes}
	return shareRead(ctx, &h.reads, run, same, func(ctx context.Context) ([]Record, error) {
		h.storeReads.Add(1)
		messages, err := h.store.Fetch(ctx, room, view.Index, entries)
		if err == nil && (!s.verified() || s.names.Load().epoch != view.names.epoch) {
			err = errBehind // they may be of another history
		}
		return view.records(room, entries, messages), err
	})
}

// records takes what [store.Store.Fetch] gives for some entries.
func (v roomView) records(room string, entries []store.IndexEntry, found []store.Followed) []Record {
	records := make([]Record, len(found))
	for i, r := range found {
		if seq := entries[i].Seq; r.Seq == seq {
			records[i] = Record{seq, v.names.event(room, r)}
		} else {
			records[i] = Record{seq, v.names.current(room, r)}
		}
	}
	return records
}
