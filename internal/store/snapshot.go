package store

import (
	"context"
	"errors"
	"time"
)

// This file serves the bus's callers, who follow no stream and so have no index.
// Each call loads the room's.

// Page is a stretch of one room's history that is proven to be complete.
type Page struct {
	// Messages are all that were stored in the room with From < Seq ≤ Through.
	// From is above what was asked for if anything between may have been lost.
	From, Through uint64
	Messages      []Message
}

// Excerpt answers a Query.
type Excerpt struct {
	Epoch uint64
	// Messages are oldest first.
	Messages []Message
	// More says that there are others in the query's direction.
	More bool
	// Lost says that messages right after a forward query's start may be gone.
	Lost bool
}

// snapshot returns what is retained of a room, including all that was acknowledged before the call.
func (s *Store) snapshot(ctx context.Context, room string) (x Index, end Position, err error) {
	run := func(ctx context.Context, step func(context.Context) error) error { return step(ctx) }
	before, err := s.ReadState(ctx, Shard(room))
	if err != nil {
		return x, end, err
	}
	indexes, state, err := s.LoadIndexes(ctx, []string{room}, before.End, run)
	if err != nil {
		return x, end, err
	}
	rest := roomLoad{room: room, index: indexes[0].Index, through: before.End.Seq, upTo: state.End.Seq}
	err = s.finishLoad(ctx, &rest, run)
	x = rest.index
	x.Finish(state)
	return x.Retained(s.Limits(room), time.Now()), state.End, err
}

func (s *Store) excerpt(ctx context.Context, room string, q Query) (e Excerpt, x Index, end Position, err error) {
	for moved := true; moved && ctx.Err() == nil; moved = errors.Is(err, ErrMoved) {
		if x, end, err = s.snapshot(ctx, room); err == nil {
			entries, more := x.Select(q)
			e = Excerpt{Epoch: end.Epoch, More: more, Lost: q.Forward && q.Seq < x.Floor}
			var records []Followed
			records, err = s.Fetch(ctx, room, x, entries)
			for i, r := range records {
				r.Seq, r.Time = entries[i].Seq, r.published()
				e.Messages = append(e.Messages, r.Message)
			}
		}
	}
	return e, x, end, errors.Join(err, Unavailable(ctx.Err()))
}

// Excerpt includes all that was acknowledged before the call.
func (s *Store) Excerpt(ctx context.Context, room string, q Query) (Excerpt, error) {
	e, _, _, err := s.excerpt(ctx, room, q)
	return e, err
}

// Read returns the page that follows after, and reaches as far toward upTo as
// fits. The store must have reached upTo already.
func (s *Store) Read(ctx context.Context, room string, after uint64, upTo Position) (Page, error) {
	s.Saw(Shard(room), upTo)
	e, x, end, err := s.excerpt(ctx, room, Query{Seq: after, Forward: true, Limit: pageMessages, MaxBytes: pageBytes})
	if err == nil && end.Epoch != upTo.Epoch {
		err = errReplaced
	}
	if err != nil {
		return Page{}, err
	}
	page := Page{From: max(after, x.Floor), Through: upTo.Seq}
	for _, m := range e.Messages {
		if m.Seq <= upTo.Seq {
			page.Messages = append(page.Messages, m)
		}
	}
	if e.More {
		page.Through = min(page.Through, e.Messages[len(e.Messages)-1].Seq)
	}
	page.Through = max(page.Through, page.From)
	return page, nil
}

// Rewind returns the position just before a room's newest count messages.
func (s *Store) Rewind(ctx context.Context, room string, count int) (Position, error) {
	x, end, err := s.snapshot(ctx, room)
	end.Seq = x.BeforeLast(count, end.Seq)
	return end, err
}
