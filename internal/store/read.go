package store

import (
	"context"
	"errors"
	"math"
)

// What one request brings at most. A single larger message is still read.
const (
	pageMessages = 1000
	pageBytes    = 256 << 10
)

// errReplaced says that a position is of another epoch than its shard's.
var errReplaced = Unavailable(errors.New("the room's history has just been replaced"))

// Runner makes one step of a long read, and may queue it or give it a deadline.
type Runner func(ctx context.Context, step func(context.Context) error) error

// LoadIndex reads a room's records up to a position that the store has reached.
// Some may be deleted meanwhile. So the index is true only once it has been given
// the room's later records up to the returned state's end, and then [Index.Finish].
func (s *Store) LoadIndex(ctx context.Context, room string, upTo Position, run Runner) (x Index, state ShardState, err error) {
	s.Saw(Shard(room), upTo)
	oldest, err := s.extendIndex(ctx, room, &x, 0, upTo.Seq, run)
	if err != nil {
		return x, state, err
	}
	err = run(ctx, func(ctx context.Context) error {
		state, err = untilFresh(ctx, func() (ShardState, error) { return s.stateAfterLoad(ctx, room, oldest, upTo) })
		return err
	})
	return x, state, err
}

// extendIndex returns the sequence number of the first record that it read, or math.MaxUint64.
func (s *Store) extendIndex(ctx context.Context, room string, x *Index, after, upTo uint64, run Runner) (oldest uint64, err error) {
	for oldest = math.MaxUint64; after < upTo && err == nil; {
		err = run(ctx, func(ctx context.Context) error {
			_, err := untilFresh(ctx, func() (struct{}, error) {
				records, through, err := s.readRoom(ctx, room, after, upTo)
				if err == nil {
					after = through
				}
				for _, r := range records {
					if oldest = min(oldest, r.Seq); r.Seq <= upTo {
						x.Add(r.follow(room))
					}
				}
				return struct{}{}, err
			})
			return err
		})
	}
	return oldest, err
}

// readRoom returns a room's records from after to through. It never takes "no
// more messages" for an answer, since a replica that is behind says so too, and
// even a leader, for a moment after it was deposed. Only a survey's reply says
// how far its sender has got.
func (s *Store) readRoom(ctx context.Context, room string, after, upTo uint64) (records []stored, through uint64, err error) {
	shard := Shard(room)
	found, err := s.directGet(ctx, s.subjects.shardStream(shard), getRequest{Seq: after + 1, NextFor: s.subjects.stored(room), Batch: pageMessages, MaxBytes: pageBytes})
	if err != nil {
		return nil, 0, err
	}
	if records, through = found.messages, after; len(records) > 0 {
		through = records[len(records)-1].Seq
	}
	if found.pending > 0 || through >= upTo {
		return records, through, nil
	}
	rest := Survey{End: Position{Seq: upTo}, Unsettled: map[string]uint64{}}
	if err = s.findHeads(ctx, shard, []Watermark{{room, Position{Seq: through}}}, &rest); err != nil {
		return nil, 0, err
	}
	if len(rest.Unsettled) == 0 {
		return records, upTo, nil
	}
	switch next, err := s.leaderNext(ctx, room, through); {
	case err != nil:
		return nil, 0, err
	case next.Seq == 0:
		return nil, 0, errStale
	default:
		return append(records, next), next.Seq, nil
	}
}

func (s *Store) leaderNext(ctx context.Context, room string, after uint64) (stored, error) {
	return s.leaderGet(ctx, s.subjects.shardStream(Shard(room)), getRequest{Seq: after + 1, NextFor: s.subjects.stored(room)})
}

func (s *Store) stateAfterLoad(ctx context.Context, room string, oldest uint64, upTo Position) (ShardState, error) {
	info, err := s.shardInfo(ctx, Shard(room), "")
	if err != nil {
		return ShardState{}, err
	}
	state := stateOf(info)
	if state.End.Epoch != upTo.Epoch {
		return state, errReplaced
	}
	// A replica expires messages by its own clock, so it may have been ahead of the leader.
	if info.Config.Replicas > 1 {
		first, err := s.leaderNext(ctx, room, 0)
		if first.Seq != 0 && first.Seq < oldest && first.Seq <= upTo.Seq {
			state.First = min(oldest, upTo.Seq+1)
		}
		return state, err
	}
	return state, nil
}

// Finish raises the floor of a newly loaded index for what was deleted without a
// record. JetStream takes messages from the front of the whole stream, for their age
// or its bytes. In format 1 it also took a room's oldest, which left the room full.
func (x *Index) Finish(state ShardState) {
	if limited := len(x.Entries) - len(x.After(state.LimitedUpTo)); state.RoomLimit > 0 {
		x.DropOldest(limited - state.RoomLimit)
	}
	x.DropThrough(max(state.First, 1) - 1)
}

// ErrMoved says that a replica lacks a message of an index: it is behind, or the index is.
var ErrMoved = Unavailable(errors.New("the room's history changed while it was being read"))

// Fetch reads the messages of a run of entries, and no others.
func (s *Store) Fetch(ctx context.Context, room string, entries []IndexEntry) ([]Message, error) {
	messages := make([]Message, 0, len(entries))
	for len(messages) < len(entries) {
		wanted := entries[len(messages):]
		found, err := s.directGet(ctx, s.subjects.shardStream(Shard(room)),
			getRequest{Seq: wanted[0].Seq, NextFor: s.subjects.stored(room), Batch: min(len(wanted), pageMessages), MaxBytes: pageBytes})
		if err != nil && err != errStale { //nolint:errorlint // it is never wrapped
			return nil, err
		}
		if len(found.messages) == 0 || found.messages[0].Seq != wanted[0].Seq {
			return nil, ErrMoved
		}
		for _, r := range found.messages {
			if r.Seq == entries[len(messages)].Seq {
				messages = append(messages, r.follow(room).Message)
			}
		}
	}
	return messages, nil
}
