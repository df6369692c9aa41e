package state

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

// delivery is what a room keeps for the members that asked for its state.
type delivery struct {
	emit    func(event.Update) // nil while the room has no [Feed]
	cursors map[*Cursor]struct{}

	volatile      map[*entry]int64 // those whose latest value is volatile, with its memory
	volatileBytes int64

	// chunks have been made at the present version. Members that are equally far behind share them.
	chunks map[chunkKey]*Chunk
}

// announce counts a change, and passes it on to the members that are keeping up.
func (r *room) announce(e *event.Event) {
	r.version, r.chunks = r.version+1, nil
	if len(r.cursors) > 0 {
		r.emit(event.Update{Route: event.Conflated, Event: e, Position: event.Position{Seq: r.version}})
	}
}

// Feed keeps a room's copy on this node, and passes on its changes. A room has one at a time.
type Feed struct{ room *room }

// Open has emit called with each change, whose position counts them. emit runs under the state's lock.
func (s *State) Open(name string, emit func(event.Update)) Feed {
	s.mu.Lock()
	defer s.unlock()
	r := s.use(name)
	r.emit, r.cursors = emit, map[*Cursor]struct{}{}
	return Feed{r}
}

// Close needs the feed's cursors to have been closed.
func (f Feed) Close() {
	r := f.room
	r.state.mu.Lock()
	defer r.state.unlock()
	r.forgetDelivered()
	r.emit, r.cursors, r.usedAt = nil, nil, time.Now()
}

// Cursor is what one member has been sent of a room's state. It belongs to the member's loop.
//
// A member that keeps up is live: it is given each change. One that is behind, or has just come, goes
// round the slots in the order of their names, a chunk at a time, and gets the newest value of those
// that have changed since it last passed them. So a slot that changes often keeps no other waiting.
// It is live again once nothing has changed during a whole round.
type Cursor struct {
	room *room
	// live is 1 more than the version that a live member has got, and zero for one that is behind.
	live atomic.Uint64

	// The state's lock guards the rest.
	joinedAt uint64 // the room's version; volatile values up to it are not for this member
	synced   bool
	// passed are the ranges of this round, and ahead what is left of those of the last one.
	passed, ahead []span
}

// span says that a member has the slots after the previous span's, through last, as they were at a version.
type span struct {
	last    string
	version uint64
}

// lastSlot sorts after every name, since it is not UTF-8.
const lastSlot = "\xff"

// Start returns a cursor that is behind by all of the room's values.
func (f Feed) Start() *Cursor {
	r := f.room
	r.state.mu.Lock()
	defer r.state.unlock()
	r.expire(time.Now())
	c := &Cursor{room: r, joinedAt: r.version, ahead: []span{{lastSlot, 0}}}
	r.cursors[c] = struct{}{}
	return c
}

// Close ends the cursor.
func (c *Cursor) Close() {
	c.room.state.mu.Lock()
	defer c.room.state.unlock()
	delete(c.room.cursors, c)
}

// Live returns the position of the last change that the member has, unless it is behind.
func (c *Cursor) Live() (position uint64, live bool) {
	n := c.live.Load()
	return n - 1, n != 0
}

// Advance notes that a live member has been given the changes up to a position.
func (c *Cursor) Advance(position uint64) { c.live.Store(position + 1) }

// FallBehind takes a live member off the changes. It goes on with [Cursor.Next].
func (c *Cursor) FallBehind() {
	s := c.room.state
	s.conflated.Add(1)
	s.mu.Lock()
	defer s.unlock()
	c.ahead = []span{{lastSlot, c.live.Swap(0) - 1}}
}

// Chunk is some values for a member that is behind. Any goroutine may use it.
type Chunk struct {
	mu    sync.Mutex
	batch event.Batch
	last  string // the slot up to which it reaches
}

// Len counts the values.
func (c *Chunk) Len() int { return len(c.batch.Events) }

// Encode returns the bytes of all the values, which are made once for each encoder.
func (c *Chunk) Encode(by *event.Encoder) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.batch.Encode(by)
}

// chunkKey is all that a chunk depends on, for a member that has one span ahead.
type chunkKey struct {
	after             string
	version, joinedAt uint64
	maxBytes          int
}

// Next returns about maxBytes of values for a member that is behind, which may be none. synced says,
// once, that with them the member has had every slot. The member may be live afterwards.
func (c *Cursor) Next(maxBytes int) (chunk *Chunk, synced bool) {
	r := c.room
	r.state.mu.Lock()
	defer r.state.unlock()
	key := chunkKey{version: c.ahead[0].version, joinedAt: c.joinedAt, maxBytes: maxBytes}
	if n := len(c.passed); n > 0 {
		key.after = c.passed[n-1].last
	}
	shared := len(c.ahead) == 1 && len(r.cursors) > 1
	if chunk = r.chunks[key]; chunk == nil || !shared {
		chunk = c.collect(key.after, maxBytes)
	}
	if shared {
		if r.chunks == nil {
			r.chunks = map[chunkKey]*Chunk{}
		}
		r.chunks[key] = chunk
	}
	if n := len(c.passed); n > 0 && c.passed[n-1].version == r.version {
		c.passed = c.passed[:n-1]
	}
	c.passed = append(c.passed, span{chunk.last, r.version})
	if chunk.last != lastSlot {
		for c.ahead[0].last <= chunk.last {
			c.ahead = c.ahead[1:]
		}
		return chunk, false
	}
	if c.passed, c.ahead = nil, c.passed; len(c.ahead) == 1 {
		c.ahead = nil
		c.Advance(r.version)
	}
	synced, c.synced = !c.synced, true
	return chunk, synced
}

func (c *Cursor) collect(after string, maxBytes int) *Chunk {
	chunk, ahead := &Chunk{last: lastSlot}, c.ahead
	c.room.slots.Ascend(after, func(slot string, e *entry) bool {
		for ahead[0].last < slot {
			ahead = ahead[1:]
		}
		value := e.changeSince(ahead[0].version, c.joinedAt)
		if value == nil || slot == after {
			return true
		}
		if maxBytes -= event.Size(value); maxBytes < 0 && chunk.Len() > 0 {
			chunk.last = chunk.batch.Events[chunk.Len()-1].Slot
			return false
		}
		chunk.batch.Events = append(chunk.batch.Events, value)
		return true
	})
	return chunk
}

// changeSince returns what a member lacks that had the slot as it was at a version, or nil.
func (e *entry) changeSince(version, joinedAt uint64) *event.Event {
	switch {
	case e.latestAt <= version:
	case e.latest != e.stored && e.latestAt <= joinedAt:
		if e.storedAt > version {
			return e.stored
		}
	case !isNull(e.latest) || e.created <= version:
		return e.latest
	}
	return nil
}

// forgetDelivered drops the cleared slots that no member may still have, and the volatile
// values whose members have all gone.
func (r *room) forgetDelivered() {
	if r.chunks = nil; r.slots.Len() == r.stored && len(r.volatile) == 0 {
		return
	}
	var held []uint64 // the versions at which members that are behind have slots
	oldestLive, firstJoined := uint64(math.MaxUint64), uint64(math.MaxUint64)
	for c := range r.cursors {
		if position, live := c.Live(); live {
			oldestLive = min(oldestLive, position)
		}
		for _, s := range slices.Concat(c.passed, c.ahead) {
			held = append(held, s.version)
		}
		firstJoined = min(firstJoined, c.joinedAt)
	}
	slices.Sort(held)
	needed := func(e *entry) bool {
		if e.latestAt <= firstJoined {
			return false
		}
		i, _ := slices.BinarySearch(held, e.created)
		return e.stored != nil || !isNull(e.latest) || e.latestAt > oldestLive || i < len(held) && held[i] < e.latestAt
	}
	var spent []*entry
	r.slots.Scan(func(_ string, e *entry) bool {
		if e.latest != e.stored && !needed(e) {
			spent = append(spent, e)
		}
		return true
	})
	for _, e := range spent {
		if e.stored == nil {
			r.forget(e)
		} else {
			r.releaseVolatile(e)
			e.latest, e.latestAt = e.stored, e.storedAt
		}
	}
}
