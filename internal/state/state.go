// Package state keeps the rooms' slots, each of which has one current value.
//
// The store is the truth. A node has a copy of a room's values while the room is in use
// there: it is read once, and kept up to date from the live copies of the stream's
// records. When one of those is lost, all copies are read again. Members are sent values
// from the copy, so a member that is behind needs no queue, only a [Cursor].
//
// One lock guards everything, and is never held while waiting. Methods that take a context
// wait, and the others are safe on a loop. Callbacks run on any goroutine and must not wait.
package state

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// MaxSlots is how many values one room may have.
	MaxSlots = 10_000
	// DefaultMaxBytes is what the values of all rooms may take in the store.
	DefaultMaxBytes = 256 << 20

	// The copy of a room that nobody uses is kept for idleTime, while such copies take less than maxIdleBytes.
	idleTime     = 30 * time.Second
	maxIdleBytes = 64 << 20
	// maintainEvery is how late a value may expire.
	maintainEvery = 250 * time.Millisecond
	// loaders is how many rooms are read at once.
	loaders = 4
)

// Options configures [New].
type Options struct {
	Store *store.Store
	// MaxBytes is [DefaultMaxBytes] if it is zero.
	MaxBytes int64
	// Nodes counts the live nodes, this one included.
	Nodes func() int
	// Broadcast sends a volatile value to the other nodes. It is nil if there can be none.
	Broadcast func(subject string, payload []byte, done func(error)) error
	Logger    *slog.Logger
}

// State is one node's view of all rooms' slots.
type State struct {
	opts    Options
	store   *store.Store
	started time.Time
	queued  flow.Gate // counts the writes that wait to be sent
	pollNow chan struct{}
	inUse   chan struct{} // a room is, after none was
	toLoad  chan struct{}

	conflated atomic.Uint64
	complain  rate.Sometimes

	mu        sync.Mutex
	callbacks []func() // run by unlock
	rooms     map[string]*room
	stream    follower
	loadQueue []*room
	loadedAt  time.Time // when a room was last read for the first time
	budget    budget
	clears    clears
	// nodes and upgrade are the latest answers of [Options.Nodes] and [store.Store.CheckUpgraded].
	nodes   int
	upgrade error
	// volatileBytes is what the rooms keep of volatile values.
	volatileBytes int64
	stats         Stats
}

// Stats is a reading of one node. Counters run from its start.
type Stats struct {
	// Stored and Volatile count the changes that were published through this node.
	Stored, Volatile uint64
	// Loads counts the reads of a whole room, and Repairs the times that live copies were lost.
	Loads, Repairs uint64
	// Conflated counts the times that a member fell behind.
	Conflated uint64
	// Rewrites counts those of the store's files that this node made. Erasing says that it has one to make for a purge or an erasure.
	Rewrites uint64
	Erasing  bool
	// StoredBytes is what the stream held when it was last asked, and CachedBytes what the copies take.
	StoredBytes, CachedBytes int64
}

// New must be called before the bus starts. The state needs [State.Run].
func New(opts Options) *State {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	s := &State{
		opts: opts, store: opts.Store, started: time.Now(), rooms: map[string]*room{},
		pollNow: make(chan struct{}, 1), inUse: make(chan struct{}, 1), toLoad: make(chan struct{}, 1),
	}
	s.queued.Limit, s.complain.Interval = maxQueuedBytes, time.Minute
	s.store.FollowSlots(store.SlotFollower{Receive: s.receive, MaxBytes: opts.MaxBytes})
	return s
}

// Run does the reading and the upkeep until ctx ends. The store must have been prepared.
func (s *State) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.poll(ctx) })
	running.Go(func() { s.cleanFiles(ctx) })
	for range loaders {
		running.Go(func() { s.serveLoads(ctx) })
	}
	for flow.Sleep(ctx, maintainEvery) {
		if !s.maintain(time.Now()) {
			select {
			case <-s.inUse:
			case <-ctx.Done():
			}
		}
	}
	s.mu.Lock()
	defer s.unlock()
	for _, r := range s.rooms {
		r.failWaiting(func(time.Time) bool { return true }, store.Unavailable(ctx.Err()))
	}
}

// later has a callback run once the lock has been given up.
func (s *State) later(callback func()) { s.callbacks = append(s.callbacks, callback) }

func (s *State) unlock() {
	callbacks := s.callbacks
	s.callbacks = nil
	s.mu.Unlock()
	for _, callback := range callbacks {
		callback()
	}
}

// use returns a room's copy, and begins to load it if there was none.
func (s *State) use(name string) *room {
	r := s.rooms[name]
	if r == nil {
		if len(s.rooms) == 0 {
			s.budget.known = false // the stream is not polled while no room is in use
			flow.Signal(s.pollNow)
			flow.Signal(s.inUse)
		}
		r = &room{state: s, name: name}
		s.rooms[name] = r
		r.invalidate()
	}
	r.usedAt = time.Now()
	return r
}

// maintain reports false if there was no room to look after.
func (s *State) maintain(now time.Time) (busy bool) {
	s.mu.Lock()
	defer s.unlock()
	var idle []*room
	var idleBytes int64
	busy, s.stats.CachedBytes = len(s.rooms) > 0, 0
	for _, r := range s.rooms {
		r.expire(now)
		r.forgetDelivered()
		r.failWaiting(func(since time.Time) bool { return s.overdue(since, now) }, errNoAnswer)
		if s.stats.CachedBytes += r.memory(); r.idle() {
			idle, idleBytes = append(idle, r), idleBytes+r.memory()
		}
	}
	if idleBytes > maxIdleBytes {
		slices.SortFunc(idle, func(a, b *room) int { return a.usedAt.Compare(b.usedAt) })
	}
	for _, r := range idle {
		if idleBytes > maxIdleBytes || now.Sub(r.usedAt) > idleTime {
			idleBytes -= r.memory()
			delete(s.rooms, r.name)
		}
	}
	return busy
}

var errNoAnswer = event.Unavailable.Errorf("the store did not answer in time with the room's state")

// overdue does not count the time in which the store answers for other rooms, up to a point.
func (s *State) overdue(since, now time.Time) bool {
	const patience, longest = 5 * time.Second, 15 * time.Second
	return now.Sub(since) > patience && now.Sub(s.loadedAt) > patience || now.Sub(since) > longest
}

// Stats never waits for the store.
func (s *State) Stats() Stats {
	s.mu.Lock()
	defer s.unlock()
	stats := s.stats
	stats.Conflated, stats.StoredBytes = s.conflated.Load(), s.budget.stored
	return stats
}

// WhenCurrent calls done once the room's copy has all that was acknowledged before the call, on any node.
func (s *State) WhenCurrent(name string, done func(error)) {
	s.mu.Lock()
	defer s.unlock()
	s.awaitCurrent(name, func(_ *room, err error) { s.later(func() { done(err) }) })
}

// List returns a page of a room's stored values, in the order of their slots. It has at least
// one, if there is one, and otherwise no more than maxBytes.
func (s *State) List(ctx context.Context, name, after string, limit, maxBytes int) (event.Page[*event.Event], error) {
	return flow.Result(ctx, func(done func(event.Page[*event.Event], error)) {
		s.mu.Lock()
		defer s.unlock()
		s.awaitCurrent(name, func(r *room, err error) {
			var page event.Page[*event.Event]
			if err == nil {
				page = r.page(after, event.PageSize(limit), maxBytes)
			}
			done(page, err)
		})
	})
}
