package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// maxEarlyBytes bounds the live copies that a shard keeps while it fills a hole before them.
	maxEarlyBytes = 4 << 20
	// maxWait is how long anything waits for a shard to catch up.
	maxWait = 4 * time.Second
)

var errBehind = store.Unavailable(errors.New("this node has not caught up with the store"))

// shard follows one stream whole. Its sequence numbers are contiguous, so a lost
// live copy shows as a hole, which its goroutine fills once for all rooms.
type shard struct {
	history *History
	index   int
	wake    chan struct{} // of its goroutine
	pollNow atomic.Bool
	names   atomic.Pointer[cursorNames]
	// verifiedOn is the connection on which the stream was found to continue what
	// has been applied. On any other, nothing is applied and no message is written.
	verifiedOn  atomic.Uint64
	backfilling sync.Mutex // taken before mu
	held        heldWrites

	// roomLimit is how many messages JetStream keeps for a room in format 1, and zero in today's.
	roomLimit atomic.Int64
	usage     usage
	erasures  erasures

	mu           sync.Mutex
	first        uint64 // the stream has nothing before it
	toLoad       []*roomIndex
	loading      bool // loadIndexes is running
	indexes      indexCache
	position     event.Position   // every record up to here has been applied
	observedFrom uint64           // and every one after here has been observed
	lastLive     uint64           // the newest live copy
	wentBack     bool             // live copies have, on this connection
	early        []store.Followed // live copies past a hole, in order
	earlyBytes   int
	waiting      []waiter
	rooms        map[string]*Room
	recent       recentCache
	// No room's cursor is older than this, in either respect.
	oldestCursor givenCursor
}

// waiter waits until a shard is verified and has applied a sequence number.
type waiter struct {
	seq  uint64
	due  time.Time
	then func(error)
}

func (s *shard) verified() bool {
	connection := s.history.store.Connection()
	return connection != 0 && s.verifiedOn.Load() == connection
}

func (s *shard) current() event.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position
}

// receive takes a live copy, on the bus's receiver.
func (s *shard) receive(r store.Followed) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if r.Seq <= s.lastLive && s.verified() {
		s.wentBack = true
		s.verifiedOn.Store(0)
	}
	s.lastLive = r.Seq
	switch verified := s.verified(); {
	case verified && r.Seq == s.position.Seq+1:
		s.apply(r, true)
		s.applyEarly()
	case !verified || r.Seq > s.position.Seq:
		if s.earlyBytes < maxEarlyBytes {
			s.early, s.earlyBytes = append(s.early, r), s.earlyBytes+len(r.Data)+event.Overhead
		}
		flow.Signal(s.wake)
	}
}

// applyEarly applies the kept copies that have no hole before them any more.
func (s *shard) applyEarly() {
	for len(s.early) > 0 && s.early[0].Seq <= s.position.Seq+1 {
		r := s.early[0]
		if s.early, s.earlyBytes = s.early[1:], s.earlyBytes-len(r.Data)-event.Overhead; r.Seq > s.position.Seq {
			s.apply(r, true)
		}
	}
	if len(s.early) == 0 {
		s.early = nil
	}
}

// apply takes the next record. One that was read from the store is not sent to
// the members directly: there may be many at once, and a replay has a pace.
func (s *shard) apply(r store.Followed, live bool) {
	s.position.Seq = r.Seq
	if r.Timeline != nil {
		s.names.Store(s.names.Load().with(*r.Timeline))
	}
	if r.Note != nil {
		s.applyNote(*r.Note)
	}
	if r.Room == "" {
		return
	}
	room := s.rooms[r.Room]
	if room != nil {
		r.Room = room.name // one copy of the name will do
	}
	s.indexes.add(r, int(s.roomLimit.Load()))
	s.countRecord(r)
	s.observe(r)
	void := r.Change != nil && room != nil && s.recent.isGone(r.Room, r.Change.Target)
	if r.Change != nil || r.Purge {
		s.limitObsolete(r.Room)
	}
	switch s.recent.add(r); {
	case room == nil || r.Floor != 0 || void:
	case r.Err != nil:
		room.restart()
	case r.Purge && live:
		room.move(event.ToLive, &event.Event{Kind: event.Purged, Room: room.name, Cursor: room.Cursor(s.position)})
	case live:
		room.move(event.ToLive, s.names.Load().event(room.name, r))
	default:
		room.skip()
	}
}

// after calls then, perhaps before it returns, once the shard has applied seq.
func (s *shard) after(seq uint64, then func(error)) {
	s.mu.Lock()
	reached := s.position.Seq >= seq && s.verified()
	if !reached {
		s.waiting = append(s.waiting, waiter{seq, time.Now().Add(maxWait), then})
	}
	s.mu.Unlock()
	if reached {
		then(nil)
	} else {
		flow.Signal(s.wake)
	}
}

// unlockAndNotify ends the waits that are over, outside the lock.
func (s *shard) unlockAndNotify() {
	var over []waiter
	if len(s.waiting) > 0 && s.verified() {
		over = s.takeWaiters(func(w waiter) bool { return w.seq <= s.position.Seq })
	}
	s.mu.Unlock()
	for _, w := range over {
		w.then(nil)
	}
}

func (s *shard) expireWaits(now time.Time) {
	s.mu.Lock()
	overdue := s.takeWaiters(func(w waiter) bool { return now.After(w.due) })
	s.mu.Unlock()
	for _, w := range overdue {
		w.then(errBehind)
	}
}

func (s *shard) takeWaiters(wanted func(waiter) bool) (taken []waiter) {
	s.waiting = slices.DeleteFunc(s.waiting, func(w waiter) bool {
		if !wanted(w) {
			return false
		}
		taken = append(taken, w)
		return true
	})
	return taken
}

// knownEnd returns how far the stream goes, by the copies and acknowledgements that have come.
func (s *shard) knownEnd() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.lastLive
	if len(s.waiting) > 0 {
		end = max(end, slices.MaxFunc(s.waiting, func(a, b waiter) int { return cmp.Compare(a.seq, b.seq) }).seq)
	}
	return end
}

// await is after for a caller that may wait.
func (s *shard) await(ctx context.Context, seq uint64) error {
	_, err := flow.Result(ctx, func(done func(struct{}, error)) {
		s.after(seq, func(err error) { done(struct{}{}, err) })
	})
	return err
}
