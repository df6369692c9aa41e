package store

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// backStep is about how many messages one step backwards reads at most.
const backStep = 128

// Query selects part of a room's history.
type Query struct {
	// Seq is where to start, exclusive. Going backwards, zero is the present.
	Seq     uint64
	Forward bool
	Limit   int
	// MaxBytes bounds the sum of each message's data, twice its user and
	// Overhead. The first message is taken whatever its size.
	MaxBytes, Overhead int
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

// Excerpt includes all that was acknowledged before the call, and returns how far the shard went.
func (s *Store) Excerpt(ctx context.Context, room string, q Query) (e Excerpt, reached uint64, err error) {
	size := 0
	take := func(m Message) bool {
		size += len(m.Data) + 2*len(m.User) + q.Overhead
		if e.More = len(e.Messages) == q.Limit || len(e.Messages) > 0 && size > q.MaxBytes; !e.More {
			e.Messages = append(e.Messages, m)
		}
		return !e.More
	}
	end, held, err := s.extent(ctx, room)
	if e.Epoch, reached = end.Epoch, end.Seq; err != nil {
		return e, reached, err
	}
	if !q.Forward {
		if q.Seq != 0 {
			end.Seq = min(end.Seq, q.Seq-1)
		}
		err = s.walkBack(ctx, room, end, held, q.Limit+1, take)
		slices.Reverse(e.Messages)
		return e, reached, err
	}
	for after := q.Seq; after < end.Seq && !e.More; {
		page, err := s.readUpTo(ctx, room, after, end, q.Limit+1)
		if err != nil {
			return e, reached, err
		}
		if page.From > after && len(e.Messages) > 0 {
			e.More = true // the next page will tell of the loss
			break
		}
		e.Lost = e.Lost || page.From > after
		for _, m := range page.Messages {
			if !take(m) {
				break
			}
		}
		after = page.Through
	}
	return e, reached, nil
}

// Rewind returns the position just before a room's newest count messages.
func (s *Store) Rewind(ctx context.Context, room string, count int) (Position, error) {
	start, held, err := s.extent(ctx, room)
	if err != nil {
		return start, err
	}
	err = s.walkBack(ctx, room, start, held, count, func(m Message) bool {
		start.Seq = m.Seq - 1
		count--
		return count > 0
	})
	return start, err
}

// extent returns the end of a room's shard, and how many messages the room has.
func (s *Store) extent(ctx context.Context, room string) (end Position, held int, err error) {
	subject := s.subjects.stored(room)
	info, err := untilFresh(ctx, func() (*jetstream.StreamInfo, error) { return s.shardInfo(ctx, Shard(room), subject) })
	if err != nil {
		return end, 0, err
	}
	return Position{Epoch: epochOf(info), Seq: info.State.LastSeq}, int(info.State.Subjects[subject]), nil
}

// walkBack visits messages from end to the oldest, until visit returns false.
// The store only reads forwards, so each step guesses where to start.
func (s *Store) walkBack(ctx context.Context, room string, end Position, held, wanted int, visit func(Message) bool) error {
	step := min(wanted, backStep)
	for held > 0 && end.Seq > 0 {
		var start uint64
		var err error
		if held > 2*step {
			if start, err = s.seek(ctx, room, end.Seq, uint64(step)); err != nil {
				return err
			}
		}
		var messages []Message
		for after := start; after < end.Seq; {
			page, err := s.readUpTo(ctx, room, after, end, 2*step)
			if err != nil {
				return err
			}
			if page.From > after {
				messages, start = nil, 0 // nothing older is left
			}
			messages, after = append(messages, page.Messages...), page.Through
		}
		for _, m := range slices.Backward(messages) {
			if !visit(m) {
				return nil
			}
		}
		end.Seq = start
	}
	return nil
}

// seek bisects for a place that has between count and twice as many of the
// room's messages after it, up to end. The store counts what follows a place.
// Writes and stale replicas can mislead it, which costs time and nothing else.
func (s *Store) seek(ctx context.Context, room string, end, count uint64) (uint64, error) {
	following := func(after uint64) (uint64, error) {
		found, err := untilFresh(ctx, func() (batch, error) {
			return s.directGet(ctx, s.subjects.shardStream(Shard(room)), getRequest{Seq: after + 1, NextFor: s.subjects.stored(room), Batch: 1})
		})
		return found.pending + uint64(len(found.messages)), err
	}
	beyond, err := following(end)
	low, high := uint64(0), end
	for err == nil && high-low > 1 {
		var n uint64
		middle := low + (high-low)/2
		switch n, err = following(middle); {
		case n < beyond+count:
			high = middle
		case n > beyond+2*count:
			low = middle
		default:
			return middle, err
		}
	}
	return low, err
}
