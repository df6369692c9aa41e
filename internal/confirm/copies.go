package confirm

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// A waiting message's data is only in its shard, where an edit or a delete erases it. It is
// copied if it has to leave the shard while it waits: before a trim, or at once if JetStream
// would expire it. This file makes and removes those copies.

// expiryMargin is how late a report may be and still find its message in the shard.
const expiryMargin = 5 * time.Minute

// storedCopy is a record in the stream of confirmations.
type storedCopy struct {
	recordSeq uint64
	user      string
	// changed says that its message has been changed, so that it must be erased now.
	changed bool
	// Until inHistoryUntil its message may yet be changed, so that it must be erased when it is no longer needed.
	inHistoryUntil time.Time
	unneededAt     time.Time
}

func (t *Tracker) outlastsHistory(m store.Message) bool {
	return time.Duration(m.ConfirmMS)*time.Millisecond+expiryMargin > t.store.LongestTTL()
}

// noteChange needs the lock.
func (t *Tracker) noteChange(e *entry) {
	if e.changed = true; e.saving != nil {
		e.saving.copy = nil
	}
	if c := t.copies[e.id]; c != nil {
		c.changed = true
	}
}

func (t *Tracker) noteCopy(id store.ConfirmationID, recordSeq uint64, m store.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &storedCopy{recordSeq: recordSeq, user: m.User}
	if t.copies[id] = c; t.outlastsHistory(m) {
		c.inHistoryUntil = time.UnixMilli(m.Time).Add(t.store.LongestTTL())
	}
	if e := t.byID[id]; e != nil {
		if c.changed = e.changed; e.saving != nil {
			e.saving.copy = nil
		}
	}
}

// BeforeTrim copies the waiting messages of a room up to floor. If room is empty, it does so for the whole shard.
func (t *Tracker) BeforeTrim(ctx context.Context, shard int, room string, floor uint64) error {
	if !t.knows(shard) {
		if err := t.awaitStep(ctx, request{}); !t.knows(shard) {
			return store.Unavailable(cmp.Or(err, errBehind))
		}
	}
	t.mu.Lock()
	leaving := t.between(room, 0, floor)
	if room == "" {
		for _, e := range t.byID {
			if e.Seq <= floor && store.Shard(e.Room) == shard {
				leaving = append(leaving, e)
			}
		}
	}
	t.mu.Unlock()
	copying, ctx := errgroup.WithContext(ctx)
	copying.SetLimit(maxCalls)
	for _, e := range leaving {
		copying.Go(func() error { return t.keepCopy(ctx, e) })
	}
	return copying.Wait()
}

// keepCopy gives up when the stream is nearly full, because history must not stop for it.
func (t *Tracker) keepCopy(ctx context.Context, e *entry) error {
	t.mu.Lock()
	needed, listed := t.byID[e.id] == e && !e.changed && t.copies[e.id] == nil, e.listed
	t.mu.Unlock()
	if !needed {
		return nil
	}
	m, found, err := t.store.ReadAwaited(ctx, e.Awaited)
	if err == nil && found && !listed {
		err = call(ctx, func(done func(error)) { t.store.Await(e.id, e.Awaited, done) })
	}
	if err != nil || !found {
		return err
	}
	t.mu.Lock()
	t.stream.bytes += int64(len(m.Data))
	fits := t.stream.bytes < store.MaxConfirmationBytes/8*7
	t.mu.Unlock()
	if !fits {
		t.warnFull.Do(func() {
			t.log.Warn("no room for a copy of a message that leaves history while it awaits its confirmation; its webhook will have no data", "room", e.Room)
		})
		return nil
	}
	return call(ctx, func(done func(error)) { t.store.KeepCopy(e.id, m, done) })
}

// EraseUser erases the copies of a user's messages.
func (t *Tracker) EraseUser(ctx context.Context, user string) error {
	if err := t.awaitStep(ctx, request{}); err != nil {
		return err
	}
	theirs := map[store.ConfirmationID]*storedCopy{}
	t.mu.Lock()
	for id, c := range t.copies {
		if c.user == user {
			c.changed, theirs[id] = true, c
		}
	}
	t.mu.Unlock()
	for id, c := range theirs {
		if err := t.removeCopy(ctx, id, c, true); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracker) removeCopy(ctx context.Context, id store.ConfirmationID, c *storedCopy, erase bool) error {
	if err := t.store.RemoveCopy(ctx, c.recordSeq, erase); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.copies[id] == c {
		delete(t.copies, id)
	}
	return nil
}

// removeCopies is a goroutine, since erasing is slow. No record tells of a removal, so
// each node tries every one, but not before the node whose turn it is has had time for it.
func (t *Tracker) removeCopies(ctx context.Context) {
	for flow.Sleep(ctx, pollInterval) {
		for t.removeSome(ctx) >= maxBatch {
			continue
		}
	}
}

// removeSome begins with the copies of changed messages, and returns how many it has removed.
func (t *Tracker) removeSome(ctx context.Context) (removed int) {
	type removal struct {
		id    store.ConfirmationID
		copy  *storedCopy
		erase bool
	}
	var urgent, others []removal
	now := time.Now()
	t.mu.Lock()
	for id, c := range t.copies {
		switch {
		case c.changed:
			urgent = append(urgent, removal{id, c, true})
		case t.byID[id] != nil || len(others) == maxBatch:
		case c.unneededAt.IsZero() && !t.hasTurn(id):
			c.unneededAt = now
		case c.unneededAt.IsZero() || now.Sub(c.unneededAt) > takeOverAfter:
			others = append(others, removal{id, c, now.Before(c.inHistoryUntil)})
		}
	}
	t.mu.Unlock()
	for _, r := range append(urgent, others...) {
		if err := t.removeCopy(ctx, r.id, r.copy, r.erase); err != nil {
			t.log.Debug("cannot remove the copy of a message just now", "cause", err)
			break
		}
		removed++
	}
	return removed
}
