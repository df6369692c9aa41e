package history

import (
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

// Start is where a join's replay begins.
type Start struct {
	// Replay is false if the member starts with the live messages.
	Replay   bool
	Position event.Position
	// Recovered says that Position is the join's cursor.
	Recovered bool
	// Truncated says that there are fewer than the last messages asked for, and older ones may have been dropped.
	Truncated bool
}

// FindStart calls done, from any goroutine and perhaps before it returns, with the
// position of since if nothing after it is lost, or else the one before the newest
// last messages. By then the room has emitted its updates up to there.
func (r *Room) FindStart(since string, last int, done func(Start, error)) {
	c, readable := parseCursor(since)
	start, decided := Start{}, !readable
	if readable {
		start, decided = r.resumeFromMemory(c)
	}
	if start.Recovered || decided && last <= 0 {
		done(start, nil)
		return
	}
	// There is one of these for each join under way, and each step has a deadline.
	go func() {
		var err error
		ctx := r.shard.history.reads.ctx
		if !decided {
			start, err = r.resumeFromStore(ctx, c)
		}
		if err == nil && !start.Recovered && last > 0 {
			start, err = r.startAtLast(ctx, last)
		}
		done(start, err)
	}()
}

// resumeFromMemory decides on a cursor if that needs no call to the store.
func (r *Room) resumeFromMemory(c cursor) (start Start, decided bool) {
	s := r.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	names, wanted := s.names.Load(), event.Position{Epoch: s.position.Epoch, Seq: c.seq}
	switch {
	case !s.verified() || c.seq > s.position.Seq:
		return Start{}, false
	case !names.gave(r.name, c) || c.seq < names.timelines.LossBefore():
		return Start{}, true
	}
	if x := s.indexes.byRoom[r.name]; x != nil && x.use != nil {
		index := x.Index
		if index.DropBefore(s.front(index, s.first)); c.seq < index.Retained(s.limits(r.name), time.Now()).Floor {
			return Start{}, true
		}
	} else if c.seq < s.recent.from || s.recent.editedAfter(r.name, c.seq) {
		return Start{}, false
	} else if !s.recent.retainsAllAfter(r.name, c.seq, s.limits(r.name)) {
		return Start{}, true
	}
	r.move(event.Advance, nil)
	return Start{Replay: true, Position: wanted, Recovered: true}, true
}

func (r *Room) resumeFromStore(ctx context.Context, c cursor) (Start, error) {
	if err := r.shard.reach(ctx, c.seq); err != nil {
		return Start{}, err
	}
	now := r.shard.current()
	if c.seq > now.Seq || !r.shard.names.Load().gave(r.name, c) {
		return Start{}, nil
	}
	r.shard.backfill(ctx, c.seq)
	if start, decided := r.resumeFromMemory(c); decided {
		return start, nil
	}
	view, err := r.shard.retained(ctx, r.name)
	if err != nil || !view.names.gave(r.name, c) || c.seq < max(view.Floor, view.names.timelines.LossBefore()) {
		return Start{}, err
	}
	return r.startAt(view, c.seq, Start{Recovered: true}), nil
}

// startAt brings the members' position up to a replay's start.
func (r *Room) startAt(view roomView, seq uint64, start Start) Start {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	r.move(event.Advance, nil)
	start.Replay, start.Position = true, event.Position{Epoch: view.position.Epoch, Seq: seq}
	return start
}

func (r *Room) startAtLast(ctx context.Context, count int) (Start, error) {
	if err := r.shard.seeAcknowledged(ctx); err != nil {
		return Start{}, err
	}
	view, err := r.shard.retained(ctx, r.name)
	if err != nil {
		return Start{}, err
	}
	return r.startAt(view, view.BeforeLast(count, view.position.Seq), Start{Truncated: len(view.Entries) < count && view.hasLost()}), nil
}
