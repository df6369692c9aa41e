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
	if err != nil || state.Bytes-obsolete <= h.evictAt {
		return err
	}
	target := obsolete + h.evictAt/10*9
	counts, err := t.store.CountRooms(ctx, t.index, state.End.Seq)
	if err != nil {
		return err
	}
	freed, err := t.trimExpired(ctx, state, counts, state.Bytes-target)
	if state.Bytes -= freed; err == nil && state.Bytes-obsolete > h.evictAt {
		err = t.evict(ctx, state, counts, target)
	}
	if err == nil {
		_, err = t.readUsage(ctx)
	}
	return err
}

// evict brings the stream's bytes down to target. It takes from the largest rooms, or from all if none is large.
func (t *trimmer) evict(ctx context.Context, state store.ShardState, counts map[string]int, target int64) error {
	excess := state.Bytes - target
	rooms, err := t.largeRooms(ctx, state, counts, excess)
	if err != nil {
		return err
	}
	largest, err := t.loadLargest(ctx, rooms, excess)
	if err != nil {
		return err
	}
	// The indexes may show another node's eviction, or one that failed halfway. Its bytes must not be
	// freed a second time, so they are counted again once the store agrees with the indexes.
	for _, c := range largest {
		if err := t.finishTrim(ctx, c.room, c.view); err != nil {
			return err
		}
	}
	if state, err = t.readUsage(ctx); err != nil || state.Bytes <= target {
		return err
	}
	excess = min(excess, state.Bytes-target)
	freed, err := t.cutToOneSize(ctx, largest, excess)
	if exhausted := len(largest) == len(rooms) || freed == 0; err == nil && exhausted && excess-freed > t.history.evictAt/10 {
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
	bytes int64 // an estimate until its index is loaded, and then those of kept
	view  roomView
	kept  store.Index
	// unneeded is the bytes of view that are beyond the room's own limits.
	unneeded int64
}

// loadLargest loads the indexes of as many of the first rooms as have to be cut to free excess.
func (t *trimmer) loadLargest(ctx context.Context, rooms []candidate, excess int64) (loaded []candidate, err error) {
	for _, c := range rooms[:min(len(rooms), maxEvictedRooms)] {
		level, unneeded := t.cutLevel(loaded, excess)
		if unneeded >= excess || c.bytes <= level && level > t.history.evictAt/smallRoomShare {
			break
		}
		if c.view, err = t.view(ctx, c.room); err != nil {
			return nil, err
		}
		c.kept = t.needed(c.room, c.view)
		c.bytes = t.bytesOf(c.room, c.kept)
		c.unneeded = t.bytesOf(c.room, c.view.Index) - c.bytes
		loaded = append(loaded, c)
	}
	return loaded, nil
}

// cutLevel returns the size to which loaded rooms must be cut to free excess, and what they free in any case.
func (t *trimmer) cutLevel(rooms []candidate, excess int64) (level, unneeded int64) {
	var sizes []int64
	for _, c := range rooms {
		sizes, unneeded = append(sizes, c.bytes), unneeded+c.unneeded
	}
	return max(t.history.evictAt/smallRoomShare, evenLevel(sizes, excess-unneeded)), unneeded
}

// cutToOneSize evicts from loaded rooms, and deletes what they no longer need in any case.
func (t *trimmer) cutToOneSize(ctx context.Context, rooms []candidate, excess int64) (freed int64, err error) {
	h := t.history
	level, freed := t.cutLevel(rooms, excess)
	for _, c := range rooms {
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
			return 0, err
		}
	}
	return freed, nil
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
