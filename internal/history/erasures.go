package history

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/store"
)

// maxForeignObsolete is how many obsolete records an index may list on a node that
// does not erase them, and so is not told when they have gone.
const maxForeignObsolete = 4096

// erasures is what a shard knows of its obsolete records.
type erasures struct {
	// counted were found by the latest round, and fresh counts the reminders since it began.
	counted, fresh atomic.Int64
	hasKeys        atomic.Bool

	// Guarded by the shard's lock.
	keys    map[store.KeyHash]store.ErasedKey
	evicted uint64 // see [store.Index.Front]
}

func (e *erasures) any() bool { return e.fresh.Load() > 0 || e.counted.Load() > 0 }

// applyNote must be called under the lock.
func (s *shard) applyNote(note store.Note) {
	e := &s.erasures
	if e.evicted = max(e.evicted, note.Evicted); note.Reminder && (e.fresh.Load() == 0 || s.history.store.Owns(s.index)) {
		e.fresh.Add(1)
	}
	for _, key := range note.Keys {
		if e.keys == nil {
			e.keys = map[store.KeyHash]store.ErasedKey{}
		}
		e.keys[key.Hash] = key
		e.hasKeys.Store(true)
	}
}

// expireKeys must be called under the lock.
func (s *shard) expireKeys() {
	e, cutoff := &s.erasures, time.Now().Add(-s.history.store.KeyWindow()).UnixMilli()
	if maps.DeleteFunc(e.keys, func(_ store.KeyHash, key store.ErasedKey) bool { return key.Time < cutoff }); len(e.keys) == 0 {
		e.keys = nil
		e.hasKeys.Store(false)
	}
}

// erasedUnder returns the sequence number of a message that was published under a
// key and has been erased since, or zero. A retry must not bring its text back.
func (s *shard) erasedUnder(room, key string) uint64 {
	if key == "" || !s.erasures.hasKeys.Load() {
		return 0
	}
	hash := store.HashKey(room, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.erasures.keys[hash]; time.Since(time.UnixMilli(found.Time)) < s.history.store.KeyWindow() {
		return found.Seq
	}
	return 0
}

// noteErased takes records off their room's list of obsolete ones.
func (s *shard) noteErased(room string, epoch uint64, records map[uint64]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch x := s.indexes.byRoom[room]; {
	case x == nil || s.position.Epoch != epoch:
	case x.use == nil:
		s.indexes.forget(room) // the load may have read some
	default:
		s.indexes.bytes -= x.size()
		x.Erased(records)
		s.indexes.bytes += x.size()
	}
}

// limitObsolete must be called under the lock.
func (s *shard) limitObsolete(room string) {
	if x := s.indexes.byRoom[room]; x != nil && len(x.Obsolete()) > maxForeignObsolete && !s.history.store.Owns(s.index) {
		s.indexes.forget(room)
	}
}

// front returns the first sequence number that counts for a room, given the stream's. The lock must be held.
func (s *shard) front(x store.Index, first uint64) uint64 {
	if x.LastChange() == 0 {
		return first
	}
	ttl := s.history.store.LongestTTL()
	return x.Front(first, s.erasures.evicted, time.Now().Add(-ttl+min(ttl/64, time.Minute)).UnixMilli()) // clocks differ
}

// spareObsolete lowers a trim so that it leaves the records that wait to be erased.
func (t *trimmer) spareObsolete(ctx context.Context, room string, view roomView, kept store.Index) (store.Index, error) {
	floor := kept.Floor
	for _, o := range view.Obsolete() {
		floor = min(floor, o.Seq-1)
	}
	if floor == kept.Floor {
		return kept, nil
	}
	kept = view.Index
	if kept.DropThrough(floor); t.erasures.any() {
		return kept, nil
	}
	return kept, t.store.Remind(ctx, room) // another node has erased them, or their reminder was lost
}

// discountObsolete returns the bytes that the eraser is going to free, for which nothing
// must be evicted. If publishers are waiting, it frees them at once.
func (t *trimmer) discountObsolete(ctx context.Context) (bytes int64, err error) {
	if !t.erasures.any() {
		return 0, nil
	}
	reminders, err := t.store.Reminders(ctx, t.index)
	if err != nil {
		return 0, err
	}
	round := shardRound{shard: t.shard, end: t.current()}
	if err := round.readRooms(ctx, reminders); err != nil {
		return 0, err
	}
	for _, room := range round.rooms {
		for _, o := range room.obsolete {
			bytes += t.store.StoredSize(room.name, int(o.Bytes), o.Keyed)
		}
		for some := range slices.Chunk(room.obsolete, 256) {
			if t.hasSpace() {
				break
			}
			if err := t.remove(ctx, room.name, round.end.Epoch, some, func() {}); err != nil {
				return 0, err
			}
		}
	}
	return bytes, nil
}

// ChangeStats is a reading of a node's edits, deletes and erasure.
type ChangeStats struct {
	// Edits and Deletes were made through this node.
	Edits, Deletes uint64
	// Erased records were overwritten, and Discarded ones only deleted, because bytes ran short.
	Erased, Discarded uint64
	// Waiting is about how many records this node has yet to erase. It is zero only when that is none.
	Waiting int64
}

// ChangeStats never waits.
func (h *History) ChangeStats() ChangeStats {
	stats := ChangeStats{Edits: h.edits.Load(), Deletes: h.deletes.Load(), Erased: h.erased.Load(), Discarded: h.discarded.Load()}
	for i := range h.shards {
		if e := &h.shards[i].erasures; h.store.Owns(i) {
			stats.Waiting += e.fresh.Load() + e.counted.Load()
		}
	}
	if stats.Waiting == 0 && (h.eraser.jobsDue.Load() || h.eraser.jobsCompacting.Load()) {
		stats.Waiting = 1
	}
	return stats
}
