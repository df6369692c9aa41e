package history

import (
	"cmp"
	"context"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// trimEvery is the least number of new messages after which a room is trimmed to
	// its limits. A trim costs about as much as storing that many.
	trimEvery = 64
	// maxGrowing is how many of a shard's rooms have their growth counted.
	maxGrowing = 4096
)

// usage is what a shard holds, as far as this node can tell.
type usage struct {
	// stored is never below the truth for long: it grows with each record, and only the trimmer lowers it.
	stored, inFlight atomic.Int64
	wake             chan struct{} // of the trimmer

	// Guarded by the shard's lock.
	growing map[string]int // records since each room was last trimmed
	due     []string       // rooms that have grown enough
}

// countRecord must be called under the lock.
func (s *shard) countRecord(r store.Followed) {
	u, h := &s.usage, s.history
	if s.roomLimit.Load() > 0 {
		return // JetStream does the trimming
	}
	size := h.store.StoredSize(r.Room, len(r.Data)+len(r.User), r.Keyed)
	if len(u.growing) >= maxGrowing {
		if maps.DeleteFunc(u.growing, func(_ string, grown int) bool { return grown < trimEvery/8 }); len(u.growing) >= maxGrowing/2 {
			clear(u.growing)
		}
	}
	grown := u.growing[r.Room] + 1
	due := grown%trimEvery == 0 && grown >= h.store.Limits(r.Room).Size/4 && len(u.due) < maxGrowing
	if due {
		u.due, grown = append(u.due, r.Room), 0
	}
	if u.growing[r.Room] = grown; u.stored.Add(size) > h.evictAt || due {
		flow.Signal(u.wake)
	}
}

// hasSpace is false while publishers must wait for an eviction.
func (s *shard) hasSpace() bool {
	return s.roomLimit.Load() > 0 || s.usage.stored.Load()+s.usage.inFlight.Load() < s.history.waitAt
}

// trimmer is the goroutine that deletes what a shard's rooms no longer retain, and
// evicts when the shard has too many bytes. One node does so for each shard.
type trimmer struct {
	*shard
	store      *store.Store
	warn       *rate.Sometimes
	swept      event.Position // up to here, only rooms with the longest TTL have messages
	sweptUnder uint64         // the version of the retention for which that holds
	sizes      roomSizes
}

func (t *trimmer) run(ctx context.Context) {
	const pause = 20 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.usage.wake:
		}
		err := cmp.Or(t.evictIfFull(ctx), t.trimDue(ctx))
		if t.releaseHeld(); err != nil {
			t.history.log.Debug("cannot trim a stream just now", "shard", t.index, "cause", err)
			flow.Sleep(ctx, retryInterval)
		} else if t.hasSpace() {
			flow.Sleep(ctx, pause)
		}
		if t.usage.stored.Load() > t.history.waitAt && t.roomLimit.Load() == 0 {
			flow.Signal(t.usage.wake)
		}
	}
}

func (t *trimmer) trimDue(ctx context.Context) error {
	t.mu.Lock()
	due := t.usage.due
	t.usage.due = nil
	t.mu.Unlock()
	for i := 0; i < len(due) && t.store.Owns(t.index) && t.hasSpace(); i++ {
		view, err := t.view(ctx, due[i])
		var kept store.Index
		if err == nil {
			kept, err = t.spareObsolete(ctx, due[i], view, t.needed(due[i], view))
		}
		if err == nil {
			err = t.trim(ctx, due[i], view, kept, &t.history.trimmed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// needed returns the part of a room that must stay in the store.
func (t *trimmer) needed(room string, view roomView) store.Index {
	now := time.Now()
	return view.Trimmed(t.store.Limits(room), now, now.Add(-t.store.KeyWindow()))
}

// trim deletes what a room has beyond kept, and counts it.
func (t *trimmer) trim(ctx context.Context, room string, view roomView, kept store.Index, counter *atomic.Uint64) error {
	if len(kept.Entries) == len(view.Entries) && len(kept.Changes()) == len(view.Changes()) {
		return nil
	}
	err := t.trimThrough(ctx, room, event.Position{Epoch: view.position.Epoch, Seq: kept.Floor})
	if err == nil {
		counter.Add(uint64(len(view.Entries) - len(kept.Entries)))
	}
	return err
}

// finishTrim deletes what the store still holds below a room's floor. What a purge has left is the eraser's.
func (t *trimmer) finishTrim(ctx context.Context, room string, view roomView) error {
	if view.Floor <= view.Purged() {
		return nil
	}
	oldest, err := t.store.OldestSeq(ctx, room)
	if err != nil || oldest == 0 || oldest > view.Floor {
		return err
	}
	return t.trimThrough(ctx, room, event.Position{Epoch: view.position.Epoch, Seq: view.Floor})
}

func (t *trimmer) trimThrough(ctx context.Context, room string, floor event.Position) error {
	if err := t.beforeTrim(ctx, room, floor.Seq); err != nil {
		return err
	}
	if !t.verified() || t.names.Load().epoch != floor.Epoch {
		return errBehind // the floor may be of another history
	}
	seq, err := t.store.Trim(ctx, room, floor.Seq)
	if err != nil {
		return err
	}
	return t.await(ctx, seq)
}

// readUsage corrects the estimate of the stored bytes.
func (t *trimmer) readUsage(ctx context.Context) (store.ShardState, error) {
	estimate := t.usage.stored.Load()
	state, err := t.store.ReadState(ctx, t.index)
	if err == nil {
		t.usage.stored.Add(state.Bytes - estimate)
		err = t.await(ctx, state.End.Seq)
	}
	t.noteFirst(state)
	return state, err
}
