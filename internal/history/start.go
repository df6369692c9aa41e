package history

import (
	"context"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
)

// Start is where a join's replay begins.
type Start struct {
	// Replay is false if the member starts with the live messages.
	Replay   bool
	Position event.Position
	// Recovered says that Position is the join's cursor.
	Recovered bool
}

// FindStart calls done, from any goroutine, with the position of since if nothing
// after it is lost, or else the one before the newest last messages. By then the
// room has emitted its updates up to there.
func (r *Room) FindStart(since string, last int, done func(Start, error)) {
	// There is one of these for each join under way, and each step has a deadline.
	go func() {
		start, err := r.startAtCursor(since)
		if err == nil && !start.Recovered && last > 0 {
			start, err = r.startAtLast(last)
		}
		done(start, err)
	}()
}

func (r *Room) startAtCursor(since string) (start Start, err error) {
	c, readable := parseCursor(since)
	if !readable {
		return start, nil
	}
	// The cursor may come from a node that is ahead of this one, or even of the
	// part of the store that this one can reach.
	if err = r.check(r.checker().request); err != nil {
		return start, err
	}
	now := r.current()
	wanted, ours := c.in(r.name, now.Epoch)
	if ours && wanted.Seq > now.Seq {
		err = r.check(r.checker().requestWithProof)
	}
	if !ours || err != nil {
		return start, err
	}
	if start, err = r.earliestFrom(wanted); !start.Replay || start.Position != wanted {
		return Start{}, err
	}
	start.Recovered = true
	return start, nil
}

func (r *Room) startAtLast(count int) (Start, error) {
	type rewind struct {
		room  string
		count int
	}
	h := r.history
	wanted, err := flow.Result(h.reads.ctx, func(done func(event.Position, error)) {
		shareRead(&h.reads, rewind{r.name, count}, func(ctx context.Context) (event.Position, error) {
			h.storeReads.Add(1)
			return h.store.Rewind(ctx, r.name, count)
		}, done)
	})
	if err == nil {
		err = r.check(r.checker().request)
	}
	if err != nil {
		return Start{}, err
	}
	return r.earliestFrom(wanted)
}

func (r *Room) check(request func(*Room, func(error))) error {
	_, err := flow.Result(r.history.reads.ctx, func(done func(struct{}, error)) {
		request(r, func(err error) { done(struct{}{}, err) })
	})
	return err
}

// earliestFrom finds the first position, from wanted on, after which nothing is lost.
func (r *Room) earliestFrom(wanted event.Position) (Start, error) {
	if now := r.current(); wanted.Epoch != now.Epoch || wanted.Seq >= now.Seq {
		return Start{Replay: wanted == now, Position: wanted}, nil
	}
	span, err := flow.Result(r.history.reads.ctx, func(done func(Span, error)) {
		if span, cached := r.read(wanted, true, done); cached {
			done(span, nil)
		}
	})
	now := r.current()
	wanted.Seq = min(max(wanted.Seq, span.From), now.Seq)
	return Start{Replay: err == nil && span.epoch == wanted.Epoch && span.epoch == now.Epoch, Position: wanted}, err
}
