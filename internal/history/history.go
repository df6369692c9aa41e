// Package history owns rooms' stored messages: it appends them, keeps each
// room's live ones in order and complete, and finds and reads what a member lacks.
//
// Methods are for any goroutine and never wait, unless they take a context.
// Callbacks run on the bus's goroutines or this package's, and must not wait.
// A [Room] emits its updates under its own lock, which gives them their order.
package history

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// History is one node's access to stored messages.
type History struct {
	store    *store.Store
	syncBus  func(done func(missing []string, err error))
	checkers [store.Shards]*checker
	reads    storeReads
	started  time.Time

	repairs, storeReads atomic.Uint64
	cachedBytes         atomic.Int64

	mu     sync.Mutex
	cached map[*Room]struct{} // those that have a cache
}

// New takes the bus's Sync. The result works while [History.Run] does.
func New(s *store.Store, syncBus func(done func(missing []string, err error))) *History {
	h := &History{store: s, syncBus: syncBus, reads: newStoreReads(), started: time.Now(), cached: map[*Room]struct{}{}}
	for shard := range h.checkers {
		h.checkers[shard] = &checker{history: h, shard: shard, rooms: map[*Room]struct{}{}, requests: flow.NewQueue[checkRequest]()}
	}
	return h
}

// Run returns when ctx ends.
func (h *History) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, c := range h.checkers {
		running.Go(func() { c.run(ctx) })
	}
	running.Go(func() { h.reads.serve(ctx) })
	for flow.Sleep(ctx, time.Second) {
		h.expireCaches()
	}
}

// Missed has every room checked, because the bus may have lost something.
func (h *History) Missed() {
	for _, c := range h.checkers {
		c.mu.Lock()
		for r := range c.rooms {
			r.due.Store(0)
		}
		c.mu.Unlock()
	}
}

// Append stores a message under a key, which may be empty. It delivers nothing
// itself: the message comes back from the bus, in the store's order. If it
// returns no error, it calls done, with an event that shares m.Data.
func (h *History) Append(room string, m store.Message, key string, done func(*event.Event, error)) error {
	return h.store.Append(room, m, key, func(position event.Position, err error) {
		if m.Seq = position.Seq; err != nil {
			done(nil, err)
		} else {
			done(messageEvent(room, position.Epoch, m), nil)
		}
	})
}

// Purge deletes a room's history. Cursors from before it no longer resume.
func (h *History) Purge(ctx context.Context, room string) error {
	_, err := flow.Result(ctx, func(done func(*event.Event, error)) {
		if err := h.Append(room, store.Message{Purge: true}, "", done); err != nil {
			done(nil, err)
		}
	})
	return err
}

// Stats is a reading of a node's history.
type Stats struct {
	// Repairs counts the holes in rooms' live messages, and StoreReads the reads for replays and pages.
	Repairs, StoreReads uint64
	// CachedBytes are kept for replays.
	CachedBytes int64
}

// Stats never waits.
func (h *History) Stats() Stats {
	return Stats{h.repairs.Load(), h.storeReads.Load(), h.cachedBytes.Load()}
}

// clock is monotonic time since the start.
func (h *History) clock() time.Duration { return time.Since(h.started) }

// within shortens an interval so that it comes round several times before history expires.
func (h *History) within(interval time.Duration) time.Duration {
	return min(interval, h.store.History().TTL/4)
}
