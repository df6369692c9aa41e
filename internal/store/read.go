package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/event"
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

// Loaded is a room's index, with the records that it was made from if they have at most smallRoomBytes.
type Loaded struct {
	Index
	Records []Followed
}

const smallRoomBytes = 16 << 10

// LoadIndexes reads some rooms of one shard, up to a position that the store has
// reached. Together they load the shard's blocks once, and share the calls that prove them complete.
//
// Records may be deleted meanwhile. So an index is true only once it has been given
// its room's later records up to the returned state's end, and then [Index.Finish].
func (s *Store) LoadIndexes(ctx context.Context, rooms []string, upTo Position, run Runner) (indexes []Loaded, state ShardState, err error) {
	shard := Shard(rooms[0])
	s.Saw(shard, upTo)
	loads, marks := make([]roomLoad, len(rooms)), make([]Watermark, len(rooms))
	for i, room := range rooms {
		loads[i] = roomLoad{room: room, upTo: upTo.Seq, oldest: math.MaxUint64}
	}
	for left := loads; len(left) > 0 && err == nil; {
		err = run(ctx, func(ctx context.Context) (err error) {
			left, err = s.readSome(ctx, left)
			return err
		})
	}
	for i, l := range loads {
		marks[i] = Watermark{l.room, Position{Seq: l.through}}
	}
	rest := Survey{End: upTo, Unsettled: map[string]uint64{}}
	if err == nil {
		err = runFresh(ctx, run, func(ctx context.Context) error { return s.findHeads(ctx, shard, marks, &rest) })
	}
	for i := range loads {
		if _, more := rest.Unsettled[rooms[i]]; more && err == nil {
			err = s.finishLoad(ctx, &loads[i], run)
		}
	}
	if err == nil {
		err = runFresh(ctx, run, func(ctx context.Context) (err error) {
			state, err = s.stateAfterLoad(ctx, shard, upTo)
			return err
		})
	}
	for i := 0; i < len(loads) && err == nil; i++ {
		if state.mayHaveExpired {
			err = runFresh(ctx, run, func(ctx context.Context) error { return s.checkOldest(ctx, &loads[i]) })
		}
		indexes = append(indexes, Loaded{loads[i].index, loads[i].records})
	}
	return indexes, state, err
}

// MaxLoads is how many rooms [Store.LoadIndexes] takes.
const MaxLoads = surveyRooms

func runFresh(ctx context.Context, run Runner, step func(context.Context) error) error {
	return run(ctx, func(ctx context.Context) error {
		_, err := untilFresh(ctx, func() (struct{}, error) { return struct{}{}, step(ctx) })
		return err
	})
}

// roomLoad is an index that has a room's records up to through.
type roomLoad struct {
	room                  string
	index                 Index
	records               []Followed // nil once bytes is above smallRoomBytes
	bytes                 int
	oldest, through, upTo uint64
}

func (l *roomLoad) add(records []stored) {
	l.records = slices.Grow(l.records, len(records))
	for _, r := range records {
		if l.oldest, l.through = min(l.oldest, r.Seq), r.Seq; r.Seq <= l.upTo {
			record := r.follow(l.room)
			l.index.Add(record)
			l.records, l.bytes = append(l.records, record), l.bytes+len(r.Data)+event.Overhead
		}
	}
	if l.bytes > smallRoomBytes {
		l.records = nil
	}
}

// readSome reads rooms in turn for a short while, and returns those that are left.
func (s *Store) readSome(ctx context.Context, loads []roomLoad) (left []roomLoad, err error) {
	const slice = 100 * time.Millisecond
	for began := time.Now(); len(loads) > 0 && time.Since(began) < slice; {
		l := &loads[0]
		found, err := untilFresh(ctx, func() (batch, error) { return s.readPage(ctx, l.room, l.through) })
		if err != nil {
			return loads, err
		}
		if l.add(found.messages); found.pending == 0 || l.through >= l.upTo {
			loads = loads[1:]
		}
	}
	return loads, nil
}

func (s *Store) readPage(ctx context.Context, room string, after uint64) (batch, error) {
	return s.directGet(ctx, s.subjects.shardStream(Shard(room)), getRequest{Seq: after + 1, NextFor: s.subjects.stored(room), Batch: pageMessages, MaxBytes: pageBytes})
}

// finishLoad reads one room to its end, with a proof at each step.
func (s *Store) finishLoad(ctx context.Context, l *roomLoad, run Runner) (err error) {
	for l.through < l.upTo && err == nil {
		err = runFresh(ctx, run, func(ctx context.Context) error {
			records, through, err := s.readRoom(ctx, l.room, l.through, l.upTo)
			if l.add(records); err == nil {
				l.through = through
			}
			return err
		})
	}
	return err
}

// readRoom returns a room's records from after to through. It never takes "no
// more messages" for an answer, since a replica that is behind says so too, and
// even a leader, for a moment after it was deposed. Only a survey's reply says
// how far its sender has got.
func (s *Store) readRoom(ctx context.Context, room string, after, upTo uint64) (records []stored, through uint64, err error) {
	shard := Shard(room)
	found, err := s.readPage(ctx, room, after)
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

func (s *Store) stateAfterLoad(ctx context.Context, shard int, upTo Position) (ShardState, error) {
	const clockSkew = time.Minute
	info, err := s.shardInfo(ctx, shard, "")
	if err != nil {
		return ShardState{}, err
	}
	state := stateOf(info)
	if state.End.Epoch != upTo.Epoch {
		return state, errReplaced
	}
	state.mayHaveExpired = info.Config.Replicas > 1 && time.Since(info.State.FirstTime) > info.Config.MaxAge-clockSkew
	return state, nil
}

// checkOldest raises the floor if the leader has a message before those that were
// read. A replica expires messages by its own clock, so it may have been ahead.
func (s *Store) checkOldest(ctx context.Context, l *roomLoad) error {
	first, err := s.leaderNext(ctx, l.room, 0)
	if first.Seq != 0 && first.Seq < l.oldest && first.Seq <= l.upTo {
		l.index.DropThrough(min(l.oldest-1, l.upTo))
	}
	return err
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
