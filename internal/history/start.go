package history

import (
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// Start is where a join's replay begins.
type Start struct {
	// Replay is false if the member starts with the live messages.
	Replay   bool
	Position event.Position
	// Recovered says that Position is the join's cursor.
	Recovered bool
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
	// It keeps to the history's limits, so that the answer does not depend on what happens to be cached.
	limits := s.history.store.History()
	count, cutoff := 0, time.Now().Add(-limits.TTL).UnixMilli()
	for p := wanted; p.Seq < s.position.Seq; {
		span, cached := r.findSpan(p)
		if !cached {
			return Start{}, false
		}
		records := span.After(p.Seq)
		if count += len(records); p.Seq < span.From || count > limits.Size || len(records) > 0 && records[0].Event.Time < cutoff {
			return Start{}, true
		}
		p.Seq = span.Through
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
	wanted := event.Position{Epoch: now.Epoch, Seq: c.seq}
	start, err := r.earliestFrom(ctx, wanted)
	if start.Recovered = start.Replay && start.Position == wanted; !start.Recovered {
		return Start{}, err
	}
	return start, nil
}

// reach returns once the shard has applied seq, or is sure that the stream does not
// go that far. A cursor may come from a node that is ahead of this one, or even of
// the part of the store that this one can reach, so only a write makes it sure.
func (s *shard) reach(ctx context.Context, seq uint64) error {
	h := s.history
	if h.store.Connection() == 0 {
		return store.ErrDisconnected
	}
	if err := s.await(ctx, 0); err != nil || seq <= s.current().Seq {
		return err
	}
	end, err := flow.Result(ctx, func(done func(uint64, error)) {
		shareRead(&h.reads, s, func(ctx context.Context) (uint64, error) { return h.store.ProveEnd(ctx, s.index) }, done)
	})
	if err != nil {
		return err
	}
	return s.await(ctx, end)
}

func (r *Room) startAtLast(ctx context.Context, count int) (Start, error) {
	type rewind struct {
		room  string
		count int
	}
	s, h := r.shard, r.shard.history
	wanted, err := flow.Result(ctx, func(done func(event.Position, error)) {
		shareRead(&h.reads, rewind{r.name, count}, func(ctx context.Context) (event.Position, error) {
			h.storeReads.Add(1)
			return h.store.Rewind(ctx, r.name, count)
		}, done)
	})
	if err == nil {
		err = s.await(ctx, wanted.Seq)
	}
	names := s.names.Load()
	if err != nil || wanted.Epoch != names.streamEpoch {
		return Start{}, err
	}
	return r.earliestFrom(ctx, event.Position{Epoch: names.epoch, Seq: wanted.Seq})
}

// earliestFrom finds the first position, from wanted on, after which the store has lost nothing.
func (r *Room) earliestFrom(ctx context.Context, wanted event.Position) (Start, error) {
	s := r.shard
	span, err := flow.Result(ctx, func(done func(Span, error)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if span, cached := r.recentSpan(wanted); cached {
			done(span, nil)
		} else {
			r.readStore(wanted, done)
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || span.epoch != wanted.Epoch || span.epoch != s.position.Epoch {
		return Start{}, err
	}
	r.move(event.Advance, nil)
	wanted.Seq = min(max(wanted.Seq, span.From), s.position.Seq)
	return Start{Replay: true, Position: wanted}, nil
}
