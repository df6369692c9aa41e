package history

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// roomSizes has the bytes of a shard's rooms that are not small. JetStream tells only how many
// records a room has, so the trimmer reads the stream for their sizes, each record at most once.
type roomSizes struct {
	readThrough event.Position
	byRoom      map[string]roomSize
}

type roomSize struct{ records, bytes int64 }

// scaledTo returns the bytes of so many records of this room's mean size.
func (s roomSize) scaledTo(records int64) int64 { return s.bytes / max(s.records, 1) * records }

// update adds the records that were read since the last update, and takes off those that counts shows to be gone.
func (s *roomSizes) update(read map[string]roomSize, counts map[string]int, small int64) {
	updated := map[string]roomSize{}
	for room, count := range counts {
		records, newer := int64(count), read[room]
		older, kept := cmp.Or(s.byRoom[room], newer), min(newer.records, records)
		if bytes := newer.scaledTo(kept) + older.scaledTo(records-kept); bytes > small {
			updated[room] = roomSize{records, bytes}
		}
	}
	s.byRoom = updated
}

// largeRooms returns those that are not small, or have far more than their limit, the largest first.
func (t *trimmer) largeRooms(ctx context.Context, state store.ShardState, counts map[string]int, excess int64) (rooms []candidate, err error) {
	small := t.history.evictAt / smallRoomShare
	indexed, others := t.indexedSizes(counts), state.Bytes
	for _, bytes := range indexed {
		others -= bytes
	}
	// In a flood all the other rooms together stay below the cut, and so nothing needs to be read.
	if others > evenLevel(slices.Collect(maps.Values(indexed)), excess) {
		read, err := t.readNewSizes(ctx, state)
		if err != nil {
			return nil, err
		}
		t.sizes.update(read, counts, small)
	}
	for room, count := range counts {
		bytes, exact := indexed[room]
		if !exact {
			bytes = t.sizes.byRoom[room].scaledTo(int64(count))
		}
		if bytes > small || count > trimEvery/8 && count > 2*t.store.Limits(room).Size {
			rooms = append(rooms, candidate{room: room, bytes: bytes})
		}
	}
	slices.SortFunc(rooms, func(a, b candidate) int { return cmp.Compare(b.bytes, a.bytes) })
	return rooms, nil
}

// indexedSizes returns the bytes of the rooms whose index is in memory.
func (t *trimmer) indexedSizes(counts map[string]int) map[string]int64 {
	sizes := map[string]int64{}
	t.mu.Lock()
	defer t.mu.Unlock()
	for room := range counts {
		if x := t.indexes.byRoom[room]; x != nil && x.use != nil {
			sizes[room] = t.bytesOf(room, x.Index)
		}
	}
	return sizes
}

// readNewSizes adds up, for each room, the records that it has not read before.
func (t *trimmer) readNewSizes(ctx context.Context, state store.ShardState) (map[string]roomSize, error) {
	epoch := t.names.Load().epoch
	if t.sizes.readThrough.Epoch != epoch {
		t.sizes = roomSizes{}
	}
	read, through := map[string]roomSize{}, max(t.sizes.readThrough.Seq, max(state.First, 1)-1)
	for through < state.End.Seq {
		records, err := t.store.ReadAfter(ctx, t.index, through)
		if err != nil || len(records) == 0 {
			return nil, cmp.Or(err, errBehind)
		}
		for _, r := range records {
			size := read[r.Room]
			read[r.Room] = roomSize{size.records + 1, size.bytes + t.store.StoredSize(r.Room, len(r.Data)+len(r.User), r.Keyed)}
			through = r.Seq
		}
	}
	t.sizes.readThrough = event.Position{Epoch: epoch, Seq: through}
	return read, nil
}

func (t *trimmer) bytesOf(room string, x store.Index) (bytes int64) {
	for _, e := range x.Entries {
		if !x.Changed(e.Seq) {
			bytes += t.store.StoredSize(room, int(e.Bytes), e.Keyed)
		}
	}
	for _, e := range x.Changes() {
		bytes += t.store.StoredSize(room, int(e.Bytes), e.Keyed)
	}
	return bytes
}
