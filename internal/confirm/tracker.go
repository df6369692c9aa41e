// Package confirm keeps track of the messages that await a member's confirmation, and
// reports those that get none in time.
//
// A message's own record says that it wants one, so there is no moment at which it is stored
// and its wish is not. Every node hears that record. The publisher's node gives the message a
// state in the stream of confirmations, where it outlasts history; if that node dies first, any
// other does. A node that starts reads that stream, and then the shards from the stored progress on.
//
// Every node has the list of waiting messages in memory, without their data. Methods are for any
// goroutine and never wait, unless they take a context. Callbacks must not wait.
package confirm

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// MinWait and MaxWait bound the time that a message may be given.
	MinWait, MaxWait = time.Second, time.Hour
	// MaxWaiting is how many messages may wait in a cluster.
	MaxWaiting = 250_000
	// maxUnlistedAge is the age past which a message that has no state is not given one. It may
	// have had one that said "confirmed", which the store has forgotten by now.
	maxUnlistedAge = store.SettledFor - time.Minute
)

// History is what a tracker needs of the node's history.
type History interface {
	// Observed returns the stretch of a shard, after from, whose every record has been given to [Tracker.Observe].
	Observed(shard int) (from, to event.Position)
	// ObserveAgain gives it some records that follow after, and returns how far it got toward upTo.
	ObserveAgain(ctx context.Context, shard int, after, upTo uint64) (uint64, error)
	// AwaitEnd returns once the node has all of a shard that was acknowledged before the call.
	AwaitEnd(ctx context.Context, shard int) error
	// Gave reports whether a cursor is one of a room's, and not ahead of this node.
	Gave(room, cursor string) bool
}

// Report queues the webhook of a message that was not confirmed by the time due. Its Data is nil
// if it has been changed. It must call done, perhaps before it returns.
type Report func(m *event.Event, due time.Time, done func(error))

// Tracker is one node's list of the messages that wait.
type Tracker struct {
	store   *store.Store
	history History
	report  Report
	log     *slog.Logger
	wake    chan struct{}

	warnFull               rate.Sometimes
	confirmed, unconfirmed atomic.Uint64

	// mu is taken under a shard's lock, so history is never called under it.
	mu      sync.Mutex
	byID    map[store.ConfirmationID]*entry
	byRoom  *btree.BTreeG[*entry]
	byTime  *btree.BTreeG[*entry]
	unsaved map[*entry]struct{} // not listed, or with a copy to be stored
	copies  map[store.ConfirmationID]*storedCopy
	// known is how far the list reflects each shard. It is zero until the stream has been read.
	known    store.Progress
	requests []request
	stream   streamState
}

// entry is a message that waits.
type entry struct {
	store.Awaited
	id store.ConfirmationID
	// lookAt is when it is next looked at for being overdue, in Unix milliseconds.
	lookAt int64
	// listed says that its state has been read from the stream. Only then can it be reported.
	listed bool
	// changed says that it has been edited, deleted or purged.
	changed bool
	saving  *saving       // set while it is among the unsaved
	answers []func(error) // of the confirms that await the write of the first
}

// New returns a tracker that needs [Tracker.Observe] to be called, and [Tracker.Run].
func New(s *store.Store, history History, report Report, log *slog.Logger) *Tracker {
	unlocked := btree.Options{NoLocks: true}
	return &Tracker{
		store: s, history: history, report: report, log: log, wake: make(chan struct{}, 1), warnFull: rate.Sometimes{Interval: time.Minute},
		byID: map[store.ConfirmationID]*entry{}, unsaved: map[*entry]struct{}{}, copies: map[store.ConfirmationID]*storedCopy{},
		byRoom: btree.NewBTreeGOptions(func(a, b *entry) bool {
			return cmp.Or(cmp.Compare(a.Room, b.Room), cmp.Compare(a.Seq, b.Seq), bytes.Compare(a.id[:], b.id[:])) < 0
		}, unlocked),
		byTime: btree.NewBTreeGOptions(func(a, b *entry) bool {
			return cmp.Or(cmp.Compare(a.lookAt, b.lookAt), bytes.Compare(a.id[:], b.id[:])) < 0
		}, unlocked),
	}
}

// Observe takes a shard's record that asks for a confirmation or changes earlier messages.
func (t *Tracker) Observe(r store.Followed, cursor string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if from, to := r.Changes(); to != 0 {
		for _, e := range t.between(r.Room, from, to) {
			t.noteChange(e)
		}
		return
	}
	id := store.ConfirmationOf(r.Room, cursor)
	e := t.byID[id]
	if e == nil && time.Since(time.UnixMilli(r.Time)) < maxUnlistedAge {
		e = t.add(id, store.Awaited{Room: r.Room, Cursor: cursor, Seq: r.Seq, Time: r.Time, Due: r.Time + int64(r.ConfirmMS)})
		t.markUnsaved(e)
	}
	if e != nil && !e.changed && t.copies[id] == nil && t.outlastsHistory(r.Message) {
		t.markUnsaved(e).copy = &r.Message
	}
}

// The next three need the lock.

func (t *Tracker) add(id store.ConfirmationID, a store.Awaited) *entry {
	e := &entry{Awaited: a, id: id, lookAt: a.Due + clockSkew.Milliseconds()}
	t.byID[id] = e
	t.byRoom.Set(e)
	t.byTime.Set(e)
	return e
}

// remove returns the publishers who are to be told, outside the lock, that it needs no saving.
func (t *Tracker) remove(e *entry) (publishers []func(error)) {
	if t.byID[e.id] != e {
		return nil
	}
	delete(t.byID, e.id)
	t.byRoom.Delete(e)
	t.byTime.Delete(e)
	return t.markSaved(e)
}

// between returns a room's entries from one sequence number to another.
func (t *Tracker) between(room string, from, to uint64) (entries []*entry) {
	t.byRoom.Ascend(&entry{Awaited: store.Awaited{Room: room, Seq: from}}, func(e *entry) bool {
		within := e.Room == room && e.Seq <= to
		if within {
			entries = append(entries, e)
		}
		return within
	})
	return entries
}

func finish(callbacks []func(error), err error) {
	for _, done := range callbacks {
		done(err)
	}
}

// Stats is a reading of a tracker.
type Stats struct {
	// Waiting is for the cluster.
	Waiting int
	// Confirmed and Unconfirmed count the messages that this node has settled.
	Confirmed, Unconfirmed uint64
}

// Stats never waits.
func (t *Tracker) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Stats{len(t.byID), t.confirmed.Load(), t.unconfirmed.Load()}
}
