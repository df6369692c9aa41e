package state

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// pollEvery is how often the stream's end is asked for, which finds a lost last record.
	pollEvery = time.Second
	// lostAfter is how long no live copy may come while the stream is known to have more.
	lostAfter = 500 * time.Millisecond
	retryWait = 200 * time.Millisecond
)

// follower is how far this node has followed the stream.
type follower struct {
	// Position is that of the last record that has been applied to the copies, or given up as lost.
	store.Position
	// connection is the one to NATS over which the stream was last asked; zero before the first answer.
	connection uint64
	// losses counts the times that all copies had to be read again.
	losses uint64

	// While the stream is known to reach further: how far, and where the follower has stood since when.
	behind struct {
		end, at uint64
		since   time.Time
	}
	afterPoll []func(end uint64)
	reached   []seqWaiter // in order
}

type seqWaiter struct {
	seq  uint64
	then func()
}

// receive takes a live copy or another node's volatile value.
func (s *State) receive(record store.SlotRecord) {
	s.mu.Lock()
	defer s.unlock()
	if record.Seq != 0 && record.Seq <= s.stream.Seq {
		return
	}
	if record.Seq > s.stream.Seq+1 {
		s.lose()
	}
	if r := s.rooms[record.Room]; r != nil {
		r.apply(record)
	}
	if record.Seq != 0 {
		s.noteClear(record)
		s.advance(record.Seq)
	}
}

// lose has every copy read again, since it is unknown which rooms the lost records were for.
func (s *State) lose() {
	if s.stream.losses++; len(s.rooms) > 0 && s.stream.connection != 0 {
		s.stats.Repairs++
	}
	for _, r := range s.rooms {
		r.invalidate()
	}
}

func (s *State) advance(seq uint64) {
	f := &s.stream
	for f.Seq = seq; len(f.reached) > 0 && f.reached[0].seq <= seq; {
		then := f.reached[0].then
		f.reached[0], f.reached = seqWaiter{}, f.reached[1:]
		then()
	}
}

// whenFollowed calls then, under the lock, once the follower has reached a record that the stream has.
func (s *State) whenFollowed(seq uint64, then func()) {
	f := &s.stream
	if seq <= f.Seq {
		then()
		return
	}
	i := len(f.reached)
	for i > 0 && f.reached[i-1].seq > seq {
		i--
	}
	f.reached = slices.Insert(f.reached, i, seqWaiter{seq, then})
}

// afterPoll calls then, under the lock, with an end of the stream that was asked for after this call.
func (s *State) afterPoll(then func(end uint64)) {
	s.stream.afterPoll = append(s.stream.afterPoll, then)
	flow.Signal(s.pollNow)
}

func (s *State) awaitPoll(ctx context.Context) error {
	return flow.Await(ctx, func(proceed func()) {
		s.mu.Lock()
		defer s.unlock()
		s.afterPoll(func(uint64) { proceed() })
	})
}

// poll asks for the stream's end while any room is in use. All who need an answer share the next one.
func (s *State) poll(ctx context.Context) {
	for errors.Is(s.store.PrepareSlots(ctx, false), store.ErrUnavailable) && flow.Sleep(ctx, retryWait) {
		continue
	}
	for {
		var again <-chan time.Time
		switch wait, err := s.pollOnce(ctx); {
		case err != nil:
			flow.Sleep(ctx, retryWait)
			flow.Signal(s.pollNow)
		case wait > 0:
			again = time.After(wait)
		}
		select {
		case <-s.pollNow:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// pollOnce returns when the next is due, or zero if nobody needs one.
func (s *State) pollOnce(ctx context.Context) (wait time.Duration, err error) {
	s.claimStream(ctx)
	s.mu.Lock()
	f := &s.stream
	followed, waiting, written := f.Seq, len(f.afterPoll), s.budget.written
	s.unlock()

	connection := s.store.Connection()
	stream, err := s.store.ReadSlotStream(ctx)

	s.mu.Lock()
	defer s.unlock()
	switch {
	case err != nil:
		return 0, err
	case connection == 0:
		return 0, store.ErrDisconnected
	case stream.Replicated && stream.End.Epoch == f.Epoch && stream.End.Seq < followed:
		return 0, store.ErrUnavailable // from a leader that has been deposed
	}
	s.observe(stream, connection, followed)
	s.noteUsage(stream, written)
	answered := f.afterPoll[:waiting]
	f.afterPoll = slices.Clone(f.afterPoll[waiting:])
	for _, then := range answered {
		then(stream.End.Seq)
	}
	switch {
	case f.Seq < stream.End.Seq:
		return lostAfter / 2, nil
	case len(s.rooms) > 0:
		return pollEvery, nil
	}
	return 0, nil
}

// observe compares the stream with the follower, which had reached followed before the stream was asked.
func (s *State) observe(stream store.SlotStream, connection, followed uint64) {
	f, end := &s.stream, stream.End
	first, reconnected := f.connection == 0, f.connection != connection
	replaced := end.Epoch != f.Epoch && f.Epoch != 0 || end.Seq < followed
	f.Epoch, f.connection = end.Epoch, connection
	switch b := &f.behind; {
	case replaced:
		s.restart(end.Seq)
	case reconnected && !first && !stream.Replicated && end.Epoch != 0:
		s.restart(max(f.Seq, end.Seq)) // the server may have lost records, and given their numbers to others
	case f.Seq >= end.Seq:
	case reconnected || f.Seq < b.end && f.Seq == b.at && time.Since(b.since) > lostAfter:
		s.lose()
		s.advance(end.Seq)
	case f.Seq >= b.end || f.Seq != b.at:
		b.end, b.at, b.since = end.Seq, f.Seq, time.Now()
	}
}

// restart follows a stream whose sequence numbers say nothing of those that the copies have.
func (s *State) restart(seq uint64) {
	f := &s.stream
	for _, r := range s.rooms {
		r.forgetSequences()
	}
	s.clears = nil
	s.lose()
	waiting := f.reached
	f.Seq, f.reached, f.behind.end = seq, nil, 0
	for _, w := range waiting {
		w.then()
	}
}
