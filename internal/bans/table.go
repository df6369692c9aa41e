// Package bans owns bans and token revocations. They are kept in the store, and
// each node has a copy in memory, so that loops can check them without waiting.
//
// The checks are for any goroutine. Methods that take a context wait. The caller
// of [Table.Follow] is the goroutine that keeps the copy up to date.
package bans

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// pollInterval is how often a node looks for changes that it was not told of.
const pollInterval = 2 * time.Second

// The keys and values of the table store.Bans, which are a stored format. No name
// holds a control character.
const (
	banPrefix        = "ban\x00"
	revocationPrefix = "revocation\x00"
)

// banKey has an empty room for a ban from the whole gateway.
func banKey(user, room string) string { return banPrefix + user + "\x00" + room }

func splitKey(key string) (user, room string) {
	_, names, _ := strings.Cut(key, "\x00")
	user, room, _ = strings.Cut(names, "\x00")
	return user, room
}

// entry is a ban or a revocation.
type entry struct {
	// Since is when it was made. A revocation holds for tokens issued up to that second.
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

func (e entry) lapsed() bool { return !e.Until.IsZero() && !time.Now().Before(e.Until) }

func (e entry) explain(what string) string {
	if !e.Until.IsZero() {
		what += " until " + e.Until.UTC().Format(time.RFC3339)
	}
	if e.Reason != "" {
		what += ": " + e.Reason
	}
	return what
}

// Store is what the table needs of a [store.Store].
type Store interface {
	Put(ctx context.Context, table store.Table, key string, value []byte, keep time.Duration) (store.Entry, error)
	Changes(ctx context.Context, table store.Table, since store.Position, restart func(), visit func(store.Entry)) (store.Position, error)
}

// Table is this node's copy of all bans and revocations.
type Table struct {
	store   Store
	enforce func(ctx context.Context, user, room string) error
	refresh cluster.Call[uint64, int]
	stale   chan struct{}

	mu      sync.RWMutex
	entries entries

	refreshing  sync.Mutex
	read        store.Position // guarded by refreshing
	refreshedAt time.Time      // when the last refresh that succeeded began; guarded by refreshing
}

type entries struct {
	byKey           btree.Map[string, entry]
	revocationBytes int // about what the revocations take in the store
}

// New returns an empty table. enforce is called for each change, once the checks
// reflect it, with an empty room if it concerns the whole gateway.
func New(s Store, c *cluster.Cluster, enforce func(ctx context.Context, user, room string) error) *Table {
	t := &Table{store: s, enforce: enforce, stale: make(chan struct{}, 1)}
	t.refresh = cluster.Register(c, "bans", cluster.Wait, t.refreshUpTo)
	return t
}

func (t *Table) find(key func() string) (e entry, holds bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.entries.byKey.Len() > 0 {
		e, holds = t.entries.byKey.Get(key())
	}
	return e, holds && !e.lapsed()
}

// Check returns the [event.Dismissal] that keeps an identity out, if there is one.
func (t *Table) Check(who event.Identity) error {
	if e, banned := t.find(func() string { return banKey(who.User, "") }); banned {
		return event.Dismissal{Cause: event.Banned, Reason: e.explain("banned")}
	}
	if e, revoked := t.find(func() string { return revocationPrefix + who.User }); revoked && who.IssuedAt <= e.Since.Unix() {
		return event.Dismissal{Cause: event.Revoked, Reason: "the token has been revoked"}
	}
	return nil
}

// CheckRoom refuses a user who is banned from a room.
func (t *Table) CheckRoom(room, user string) error {
	if e, banned := t.find(func() string { return banKey(user, room) }); banned {
		return event.Forbidden.Errorf("%s", e.explain(`banned from room "`+room+`"`))
	}
	return nil
}

// Missed has the copy refreshed soon, because the bus may have lost a call to do so.
func (t *Table) Missed() { flow.Signal(t.stale) }

// Follow keeps the copy up to date until ctx ends.
func (t *Table) Follow(ctx context.Context) {
	for swept := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-t.stale:
		case <-time.After(pollInterval):
		}
		_ = t.Refresh(ctx) // the store logs an outage, and the copy holds meanwhile
		if time.Since(swept) > time.Hour {
			swept = time.Now()
			t.forgetLapsed()
		}
	}
}

// Refresh brings the copy up to date, and enforces what is new in it.
func (t *Table) Refresh(ctx context.Context) error {
	_, err := t.shareRefresh(ctx)
	return err
}

// shareRefresh returns the last change that has been read. All who are waiting
// when a refresh begins share it, so nobody waits for more than two.
func (t *Table) shareRefresh(ctx context.Context) (read uint64, err error) {
	called := time.Now()
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	if began := time.Now(); !t.refreshedAt.After(called) {
		if err = t.readChanges(ctx); err == nil {
			t.refreshedAt = began
		}
	}
	return t.read.Seq, err
}

// readChanges must be called under the lock refreshing.
func (t *Table) readChanges(ctx context.Context) error {
	var changes []store.Entry
	replace := false
	read, err := t.store.Changes(ctx, store.Bans, t.read, func() { replace = true }, func(e store.Entry) { changes = append(changes, e) })
	if err != nil {
		return err
	}
	t.read = read
	if replace {
		var fresh entries
		fresh.apply(changes)
		t.mu.Lock()
		t.entries = entries{*fresh.byKey.Copy(), fresh.revocationBytes}
		t.mu.Unlock()
	} else if len(changes) > 0 {
		t.mu.Lock()
		t.entries.apply(changes)
		t.mu.Unlock()
	}
	for _, change := range changes {
		user, room := splitKey(change.Key)
		if failure := t.enforce(ctx, user, room); failure != nil {
			err = failure
		}
	}
	return err
}

// refreshUpTo reads the table at least up to a change. One look may not do that,
// if a deposed leader answers it.
func (t *Table) refreshUpTo(ctx context.Context, change uint64) (int, error) {
	for {
		if read, err := t.shareRefresh(ctx); err != nil || read >= change {
			return 0, err
		}
		if !flow.Sleep(ctx, 50*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
}

func (all *entries) apply(changes []store.Entry) {
	for _, change := range changes {
		if _, had := all.byKey.Delete(change.Key); had {
			all.revocationBytes -= revocationSize(change.Key)
		}
		if e := (entry{}); json.Unmarshal(change.Value, &e) == nil {
			all.byKey.Set(change.Key, e)
			all.revocationBytes += revocationSize(change.Key)
		}
	}
}

// each visits entries in order, from a key on, until visit returns false. It
// reads a snapshot, so that a long list holds up no loop.
func (t *Table) each(from string, visit func(key string, e entry) bool) {
	t.mu.Lock()
	snapshot := t.entries.byKey.Copy()
	t.mu.Unlock()
	snapshot.Ascend(from, visit)
}

func (t *Table) forgetLapsed() {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.each("", func(key string, e entry) bool {
		if e.lapsed() {
			t.mu.Lock()
			t.entries.byKey.Delete(key)
			t.mu.Unlock()
		}
		return true
	})
}
