package confirm

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// This file is the tracker's goroutine, which keeps the list complete. Once confirmations are in
// use it reads the stream every second, however many wait. Until then it calls nobody.

const (
	pollInterval = time.Second
	// stepPause is the least time between steps, so that what is due together shares a barrier.
	stepPause = 25 * time.Millisecond
	// maxRequests is how many callers may wait for a step.
	maxRequests = 10_000
)

var errBehind = store.Unavailable(errors.New("this node has not caught up with the confirmations in the store"))

// streamState is what a node knows of the stream of confirmations.
type streamState struct {
	// inUse says that it has a record of progress, before which no message asks for a confirmation.
	inUse  bool
	bytes  int64
	readAt time.Time

	refusal   error
	refusedAt time.Time
}

// request waits for a step that reads all that the stream had before it.
type request struct {
	open bool   // put the stream in use
	ends uint16 // a bit for each shard whose end is to be read too
	done func(error)
}

func (t *Tracker) afterStep(r request) {
	t.mu.Lock()
	fits := len(t.requests) < maxRequests
	if fits {
		t.requests = append(t.requests, r)
	}
	t.mu.Unlock()
	if flow.Signal(t.wake); !fits {
		r.done(errBehind)
	}
}

func (t *Tracker) awaitStep(ctx context.Context, r request) error {
	return call(ctx, func(done func(error)) {
		r.done = done
		t.afterStep(r)
	})
}

// knows reports whether the list reflects every record of a shard that this node has applied.
func (t *Tracker) knows(shard int) bool {
	from, _ := t.history.Observed(shard)
	t.mu.Lock()
	defer t.mu.Unlock()
	return from.Epoch != 0 && t.known[shard].Epoch == from.Epoch && t.known[shard].Seq >= from.Seq
}

// follower is what the tracker's goroutine keeps to itself.
type follower struct {
	*Tracker
	position        store.Position // in the stream of confirmations
	progress        store.Progress // as it is stored
	progressSavedAt time.Time
}

// Run follows the store and reports messages until ctx ends. History must be ready.
func (t *Tracker) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.removeCopies(ctx) })
	f, complain := &follower{Tracker: t}, rate.Sometimes{Interval: time.Minute}
	for workedAt := time.Now(); ctx.Err() == nil; flow.Sleep(ctx, stepPause) {
		if err := f.step(ctx); err == nil {
			workedAt = time.Now()
		} else if flow.Sleep(ctx, 8*stepPause) && time.Since(workedAt) > takeOverAfter {
			complain.Do(func() { t.log.Error("cannot keep track of confirmations, so their webhooks are late", "cause", err) })
		}
		select {
		case <-ctx.Done():
		case <-t.wake:
		case <-time.After(t.idleTime()):
		}
	}
}

func (t *Tracker) idleTime() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, found := t.byTime.Min(); found {
		return min(pollInterval, time.Until(time.UnixMilli(e.lookAt)))
	}
	return pollInterval
}

func (f *follower) step(ctx context.Context) error {
	began := time.Now()
	overdue := f.takeOverdue(began)
	f.mu.Lock()
	requests, inUse, unsaved := f.requests, f.stream.inUse, len(f.unsaved) > 0
	f.requests = nil
	f.mu.Unlock()
	var asked request
	for _, r := range requests {
		asked.open, asked.ends = asked.open || r.open, asked.ends|r.ends
	}

	var from, to store.Progress
	var shardErrs [store.Shards]error
	barrier := len(requests) > 0 || len(overdue) > 0 || unsaved
	for shard := range store.Shards {
		if asked.ends&(1<<shard) != 0 {
			shardErrs[shard] = f.history.AwaitEnd(ctx, shard)
		}
		from[shard], to[shard] = f.history.Observed(shard)
		barrier = barrier || !f.knows(shard)
	}
	var err error
	if inUse || barrier {
		err = f.readStream(ctx, asked.open, barrier)
	}
	var provenAt time.Time
	if err == nil && barrier {
		provenAt = began
	}
	for shard := 0; shard < store.Shards && err == nil; shard++ {
		shardErrs[shard] = cmp.Or(f.catchUp(ctx, shard, from[shard], to[shard], barrier), shardErrs[shard])
	}
	f.reviewUnsaved(provenAt)
	if err == nil {
		err = f.saveProgress(ctx, asked.open)
	}
	for _, r := range requests {
		failure := err
		for shard, shardErr := range shardErrs {
			if r.ends&(1<<shard) != 0 {
				failure = cmp.Or(failure, shardErr)
			}
		}
		r.done(failure)
	}
	if !provenAt.IsZero() {
		err = cmp.Or(f.reportAll(ctx, overdue), err)
	}
	return cmp.Or(err, cmp.Or(shardErrs[:]...))
}

func (f *follower) readStream(ctx context.Context, create, barrier bool) error {
	bytes, err := f.store.ConfirmationBytes(ctx)
	if errors.Is(err, store.ErrNoConfirmations) {
		f.restart()
		f.mu.Lock()
		// A stream that has vanished is made again for the messages that still need it.
		create = create || len(f.unsaved) > 0
		f.position, f.stream.inUse, f.stream.bytes = store.Position{}, false, 0
		f.mu.Unlock()
		if !create {
			return nil
		}
		err = f.store.CreateConfirmations(ctx)
	}
	if err != nil {
		return err
	}
	f.mu.Lock()
	if time.Since(f.stream.readAt) > store.SettledFor/2 {
		f.position = store.Position{} // the store may have forgotten changes that this node has not read
	}
	f.mu.Unlock()
	f.position, err = f.store.ReadConfirmations(ctx, f.position, barrier, store.ConfirmationReader{
		Restart: f.restart, Awaited: f.noteAwaited, Settled: f.forget, Copied: f.noteCopy, Progress: f.noteProgress,
	})
	if err == nil {
		f.mu.Lock()
		f.stream.bytes, f.stream.readAt = bytes, time.Now()
		f.mu.Unlock()
	}
	return err
}

// restart leaves it to [Tracker.reviewUnsaved] to drop the entries that are not listed again.
func (f *follower) restart() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.byID {
		if e.listed {
			e.listed, f.markUnsaved(e).writtenAt = false, time.UnixMilli(e.Time)
		}
	}
	clear(f.copies)
}

func (f *follower) noteAwaited(id store.ConfirmationID, a store.Awaited) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.byID[id]
	if e == nil {
		e = f.add(id, a)
	}
	e.listed = true
}

func (f *follower) noteProgress(progress store.Progress) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress, f.stream.inUse = progress, true
}

// catchUp reads the part of a shard that this node has not observed and that no other has dealt with.
// Skipping any part takes a reading of the stream, up to a barrier, that began after from was known.
func (f *follower) catchUp(ctx context.Context, shard int, from, to store.Position, barrier bool) (err error) {
	f.mu.Lock()
	known, inUse := f.known[shard], f.stream.inUse
	f.mu.Unlock()
	if known.Epoch != from.Epoch || known.Seq < from.Seq {
		if !barrier {
			return nil
		}
		if known.Epoch != from.Epoch {
			known = store.Position{Epoch: from.Epoch}
		}
		if saved := f.progress[shard]; !inUse {
			known = from
		} else if saved.Epoch == from.Epoch {
			known.Seq = max(known.Seq, saved.Seq)
		}
	}
	for known.Seq < from.Seq && err == nil {
		known.Seq, err = f.history.ObserveAgain(ctx, shard, known.Seq, from.Seq)
	}
	if err == nil {
		known = to
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known[shard] = known
	return err
}

// saveProgress lets a node that starts skip what has been dealt with. One node does so, at most once a second.
func (f *follower) saveProgress(ctx context.Context, open bool) error {
	f.mu.Lock()
	progress, inUse := f.known, f.stream.inUse
	for e := range f.unsaved {
		if p := &progress[store.Shard(e.Room)]; !e.saved() {
			p.Seq = min(p.Seq, e.Seq-1)
		}
	}
	first := !inUse && (open || len(f.byID) > 0)
	due := inUse && progress != f.progress && time.Since(f.progressSavedAt) > pollInterval && f.store.Owns(0)
	for _, c := range f.copies {
		if !due {
			break
		}
		due = !c.changed // or the change could be forgotten before the copy is erased
	}
	f.mu.Unlock()
	if !first && !due {
		return nil
	}
	f.progressSavedAt = time.Now()
	err := f.store.SaveProgress(ctx, progress)
	if err == nil {
		f.noteProgress(progress)
	}
	return err
}
