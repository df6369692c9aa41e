package confirm

import (
	"context"
	"errors"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// This file takes a message from its publish to its state in the stream.

const (
	// patience is how long a publisher waits for the stream, before its message is stored and again after.
	patience = 4 * time.Second
	// refusalTime is how long one refusal answers all publishers, so that a batch does not wait for each item.
	refusalTime = time.Second
	// takeOverSaving is how long the publisher's node has to store a state before others do.
	takeOverSaving = 2 * time.Second
)

// saving is the progress of an entry whose state or copy is not yet known to be stored.
type saving struct {
	since     time.Time
	writing   bool
	writtenAt time.Time      // when the store said that it has a state, of either kind
	copy      *store.Message // to be stored
	// publishers have waited for both since awaitedAt.
	publishers []func(error)
	awaitedAt  time.Time
}

// Admit must succeed before a message that wants a confirmation is stored. The first call makes the stream.
func (t *Tracker) Admit(ctx context.Context) error {
	for giveUp := time.Now().Add(patience); ; flow.Sleep(ctx, stepPause) {
		t.mu.Lock()
		stream, waiting := t.stream, len(t.byID)
		t.mu.Unlock()
		err := t.store.CheckUpgraded("confirmations")
		switch {
		case waiting >= MaxWaiting:
			return event.LimitReached.Errorf("at most %d messages may await their confirmation", MaxWaiting)
		case stream.bytes > store.MaxConfirmationBytes/2:
			return event.LimitReached.Errorf("confirmations have filled their %d MiB of the store", store.MaxConfirmationBytes/2>>20)
		case err == nil && stream.inUse && time.Since(stream.readAt) < 2*patience:
			return nil
		case time.Since(stream.refusedAt) < refusalTime:
			return stream.refusal
		case err == nil:
			err = t.awaitStep(ctx, request{open: true})
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && (event.AsError(err).Code != event.Unavailable || time.Now().After(giveUp)) {
			t.mu.Lock()
			t.stream.refusal, t.stream.refusedAt = err, time.Now()
			t.mu.Unlock()
			return err
		}
	}
}

// Published calls done, perhaps before it returns, once a message that this node has applied no
// longer depends on its shard. It goes by the stored record, so a retry under a key changes nothing.
func (t *Tracker) Published(room, cursor string, done func(error)) {
	t.mu.Lock()
	e := t.byID[store.ConfirmationOf(room, cursor)]
	if e == nil || e.saved() {
		t.mu.Unlock()
		done(nil)
		return
	}
	e.saving.publishers, e.saving.awaitedAt = append(e.saving.publishers, done), time.Now()
	t.mu.Unlock()
	t.save(e)
}

// The next three need the lock.

func (e *entry) saved() bool {
	return e.saving == nil || (e.listed || !e.saving.writtenAt.IsZero()) && e.saving.copy == nil
}

func (t *Tracker) markUnsaved(e *entry) *saving {
	if e.saving == nil {
		e.saving, t.unsaved[e] = &saving{since: time.Now()}, struct{}{}
	}
	return e.saving
}

func (t *Tracker) markSaved(e *entry) (publishers []func(error)) {
	if e.saving != nil {
		publishers, e.saving = e.saving.publishers, nil
		delete(t.unsaved, e)
	}
	return publishers
}

// save writes an entry's state, and then any copy. After a failure, [Tracker.reviewUnsaved] calls it again.
func (t *Tracker) save(e *entry) {
	t.mu.Lock()
	s := e.saving
	if s == nil || s.writing {
		t.mu.Unlock()
		return
	}
	if e.saved() {
		publishers := s.publishers
		s.publishers = nil
		t.mu.Unlock()
		finish(publishers, nil)
		return
	}
	hasState, m := e.listed || !s.writtenAt.IsZero(), s.copy
	s.writing = true
	t.mu.Unlock()
	written := func(err error) {
		t.mu.Lock()
		if s.writing = false; err == nil && hasState {
			s.copy = nil
		} else if err == nil {
			s.writtenAt = time.Now()
		}
		t.mu.Unlock()
		if err == nil {
			t.save(e)
		} else {
			flow.Signal(t.wake)
		}
	}
	if hasState {
		t.store.KeepCopy(e.id, *m, written)
	} else {
		t.store.Await(e.id, e.Awaited, written)
	}
}

var errNotSaved = store.Unavailable(errors.New("the message was stored, but the store has not yet taken note of its confirmation"))

// reviewUnsaved saves what another node or an earlier attempt has not. provenAt is
// a time before which nothing was written to the stream that has not been read.
func (t *Tracker) reviewUnsaved(provenAt time.Time) {
	var again []*entry
	var succeeded, failed []func(error)
	t.mu.Lock()
	for e := range t.unsaved {
		switch s := e.saving; {
		case e.listed && s.copy == nil:
			succeeded = append(succeeded, t.markSaved(e)...)
		case !e.listed && !s.writtenAt.IsZero() && s.writtenAt.Before(provenAt): // so the state that it has says "settled"
			succeeded = append(succeeded, t.remove(e)...)
		case !e.listed && s.writtenAt.IsZero() && time.Since(time.UnixMilli(e.Time)) > maxUnlistedAge:
			failed = append(failed, t.remove(e)...)
		case len(s.publishers) > 0 && time.Since(s.awaitedAt) > patience:
			failed, s.publishers = append(failed, s.publishers...), nil
		case len(s.publishers) > 0 || time.Since(s.since) > takeOverSaving:
			again = append(again, e)
		}
	}
	t.mu.Unlock()
	finish(succeeded, nil)
	finish(failed, errNotSaved)
	for i := 0; i < len(again) && !t.store.Writes().Full(); i++ {
		t.save(again[i])
	}
}
