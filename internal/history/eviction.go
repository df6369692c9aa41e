package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// smallRoomShare says which rooms are never singled out for eviction: those with
	// less than this part of their shard's budget.
	smallRoomShare = 1024
	// maxEvictedRooms is how many indexes one round of eviction loads.
	maxEvictedRooms = 64
	// maxUnexpired messages in a row end the search for expired ones.
	maxUnexpired = 256
)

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
	obsolete, err := t.discountObsolete(ctx)
	if state.Bytes -= obsolete; err != nil || state.Bytes <= h.evictAt {
		return err
	}
	excess := state.Bytes - h.evictAt/10*9
	counts, err := t.store.CountRooms(ctx, t.index)
	if err != nil {
		return err
	}
	freed, err := t.trimExpired(ctx, state, counts, excess)
	if err == nil && state.Bytes-freed > h.evictAt {
		err = t.evict(ctx, state, counts, excess-freed)
	}
	if err == nil {
		_, err = t.readUsage(ctx)
	}
	return err
}

// evict takes from the largest rooms, or from all if none is large.
func (t *trimmer) evict(ctx context.Context, state store.ShardState, counts map[string]int, excess int64) error {
	rooms, err := t.largeRooms(ctx, state, counts, excess)
	if err != nil {
		return err
	}
	freed, exhausted, err := t.evictLargest(ctx, rooms, excess)
	if err == nil && exhausted && excess-freed > t.history.evictAt/10 {
		err = t.evictOldest(ctx, state, excess-freed)
	}
	return err
}

// trimExpired deletes messages that have outlived their room's TTL. JetStream does
// so only at the longest TTL, and nothing that is retained may be evicted while they take up space.
func (t *trimmer) trimExpired(ctx context.Context, state store.ShardState, counts map[string]int, excess int64) (freed int64, err error) {
	shortLived := func(room string) bool { return t.store.Limits(room).TTL < t.store.LongestTTL() }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(counts)), shortLived) {
		return 0, nil
	}
	epoch := t.names.Load().epoch
	if version := t.store.RetentionVersion(); t.swept.Epoch != epoch || t.sweptUnder != version {
		t.swept, t.sweptUnder = event.Position{Epoch: epoch}, version
	}
	// Rooms may have several TTLs, so the next sweep starts again at the first message that is still to expire.
	floors, messages, waiting := map[string]uint64{}, 0, uint64(0)
	through := max(t.swept.Seq, max(state.First, 1)-1)
	for young := 0; freed < excess && through < state.End.Seq && young < maxUnexpired; {
		records, err := t.store.ReadAfter(ctx, t.index, through)
		if err != nil || len(records) == 0 {
			return 0, cmp.Or(err, errBehind)
		}
		for _, r := range records {
			switch through = r.Seq; {
			case len(r.Data) == 0 || !shortLived(r.Room):
			case time.Since(time.UnixMilli(r.Time)) > t.store.Limits(r.Room).TTL:
				floors[r.Room], messages, young = r.Seq, messages+1, 0
				freed += t.store.StoredSize(r.Room, len(r.Data)+len(r.User), r.Keyed)
			default:
				waiting, young = cmp.Or(waiting, r.Seq), young+1
			}
		}
	}
	for room, floor := range floors {
		if err := t.trimThrough(ctx, room, event.Position{Epoch: epoch, Seq: floor}); err != nil {
			return 0, err
		}
	}
	t.history.trimmed.Add(uint64(messages))
	t.swept.Seq = cmp.Or(waiting, through+1) - 1
	return freed, nil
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
func (t *trimmer) evictLargest(ctx context.Context, rooms []candidate, excess int64) (freed int64, exhausted bool, err error) {
	h := t.history
	small := h.evictAt / smallRoomShare
	var sizes []int64
	level, loaded := small, 0
	for ; loaded < min(len(rooms), maxEvictedRooms) && freed < excess && (rooms[loaded].bytes > level || level == small); loaded++ {
		c := &rooms[loaded]
		if c.view, err = t.view(ctx, c.room); err != nil {
			return 0, false, err
		}
		c.kept = t.needed(c.room, c.view)
		c.bytes = t.bytesOf(c.room, c.kept)
		freed, sizes = freed+t.bytesOf(c.room, c.view.Index)-c.bytes, append(sizes, c.bytes)
		level = max(small, evenLevel(sizes, excess-freed))
	}
	for _, c := range rooms[:loaded] {
		retained, counter := len(c.view.Retained(t.store.Limits(c.room), time.Now()).Entries), &h.trimmed
		for size, records := c.bytes, c.kept.Records(); size > level; records = records[1:] {
			oldest := t.store.StoredSize(c.room, int(records[0].Bytes), records[0].Keyed)
			size, freed = size-oldest, freed+oldest
			c.kept.DropThrough(records[0].Seq)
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
	if err := t.beforeTrim(ctx, "", through); err != nil {
		return err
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
