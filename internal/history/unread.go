package history

import (
	"context"
	"sort"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// maxUnread is where a count of unread messages stops.
const maxUnread = 1000

// Unread is a room's messages after a cursor. Its zero value has none.
type Unread struct {
	room  *Room
	after event.Position
	found int // how many there were when they were found
}

// FindUnread calls done, from any goroutine, with all messages after a cursor that any node had
// acknowledged before the call. By then the room has emitted them. A cursor that is not one
// of this room's history says nothing about what has been read, so all messages count.
func (r *Room) FindUnread(cursor string, done func(Unread, error)) {
	// There is one of these for each join under way, and each step has a deadline.
	go func() { done(r.findUnread(r.shard.history.reads.ctx, cursor)) }()
}

func (r *Room) findUnread(ctx context.Context, cursor string) (Unread, error) {
	s := r.shard
	if err := s.seeAcknowledged(ctx); err != nil {
		return Unread{}, err
	}
	if err := s.await(ctx, 0); err != nil {
		return Unread{}, err
	}
	now := s.current()
	u := Unread{room: r, after: event.Position{Epoch: now.Epoch}}
	if c, readable := parseCursor(cursor); readable && c.seq <= now.Seq && s.names.Load().gave(r.name, c) {
		u.after.Seq = c.seq
	}
	var known bool
	if u.found, known = u.countInMemory(now.Seq); known {
		return u, nil
	}
	view, err := s.retained(ctx, r.name)
	u.found = countBetween(view.Index, u.after.Seq, view.position.Seq)
	return u, err
}

// Count counts up to a position of the room's members, which may be later than the call
// of FindUnread. It never waits: if what it needs has left memory since, it gives the count from then.
func (u Unread) Count(upTo event.Position) int {
	if u.room == nil {
		return 0
	}
	count, known := u.countInMemory(upTo.Seq)
	if !known {
		count = u.found
	}
	return min(count, maxUnread)
}

// countInMemory uses the room's index if that is loaded, or else the recent messages if they go back far enough.
func (u Unread) countInMemory(upTo uint64) (count int, known bool) {
	s, room, after := u.room.shard, u.room.name, u.after.Seq
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.position.Epoch != u.after.Epoch {
		return 0, false
	}
	if x := s.indexes.byRoom[room]; x != nil && x.use != nil {
		index := x.Index
		index.DropBefore(s.front(index, s.first))
		return countBetween(index.Retained(s.limits(room), time.Now()), after, upTo), true
	}
	if after < s.recent.from || s.recent.editedAfter(room, after) || !s.recent.retainsAllAfter(room, after, s.limits(room)) {
		return 0, false
	}
	messages, _ := s.recent.after(room, after)
	return sort.Search(len(messages), func(i int) bool { return messages[i].seq > upTo }), true
}

func countBetween(index store.Index, after, upTo uint64) int {
	return max(len(index.After(after))-len(index.After(upTo)), 0)
}
