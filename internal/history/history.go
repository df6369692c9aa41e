// Package history owns rooms' stored messages: it appends them, keeps each room's
// live ones in order and complete, and finds and reads what a member lacks.
//
// A node follows all 16 streams whole, so it knows what is stored without asking.
// Live copies are applied on the bus's receiver, and each stream has a goroutine
// that fills the holes between them, and one that trims it. A room's index is loaded
// when it is first needed, and is then kept up to date with those records. A stream's lock guards its rooms, which emit
// their updates under it.
//
// Methods are for any goroutine and never wait, unless they take a context.
// Callbacks run on the bus's goroutines or this package's, and must not wait.
package history

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// History is one node's access to stored messages.
type History struct {
	store           *store.Store
	log             *slog.Logger
	shards          [store.Shards]shard
	observer        Observer // may be nil
	reads           storeReads
	eraser          eraser
	complain        rate.Sometimes
	started         time.Time
	evictAt, waitAt int64 // see [store.Store.Budget]

	repairs, storeReads               atomic.Uint64
	trimmed, evicted, evictedOldest   atomic.Uint64
	edits, deletes, erased, discarded atomic.Uint64
}

// New returns a history that needs [History.Receive] to be called, and [History.Run].
func New(s *store.Store, log *slog.Logger) *History {
	h := &History{store: s, log: log, started: time.Now(), complain: rate.Sometimes{Interval: time.Minute}}
	h.reads.init()
	h.eraser.history, h.eraser.complain.Interval = h, time.Minute
	h.evictAt, h.waitAt = s.Budget()
	for i := range h.shards {
		shard := &h.shards[i]
		shard.history, shard.index, shard.wake, shard.rooms = h, i, make(chan struct{}, 1), map[string]*Room{}
		shard.recent.limit = int(min(maxRecentBytes, s.History().MaxBytes) / store.Shards)
		shard.usage.wake, shard.usage.growing = make(chan struct{}, 1), map[string]int{}
		shard.indexes.reset()
		shard.names.Store(new(cursorNames))
	}
	return h
}

func (h *History) shardOf(room string) *shard { return &h.shards[store.Shard(room)] }

// Receive is a [store.Follower]'s Stored.
func (h *History) Receive(shard int, r store.Followed) { h.shards[shard].receive(r) }

// Run follows the streams, which must be there, until ctx ends.
func (h *History) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer h.reads.stop()
	warn := &rate.Sometimes{Interval: time.Minute}
	for i := range h.shards {
		f := &follower{shard: &h.shards[i], store: h.store}
		t := &trimmer{shard: f.shard, store: h.store, warn: warn}
		running.Go(func() { f.run(ctx) })
		running.Go(func() { t.run(ctx) })
	}
	running.Go(func() { h.eraser.run(ctx) })
	running.Go(func() {
		for flow.Sleep(ctx, h.within(markInterval)/4) {
			for i := range h.shards {
				h.shards[i].maintain()
			}
		}
	})
	for flow.Sleep(ctx, time.Second) {
		for i := range h.shards {
			h.shards[i].expireWaits(time.Now())
			h.shards[i].releaseHeld()
		}
	}
}

// AwaitReady returns once every stream is being followed, in today's format if it can have that.
func (h *History) AwaitReady(ctx context.Context) error {
	for i := range h.shards {
		for h.shards[i].await(ctx, 0) != nil {
			if ctx.Err() != nil {
				return errBehind
			}
		}
	}
	return h.awaitUpgrade(ctx)
}

// awaitUpgrade is for a new cluster, whose streams have the first release's format until
// its nodes have met. A node that served before that would refuse edits, and keep fewer
// messages than a room's rule says. It gives up on a node that stays away.
func (h *History) awaitUpgrade(ctx context.Context) error {
	const patience, step = 10 * time.Second, 10 * time.Millisecond
	for start := time.Now(); !h.upgraded() && !h.store.HeardFirstRelease(); {
		if time.Since(start) > patience {
			h.log.Warn("the store keeps the first release's format, since a node that holds a copy of it has not been heard")
			break
		}
		if !flow.Sleep(ctx, step) {
			return errBehind
		}
	}
	return nil
}

func (h *History) upgraded() bool {
	for i := range h.shards {
		if h.shards[i].roomLimit.Load() > 0 {
			return false
		}
	}
	return true
}

// Missed has every stream's end read now, because the bus may have lost something.
func (h *History) Missed() {
	for i := range h.shards {
		h.shards[i].pollNow.Store(true)
		flow.Signal(h.shards[i].wake)
	}
}

// Stats is a reading of a node's history.
type Stats struct {
	// Repairs counts the holes in rooms' live messages, and StoreReads the reads for replays and pages.
	Repairs, StoreReads uint64
	// Trimmed counts the messages that this node has deleted for their rooms' limits.
	// When bytes ran short, it deleted Evicted from the largest rooms, and EvictedOldest from all.
	Trimmed, Evicted, EvictedOldest uint64
	// CachedBytes are the recent messages and the indexes.
	CachedBytes int64
}

// Stats never waits.
func (h *History) Stats() Stats {
	stats := Stats{h.repairs.Load(), h.storeReads.Load(), h.trimmed.Load(), h.evicted.Load(), h.evictedOldest.Load(), 0}
	for i := range h.shards {
		s := &h.shards[i]
		s.mu.Lock()
		stats.CachedBytes += int64(s.recent.bytes + s.indexes.bytes)
		s.mu.Unlock()
	}
	return stats
}

// clock is monotonic time since the start.
func (h *History) clock() time.Duration { return time.Since(h.started) }

// within shortens an interval so that it comes round several times before history expires.
func (h *History) within(interval time.Duration) time.Duration {
	return min(interval, h.store.History().TTL/4)
}
