package confirm

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// This file ends a message's wait: by a confirm, or by its webhook.

const (
	// clockSkew is how long after its time a message is reported, since another node's clock may be behind.
	clockSkew = 250 * time.Millisecond
	// takeOverAfter is when any node reports a message that the one whose turn it is has not.
	takeOverAfter = 15 * time.Second
	// maxBatch is how many messages one step reports or copies, maxCalls of them at a time.
	maxBatch, maxCalls = 1024, 32
)

// Confirm calls done, perhaps before it returns, once it is stored that a message has been
// confirmed. It also succeeds if that comes too late, or the message does not wait.
func (t *Tracker) Confirm(room, cursor string, done func(error)) {
	// In this order, since a message is in the list before its cursor counts as given.
	shard := store.Shard(room)
	given := t.history.Gave(room, cursor) && t.knows(shard)
	switch {
	case t.confirmIfWaiting(room, cursor, done):
	case given:
		done(nil)
	default:
		t.afterStep(request{ends: 1 << shard, done: func(err error) {
			given, known := t.history.Gave(room, cursor), t.knows(shard)
			switch {
			case t.confirmIfWaiting(room, cursor, done):
			case err != nil:
				done(err)
			case !known:
				done(errBehind)
			case !given:
				done(event.NotFound.Errorf(`"target" is not a cursor of room %q`, room))
			default:
				done(nil)
			}
		}})
	}
}

// confirmIfWaiting reports whether it has taken on done. A message's confirms share one write.
func (t *Tracker) confirmIfWaiting(room, cursor string, done func(error)) bool {
	t.mu.Lock()
	e := t.byID[store.ConfirmationOf(room, cursor)]
	inTime := e != nil && time.Now().UnixMilli() <= e.Due
	if inTime {
		e.answers = append(e.answers, done)
	}
	first := inTime && len(e.answers) == 1
	t.mu.Unlock()
	if first {
		t.store.Settle(e.id, func(err error) { t.finishConfirm(e, err) })
	} else if e != nil && !inTime {
		done(nil)
	}
	return e != nil
}

func (t *Tracker) finishConfirm(e *entry, err error) {
	t.mu.Lock()
	answers := e.answers
	if e.answers = nil; err == nil {
		t.confirmed.Add(1)
		answers = append(answers, t.remove(e)...)
	}
	t.mu.Unlock()
	finish(answers, err)
}

// hasTurn spreads the work on entries over the nodes.
func (t *Tracker) hasTurn(id store.ConfirmationID) bool { return t.store.Owns(int(id[0])) }

// takeOverdue returns the entries that it is this node's turn to report. Whatever
// it looks at is looked at again after a while, unless it is gone by then.
func (t *Tracker) takeOverdue(now time.Time) (overdue []*entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for looked := 0; looked < 8*maxBatch && len(overdue) < maxBatch; looked++ {
		e, found := t.byTime.Min()
		if !found || e.lookAt > now.UnixMilli() {
			break
		}
		t.byTime.Delete(e)
		e.lookAt = now.Add(pollInterval).UnixMilli()
		if t.byTime.Set(e); t.hasTurn(e.id) || now.Sub(time.UnixMilli(e.Due)) > takeOverAfter {
			overdue = append(overdue, e)
		}
	}
	return overdue
}

// reportAll needs the stream to have been read up to a barrier that was written after the entries
// were overdue. Any confirm that was answered in time has then taken its entry off the list.
func (t *Tracker) reportAll(ctx context.Context, overdue []*entry) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var reports errgroup.Group
	reports.SetLimit(maxCalls)
	for _, e := range overdue {
		known := t.knows(store.Shard(e.Room))
		t.mu.Lock()
		waits := t.byID[e.id] == e && e.listed && len(e.answers) == 0
		t.mu.Unlock()
		if known && waits && ctx.Err() == nil {
			reports.Go(func() error { return t.reportOne(ctx, e) })
		}
	}
	return reports.Wait()
}

// reportOne queues the webhook first. If the node dies then, another queues the same one.
func (t *Tracker) reportOne(ctx context.Context, e *entry) error {
	m, found, err := t.store.ReadAwaited(ctx, e.Awaited)
	if err == nil && !found {
		m, found, err = t.store.ReadCopy(ctx, e.id)
	}
	if err != nil {
		return err
	}
	message := &event.Event{Kind: event.Message, Room: e.Room, Cursor: e.Cursor, Time: e.Time}
	t.mu.Lock()
	if found && !e.changed {
		message.User, message.Data, message.Binary = m.User, m.Data, m.Binary
	}
	t.mu.Unlock()
	if err := call(ctx, func(done func(error)) { t.report(message, time.UnixMilli(e.Due), done) }); err != nil {
		return err
	}
	if err := call(ctx, func(done func(error)) { t.store.Settle(e.id, done) }); err != nil {
		return err
	}
	t.unconfirmed.Add(1)
	t.forget(e.id)
	return nil
}

// forget takes a message that has been settled off the list.
func (t *Tracker) forget(id store.ConfirmationID) {
	var publishers []func(error)
	t.mu.Lock()
	if e := t.byID[id]; e != nil {
		publishers = t.remove(e)
	}
	t.mu.Unlock()
	finish(publishers, nil)
}

// call waits for something that calls back.
func call(ctx context.Context, start func(done func(error))) error {
	_, err := flow.Result(ctx, func(done func(struct{}, error)) {
		start(func(err error) { done(struct{}{}, err) })
	})
	return err
}
