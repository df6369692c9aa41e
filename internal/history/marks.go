package history

import (
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

const (
	// markInterval is the least time between a room's marks.
	markInterval = 15 * time.Second
	// A cursor is renewed when it has used up one part in markAgeShare of --history-ttl.
	markAgeShare = 100
)

// givenCursor is a position that members were told of, and when.
type givenCursor struct {
	seq uint64
	at  time.Duration
}

// isStale reports whether a cursor is worth a mark: it has begun to grow old, or a
// resume from it would need the store. A mark for every cursor that is merely behind
// would be most of what a node with many quiet rooms does.
func (s *shard) isStale(c givenCursor, now time.Duration) bool {
	h, age := s.history, now-c.at
	return c.seq < s.position.Seq && age >= h.within(markInterval) && (c.seq < s.recent.from || age >= h.store.History().TTL/markAgeShare)
}

// maintain lets go of what has expired, and gives quiet rooms a newer cursor.
func (s *shard) maintain() {
	h := s.history
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent.expire(time.Now().Add(-h.store.History().TTL).UnixMilli())
	s.expireKeys()
	s.indexes.loaded = loadedMessages{}
	now := h.clock()
	if !s.isStale(s.oldestCursor, now) {
		return
	}
	oldest := givenCursor{s.position.Seq, now}
	for _, r := range s.rooms {
		if s.isStale(r.cursor, now) {
			r.move(event.ToLive, &event.Event{Kind: event.Mark, Room: r.name, Cursor: r.Cursor(s.position)})
		}
		oldest = givenCursor{min(oldest.seq, r.cursor.seq), min(oldest.at, r.cursor.at)}
	}
	s.oldestCursor = oldest
}
