package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// trimEvery is the least number of new messages after which a room is trimmed to
	// its limits. A trim costs about as much as storing that many.
	trimEvery = 64
	// maxGrowing is how many of a shard's rooms have their growth counted.
	maxGrowing = 4096
	// smallRoomShare says which rooms are never singled out for eviction: those with
	// less than this part of their shard's budget.
	smallRoomShare = 1024
	// maxEvictedRooms is how many indexes one round of eviction loads.
	maxEvictedRooms = 64
)

// usage is what a shard holds, as far as this node can tell.
type usage struct {
	// stored is never below the truth for long: it grows with each record, and only the trimmer lowers it.
	stored, inFlight atomic.Int64
	wake             chan struct{} // of the trimmer

	// Guarded by the shard's lock.
	growing map[string]growth // since each room was last trimmed
	due     []string          // rooms that have grown enough
}

type growth struct {
	messages int
	bytes    int64
}

// countRecord must be called under the lock.
func (s *shard) countRecord(r store.Followed) {
	u, h := &s.usage, s.history
	if s.roomLimit.Load() > 0 {
		return // JetStream does the trimming
	}
	size := h.store.StoredSize(r.Room, len(r.Data)+len(r.User), r.Keyed)
	if len(u.growing) >= maxGrowing {
		if maps.DeleteFunc(u.growing, func(_ string, g growth) bool { return g.messages < trimEvery/8 }); len(u.growing) >= maxGrowing/2 {
			clear(u.growing)
		}
	}
	g := u.growing[r.Room]
	g.messages, g.bytes = g.messages+1, g.bytes+size
	due := g.messages%trimEvery == 0 && g.messages >= h.store.Limits(r.Room).Size/4 && len(u.due) < maxGrowing
	if due {
		u.due, g.messages = append(u.due, r.Room), 0
	}
	if u.growing[r.Room] = g; u.stored.Add(size) > h.evictAt || due {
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
	store *store.Store
	warn  *rate.Sometimes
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
		if err == nil {
			err = t.trim(ctx, due[i], view, t.needed(due[i], view), &t.history.trimmed)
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
	if len(kept.Entries) == len(view.Entries) {
		return nil
	}
	seq, err := t.store.Trim(ctx, room, kept.Floor)
	if err != nil {
		return err
	}
	counter.Add(uint64(len(view.Entries) - len(kept.Entries)))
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

// evictIfFull frees a tenth of the budget at a time. Another node than the shard's
// own steps in only when its publishers are waiting.
func (t *trimmer) evictIfFull(ctx context.Context) error {
	h := t.history
	if t.usage.stored.Load() <= h.evictAt {
		return nil
	}
	state, err := t.readUsage(ctx)
	if err != nil || !state.Current || state.Bytes <= h.evictAt || !t.store.Owns(t.index) && state.Bytes < h.waitAt {
		return err
	}
	excess := state.Bytes - h.evictAt/10*9
	freed, exhausted, err := t.evictLargest(ctx, state, excess)
	if err == nil && exhausted && state.Bytes-freed > h.evictAt {
		err = t.evictOldest(ctx, state, excess-freed)
	}
	if err == nil {
		_, err = t.readUsage(ctx)
	}
	return err
}

// candidate is a room that may be evicted from.
type candidate struct {
	room  string
	bytes int64 // an estimate, until its index is loaded
	view  roomView
	kept  store.Index
}

// evictLargest cuts the largest rooms down to one size, and deletes what they no
// longer need in any case. exhausted says that no large room is left to look at.
func (t *trimmer) evictLargest(ctx context.Context, state store.ShardState, excess int64) (freed int64, exhausted bool, err error) {
	h := t.history
	small := h.evictAt / smallRoomShare
	rooms, err := t.largeRooms(ctx, state, small)
	if err != nil {
		return 0, false, err
	}
	var sizes []int64
	level, loaded := small, 0
	for ; loaded < min(len(rooms), maxEvictedRooms) && freed < excess && (rooms[loaded].bytes > level || level == small); loaded++ {
		c := &rooms[loaded]
		if c.view, err = t.view(ctx, c.room); err != nil {
			return 0, false, err
		}
		c.kept = t.needed(c.room, c.view)
		c.bytes = t.bytesOf(c.room, c.kept.Entries)
		freed, sizes = freed+t.bytesOf(c.room, c.view.Entries)-c.bytes, append(sizes, c.bytes)
		level = max(small, evenLevel(sizes, excess-freed))
	}
	for _, c := range rooms[:loaded] {
		retained, counter := len(c.view.Retained(t.store.Limits(c.room), time.Now()).Entries), &h.trimmed
		for size := c.bytes; size > level; c.kept.DropOldest(1) {
			oldest := t.bytesOf(c.room, c.kept.Entries[:1])
			size, freed = size-oldest, freed+oldest
		}
		if len(c.kept.Entries) < retained {
			counter = &h.evicted
			t.warn.Do(func() {
				h.log.Warn("history has reached --history-max-bytes; the largest rooms lose their oldest messages", "room", c.room)
			})
		}
		if err := t.trim(ctx, c.room, c.view, c.kept, counter); err != nil {
			return 0, false, err
		}
	}
	return freed, loaded == len(rooms) || freed == 0, nil
}

// largeRooms returns those that may have more than some bytes, or than their limit, the largest first.
func (t *trimmer) largeRooms(ctx context.Context, state store.ShardState, bytes int64) (rooms []candidate, err error) {
	counts, err := t.store.CountRooms(ctx, t.index)
	average := state.Bytes / max(state.Records, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	for room, count := range counts {
		c := candidate{room: room, bytes: max(int64(count)*average, t.usage.growing[room].bytes)}
		if x := t.indexes.byRoom[room]; x != nil && x.use != nil {
			c.bytes = t.bytesOf(room, x.Entries)
		}
		if c.bytes > bytes || count > trimEvery/8 && count > 2*t.store.Limits(room).Size {
			rooms = append(rooms, c)
		}
	}
	slices.SortFunc(rooms, func(a, b candidate) int { return cmp.Compare(b.bytes, a.bytes) })
	return rooms, err
}

func (t *trimmer) bytesOf(room string, entries []store.IndexEntry) (bytes int64) {
	for _, e := range entries {
		bytes += t.store.StoredSize(room, int(e.Bytes), e.Keyed)
	}
	return bytes
}

// evenLevel returns the highest size to which cutting all larger ones frees excess.
func evenLevel(sizes []int64, excess int64) int64 {
	sizes = slices.SortedFunc(slices.Values(sizes), func(a, b int64) int { return cmp.Compare(b, a) })
	var total, level int64
	for i, size := range sizes {
		total += size
		if level = (total - max(excess, 0)) / int64(i+1); i+1 == len(sizes) || level >= sizes[i+1] {
			break
		}
	}
	return max(level, 0)
}

// evictOldest deletes from the front of the stream, for when it is full of small rooms.
func (t *trimmer) evictOldest(ctx context.Context, state store.ShardState, excess int64) error {
	through, messages := max(state.First, 1)-1, 0
	for excess > 0 && through < state.End.Seq {
		records, err := t.store.ReadAfter(ctx, t.index, through)
		if err != nil || len(records) == 0 {
			return cmp.Or(err, errBehind)
		}
		for i := 0; i < len(records) && excess > 0; i++ {
			r := records[i]
			if through, excess = r.Seq, excess-t.store.StoredSize(r.Room, len(r.Data)+len(r.User), r.Keyed); len(r.Data) > 0 {
				messages++
			}
		}
	}
	if err := t.store.TrimShard(ctx, t.index, through); err != nil {
		return err
	}
	t.history.evictedOldest.Add(uint64(messages))
	t.warn.Do(func() {
		t.history.log.Warn("history has reached --history-max-bytes and no room is large; the oldest messages of all rooms are deleted")
	})
	return nil
}
