package history

import (
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

// MaxUnread is where a count of unread messages stops.
const MaxUnread = 1000

// Unread is a room's messages after a cursor. Its zero value has none.
type Unread struct {
	room  *Room
	after uint64
	view  roomView
}

// FindUnread calls done, from any goroutine, with all messages after a cursor that any node had
// acknowledged before the call. By then the room has emitted them. A cursor that is not one
// of this room's history says nothing about what has been read, so all messages count.
func (r *Room) FindUnread(text string, done func(Unread, error)) {
	// There is one of these for each join under way, and each step has a deadline.
	go func() {
		s, unread := r.shard, Unread{room: r}
		ctx := s.history.reads.ctx
		err := s.seeAcknowledged(ctx)
		if err == nil {
			unread.view, err = s.view(ctx, r.name)
		}
		if c, readable := parseCursor(text); err == nil && readable && c.seq <= unread.view.position.Seq && unread.view.names.gave(r.name, c) {
			unread.after = c.seq
		}
		done(unread, err)
	}()
}

// Count counts up to a position of the room's members, which may be later than the call
// of FindUnread. It never waits: if the index has left memory since, it uses the one from then.
func (u Unread) Count(upTo event.Position) int {
	if u.room == nil {
		return 0
	}
	s, index := u.room.shard, u.view.Index
	s.mu.Lock()
	defer s.mu.Unlock()
	if x := s.indexes.byRoom[u.room.name]; x != nil && x.use != nil && s.position.Epoch == u.view.position.Epoch {
		index = x.Index
		index.DropBefore(s.first)
	}
	index = index.Retained(s.limits(u.room.name), time.Now())
	return min(max(len(index.After(u.after))-len(index.After(upTo.Seq)), 0), MaxUnread)
}
