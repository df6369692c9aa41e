package history

import (
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// pollInterval is how often a shard's end is read, which finds a lost copy that has none after it.
	pollInterval = 2 * time.Second
	// alonePollInterval is the same for a standalone node, whose link to its store loses nothing unless it breaks.
	alonePollInterval = 10 * time.Second
	// upgradeInterval is the same, while the shard waits for its upgrade.
	upgradeInterval  = 500 * time.Millisecond
	retryInterval    = 100 * time.Millisecond
	maxRetryInterval = 500 * time.Millisecond
	// copyDelay is how long no live copy must have come before the missing ones are read from the store.
	copyDelay = 100 * time.Millisecond
	// maxFill is the longest hole that is read whole. Past it, only the rooms that have members here catch up.
	maxFill = 20_000
)

// follower is a shard's goroutine. It makes every call to the store that keeps the shard complete.
type follower struct {
	*shard
	store        *store.Store
	state        store.ShardState // as last read
	polledAt     time.Time
	polls        int
	retryIn      time.Duration // zero unless the last step failed
	failingSince time.Time
}

func (f *follower) run(ctx context.Context) {
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-timer.C:
		}
		err := f.step(ctx)
		if err == nil {
			f.retryIn, f.failingSince = 0, time.Time{}
			timer.Reset(time.Until(f.nextPoll()))
			continue
		}
		f.report(err)
		// Asking a store that is overloaded again and again would keep it so. Without a link, nothing is asked.
		if f.retryIn = min(max(2*f.retryIn, retryInterval), maxRetryInterval); f.store.Connection() == 0 {
			f.retryIn = retryInterval
		}
		flow.Sleep(ctx, f.retryIn)
		timer.Reset(0)
	}
}

// report logs a failure that outlasts an election. The bus logs a lost link.
func (f *follower) report(cause error) {
	const patience = 15 * time.Second
	if f.failingSince.IsZero() || f.store.Connection() == 0 {
		f.failingSince = time.Now()
	} else if time.Since(f.failingSince) > patience {
		f.history.complain.Do(func() { f.history.log.Warn("cannot follow a stream of the store", "stream", f.index, "cause", cause) })
	}
}

func (f *follower) nextPoll() time.Time {
	interval := pollInterval
	switch {
	case !f.state.Current:
		interval = upgradeInterval
	case f.store.Alone():
		interval = alonePollInterval
	}
	return f.polledAt.Add(f.history.within(interval))
}

func (f *follower) step(ctx context.Context) error {
	if !f.verified() {
		if err := f.verify(ctx); err != nil {
			return err
		}
	}
	if !f.pollNow.Swap(false) && time.Now().Before(f.nextPoll()) {
		return f.catchUp(ctx, f.knownEnd())
	}
	return f.poll(ctx)
}

func (f *follower) poll(ctx context.Context) (err error) {
	before, was := f.current(), f.state
	state, err := f.store.ReadState(ctx, f.index)
	if err != nil {
		return err
	}
	f.state, f.polledAt = state, time.Now()
	wentBack := state.End.Epoch == was.End.Epoch && state.End.Seq < before.Seq
	if wentBack || state.End.Epoch != was.End.Epoch || !state.Current && f.store.MayUpgrade(state) {
		f.mu.Lock()
		f.wentBack = f.wentBack || wentBack
		f.mu.Unlock()
		return f.verify(ctx)
	}
	if err := f.catchUp(ctx, max(state.End.Seq, f.knownEnd())); err != nil {
		return err
	}
	f.noteFirst(state)
	f.mu.Lock()
	f.noteFormat(state)
	names := f.names.Load().pruned(state.First)
	f.names.Store(names)
	f.mu.Unlock()
	// Every node checks from time to time, in case the one whose turn it is does not.
	if f.polls++; !f.store.Owns(f.index) && f.polls%3 != 0 {
		return nil
	}
	return f.store.SaveTimelines(ctx, f.index, state, names.timelines)
}

// verify begins a timeline, and finds out whether the stream continues what has
// been applied. If it does not, every room starts over with a gap.
func (f *follower) verify(ctx context.Context) error {
	connection := f.store.Connection()
	if connection == 0 {
		return store.ErrDisconnected
	}
	had := f.current().Seq
	if err := f.beginTimeline(ctx, had); err != nil {
		return err
	}
	state, timelines, err := f.store.ReadTimelines(ctx, f.index)
	if err != nil {
		return err
	}
	notes, err := f.store.ReadNotes(ctx, f.index)
	if err != nil {
		return err
	}
	f.state, f.polledAt = state, time.Time{} // a poll follows, to catch up and save the timeline
	flow.Signal(f.wake)

	f.mu.Lock()
	defer f.unlockAndNotify()
	if !f.verified() {
		f.early, f.earlyBytes = nil, 0 // they may be of the history that was lost
	}
	f.lastLive = min(f.lastLive, state.End.Seq) // it is kept, so that the very next copy can show the stream going back
	names := f.names.Load()
	continues := state.End.Epoch == names.streamEpoch && state.End.Seq >= had && timelines.At(had) == names.timelines.At(had)
	if !continues {
		if state.End.Epoch == names.streamEpoch {
			f.history.log.Error("the store has lost messages that it had acknowledged; their cursors will not resume", "shard", f.index)
		}
		f.restart(state, timelines)
	}
	f.applyNote(notes)
	f.noteFormat(state)
	f.usage.stored.Store(state.Bytes)
	flow.Signal(f.usage.wake) // it also lets the writes go that have been waiting
	f.wentBack = false
	f.verifiedOn.Store(connection)
	return nil
}

// beginTimeline upgrades the stream first, if it may. In the first release's
// format there are no timelines, and the store itself deals with an end that has moved back.
func (f *follower) beginTimeline(ctx context.Context, had uint64) error {
	state, err := f.store.ReadState(ctx, f.index)
	if err == nil && !state.Current && f.store.MayUpgrade(state) {
		if err = f.store.Upgrade(ctx, f.index); err == nil {
			state, err = f.store.ReadState(ctx, f.index)
		}
	}
	if err != nil || !state.Current {
		f.store.Saw(f.index, event.Position{Epoch: f.names.Load().streamEpoch, Seq: had})
		return err
	}
	// If a stream's only copy went back under a connection that held, messages may
	// have been given the lost ones' cursors already. With replicas, it is only a change of leader.
	f.mu.Lock()
	afterLoss := f.wentBack && len(state.Servers) <= 1
	f.mu.Unlock()
	return f.store.BeginTimeline(ctx, f.index, afterLoss)
}

// noteFormat must be called under the lock.
func (s *shard) noteFormat(state store.ShardState) {
	limit := int64(state.RoomLimit)
	if state.Current {
		limit = 0
	}
	if s.roomLimit.Swap(limit) != limit {
		s.indexes.reset()
		s.usage.stored.Store(state.Bytes)
	}
}

// restart must be called under the lock.
func (s *shard) restart(state store.ShardState, timelines store.Timelines) {
	s.position = event.Position{Epoch: s.position.Epoch + 1, Seq: state.End.Seq}
	s.names.Store(&cursorNames{epoch: s.position.Epoch, streamEpoch: state.End.Epoch, timelines: timelines})
	s.early, s.earlyBytes = nil, 0
	s.observedFrom = s.position.Seq
	s.recent.reset(s.position.Seq)
	s.indexes.reset()
	s.first, s.erasures.keys, s.erasures.evicted = state.First, nil, 0
	for _, room := range s.rooms {
		room.restart()
	}
}

// catchUp returns once the shard has applied all records up to end.
func (f *follower) catchUp(ctx context.Context, end uint64) error {
	f.awaitCopies(ctx, end)
	for had := f.current().Seq; had < end; had = f.current().Seq {
		if !f.verified() {
			return errBehind
		}
		records, err := f.store.ReadAfter(ctx, f.index, had)
		switch {
		case err != nil:
			return err
		case len(records) > 0 && records[0].Seq == had+1 && end-had <= maxFill:
			f.fill(records)
		case len(records) > 0 || f.state.First > had+1:
			return f.jump(ctx)
		default:
			return errBehind // a replica is, or the next poll shows that all has expired
		}
	}
	return nil
}

// awaitCopies waits for as long as live copies bring the shard nearer to end, since
// most of what seems to be missing is only on its way.
func (s *shard) awaitCopies(ctx context.Context, end uint64) {
	const step = 10 * time.Millisecond
	for last, idle := uint64(0), time.Duration(0); idle < copyDelay; idle += step {
		s.mu.Lock()
		seq, hole := s.position.Seq, len(s.early) > 0
		s.mu.Unlock()
		if seq >= end || hole || !flow.Sleep(ctx, step) {
			return
		}
		if seq != last {
			last, idle = seq, 0
		}
	}
}

func (s *shard) fill(records []store.Followed) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if !s.verified() {
		return
	}
	for _, r := range records {
		if s.applyEarly(); r.Seq == s.position.Seq+1 {
			s.apply(r, false)
		}
	}
	s.applyEarly()
}

// jump moves to the stream's end, past records that are gone or too many to read.
// The rooms that may have had some replay, and so find out whether they lost any.
func (f *follower) jump(ctx context.Context) error {
	state, timelines, err := f.store.ReadTimelines(ctx, f.index)
	if err != nil {
		return err
	}
	notes, err := f.store.ReadNotes(ctx, f.index)
	if err != nil {
		return err
	}
	f.mu.Lock()
	had := event.Position{Epoch: f.names.Load().streamEpoch, Seq: f.position.Seq}
	marks, surveyed := make([]store.Watermark, 0, len(f.rooms)), map[*Room]bool{}
	for name, room := range f.rooms {
		marks, surveyed[room] = append(marks, store.Watermark{Room: name, Position: had}), true
	}
	f.mu.Unlock()
	survey, err := f.store.Survey(ctx, f.index, marks)
	if err != nil {
		return err
	}
	if survey.End.Epoch != had.Epoch || state.End.Epoch != had.Epoch {
		return f.verify(ctx)
	}

	f.mu.Lock()
	defer f.unlockAndNotify()
	if !f.verified() || state.End.Seq <= f.position.Seq {
		return nil
	}
	f.position.Seq, f.observedFrom = state.End.Seq, state.End.Seq
	f.names.Store(&cursorNames{epoch: f.position.Epoch, streamEpoch: had.Epoch, timelines: timelines})
	f.applyNote(notes)
	f.recent.reset(f.position.Seq)
	f.indexes.reset()
	f.usage.stored.Store(state.Bytes)
	for name, room := range f.rooms {
		if _, moved := survey.Unsettled[name]; moved || !surveyed[room] {
			room.skip()
		} else {
			room.move(event.Advance, nil)
		}
	}
	f.applyEarly()
	flow.Signal(f.wake)
	return nil
}
