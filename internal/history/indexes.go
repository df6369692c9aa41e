package history

import (
	"container/list"
	"context"
	"time"
	"unsafe"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// maxIndexBytes bounds the rooms' indexes of all shards together.
const maxIndexBytes = 64 << 20

// indexCache holds the indexes of a shard's rooms that were needed last, and keeps
// them up to date with its records. The shard's lock guards it.
type indexCache struct {
	byRoom map[string]*roomIndex
	byUse  list.List // of the loaded ones, the latest first
	bytes  int
	loaded loadedMessages
}

type roomIndex struct {
	store.Index
	room string
	use  *list.Element // nil while it is being loaded
	// While it is being loaded, pending gathers the room's new records, without their data.
	pending []store.IndexRecord
	loaded  chan struct{} // closed when that ends, with err set
	err     error
}

func (x *roomIndex) size() int {
	const overhead = 400
	return overhead + len(x.Entries)*int(unsafe.Sizeof(store.IndexEntry{})) + x.ChangeCount()*int(unsafe.Sizeof(store.ChangeEntry{}))
}

// add takes a room's next record. roomLimit is JetStream's in format 1, and otherwise zero.
func (c *indexCache) add(r store.Followed, roomLimit int) {
	c.loaded.forget(r.Room)
	switch x := c.byRoom[r.Room]; {
	case x == nil:
	case x.use == nil:
		x.pending = append(x.pending, r.ForIndex())
	default:
		c.bytes -= x.size()
		if x.Add(r); roomLimit > 0 {
			x.DropOldest(len(x.Entries) - roomLimit)
		}
		c.bytes += x.size()
		c.shrink()
	}
}

// shrink keeps the latest index, however large.
func (c *indexCache) shrink() {
	for c.bytes > maxIndexBytes/store.Shards && c.byUse.Len() > 1 {
		c.forget(c.byUse.Back().Value.(*roomIndex).room)
	}
}

func (c *indexCache) forget(room string) {
	c.loaded.forget(room)
	if x := c.byRoom[room]; x != nil && x.use != nil {
		c.byUse.Remove(x.use)
		c.bytes -= x.size()
	}
	delete(c.byRoom, room)
}

// reset also voids the loads under way.
func (c *indexCache) reset() { *c = indexCache{byRoom: map[string]*roomIndex{}} }

// roomView is a room's index at one position of its shard.
type roomView struct {
	store.Index
	position event.Position
	names    *cursorNames
}

// view returns all that the store holds of a room, up to the shard's position. It
// loads the index if need be, once for all who ask.
func (s *shard) view(ctx context.Context, room string) (roomView, error) {
	for {
		if err := s.await(ctx, 0); err != nil {
			return roomView{}, err
		}
		s.mu.Lock()
		x := s.indexes.byRoom[room]
		if x == nil {
			x = &roomIndex{room: room, loaded: make(chan struct{})}
			s.indexes.byRoom[room] = x
			if s.toLoad = append(s.toLoad, x); !s.loading {
				s.loading = true
				go s.loadIndexes()
			}
		}
		if x.use != nil {
			s.indexes.byUse.MoveToFront(x.use)
			view := roomView{x.Copy(), s.position, s.names.Load()}
			view.DropBefore(s.front(view.Index, s.first))
			s.mu.Unlock()
			return view, nil
		}
		s.mu.Unlock()
		select {
		case <-ctx.Done():
			return roomView{}, ctx.Err()
		case <-x.loaded:
			if x.err != nil {
				return roomView{}, x.err
			}
		}
	}
}

// retained is view, cut to the room's limits.
func (s *shard) retained(ctx context.Context, room string) (roomView, error) {
	view, err := s.view(ctx, room)
	view.Index = view.Retained(s.limits(room), time.Now())
	return view, err
}

// limits returns a room's retention, as far as the stream's format allows it.
func (s *shard) limits(room string) store.Limits {
	limits := s.history.store.Limits(room)
	if most := int(s.roomLimit.Load()); most > 0 {
		limits.Size = min(limits.Size, most)
	}
	return limits
}

// loadIndexes runs while a shard has indexes to load. Those that are asked for
// during one batch make the next, so a storm of resumes costs few passes over the store.
func (s *shard) loadIndexes() {
	h := s.history
	for {
		s.mu.Lock()
		count := min(len(s.toLoad), store.MaxLoads)
		batch, rooms := s.toLoad[:count], make([]string, count)
		s.toLoad, s.loading = s.toLoad[count:], count > 0
		for i, x := range batch {
			rooms[i], x.pending = x.room, nil
		}
		upTo := event.Position{Epoch: s.names.Load().streamEpoch, Seq: s.position.Seq}
		s.mu.Unlock()
		if count == 0 {
			return
		}
		h.storeReads.Add(uint64(count))
		indexes, state, err := h.store.LoadIndexes(h.reads.ctx, rooms, upTo, h.reads.run)
		if err == nil {
			err = s.await(h.reads.ctx, state.End.Seq)
		}
		s.mu.Lock()
		for i, x := range batch {
			switch x.err = err; {
			case s.indexes.byRoom[x.room] != x:
			case err != nil:
				s.indexes.forget(x.room)
			default:
				s.install(x, indexes[i], s.names.Load().timelines.Bound(state))
			}
			close(x.loaded)
		}
		s.indexes.shrink()
		s.mu.Unlock()
	}
}

func (s *shard) install(x *roomIndex, found store.Loaded, state store.ShardState) {
	loaded := found.Index
	for _, r := range x.pending {
		loaded.AddRecord(r)
	}
	c := &s.indexes
	state.First = s.front(loaded, state.First)
	if loaded.Finish(state); len(x.pending) == 0 {
		c.loaded.keep(x.room, loaded, found.Records)
	}
	x.Index, x.pending, x.use = loaded, nil, c.byUse.PushFront(x)
	c.bytes += x.size()
}

// hasLost reports whether the room had, or may have had, messages before those of the view.
func (v roomView) hasLost() bool { return v.Floor > 0 || v.names.timelines.LossBefore() > 0 }
