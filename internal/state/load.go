package state

import (
	"context"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// load is a read of one room that is under way. Live copies are applied meanwhile, and
// it notes those that delete, so that an older value which it brings stays deleted.
type load struct {
	// Where the follower stood at its start.
	followed, losses uint64

	cleared map[string]struct{}
	purged  bool
}

// reader waits for a room's copy to be current.
type reader struct {
	since time.Time
	// caughtUp is set once the follower has reached an end that was asked for after since.
	caughtUp bool
	done     func(*room, error)
}

// awaitCurrent calls done under the lock.
func (s *State) awaitCurrent(name string, done func(*room, error)) {
	r, w := s.use(name), &reader{since: time.Now(), done: done}
	r.readers = append(r.readers, w)
	if !r.current && r.loading == nil {
		w.caughtUp = true // the load has yet to begin
		return
	}
	if r.asking {
		return
	}
	r.catchUp()
}

// catchUp has one question at a time under way for all of a room's readers.
func (r *room) catchUp() {
	s, covered := r.state, slices.Clone(r.readers)
	r.asking = true
	s.afterPoll(func(end uint64) {
		s.whenFollowed(end, func() {
			for _, w := range covered {
				w.caughtUp = true
			}
			r.asking = false
			if r.answerReaders(); slices.ContainsFunc(r.readers, func(w *reader) bool { return !w.caughtUp }) {
				r.catchUp()
			}
		})
	})
}

func (r *room) answerReaders() {
	if !r.current {
		return
	}
	r.expire(time.Now())
	r.readers = slices.DeleteFunc(r.readers, func(w *reader) bool {
		if w.caughtUp {
			w.done(r, nil)
		}
		return w.caughtUp
	})
}

// failWaiting refuses the reads and the unsent writes that have waited since a time that is overdue.
func (r *room) failWaiting(overdue func(since time.Time) bool, err error) {
	r.readers = slices.DeleteFunc(r.readers, func(w *reader) bool {
		late := overdue(w.since)
		if late {
			w.done(r, err)
		}
		return late
	})
	if len(r.queue) == 0 {
		return
	}
	for len(r.queue) > 0 && overdue(r.queue[0].since) {
		r.state.finish(r.dequeue(), err)
	}
	r.flush()
}

// invalidate has the room read, unless that is about to happen or will be found necessary by a load under way.
func (r *room) invalidate() {
	if r.current = false; r.inLoadQueue || r.loading != nil {
		return
	}
	r.inLoadQueue, r.state.loadQueue = true, append(r.state.loadQueue, r)
	flow.Signal(r.state.toLoad)
}

func (s *State) serveLoads(ctx context.Context) {
	for ctx.Err() == nil {
		r, followed := s.nextLoad()
		if r == nil {
			select {
			case <-s.toLoad:
			case <-ctx.Done():
			}
			continue
		}
		loaded, err := s.store.LoadSlots(ctx, r.name)
		if err != nil || loaded.From.Seq < followed {
			flow.Sleep(ctx, retryWait)
		}
		s.mu.Lock()
		s.stats.Loads++
		r.finishLoad(loaded, err == nil && loaded.From.Seq >= followed)
		s.unlock()
	}
}

// nextLoad returns nil if no room waits, and otherwise also where the follower stands.
func (s *State) nextLoad() (r *room, followed uint64) {
	s.mu.Lock()
	defer s.unlock()
	for len(s.loadQueue) > 0 {
		r, s.loadQueue[0], s.loadQueue = s.loadQueue[0], nil, s.loadQueue[1:]
		if r.inLoadQueue = false; s.rooms[r.name] == r {
			r.loading = &load{followed: s.stream.Seq, losses: s.stream.losses}
			flow.Signal(s.toLoad)
			return r, s.stream.Seq
		}
	}
	return nil, 0
}

// finishLoad takes in what was read once the follower has passed all of it, so that every later
// live copy is newer. If copies were lost since the load began, it begins again.
func (r *room) finishLoad(loaded store.RoomSlots, succeeded bool) {
	s := r.state
	again := func() {
		r.loading = nil
		r.invalidate()
	}
	install := func() {
		if s.stream.losses != r.loading.losses || s.stream.Epoch != loaded.From.Epoch && loaded.From.Epoch != 0 {
			again()
			return
		}
		if !r.loaded {
			s.loadedAt = time.Now()
		}
		r.merge(loaded)
		r.loading, r.loaded, r.current = nil, true, true
		r.answerReaders()
		r.flush()
	}
	switch {
	case !succeeded:
		again()
	case s.stream.Epoch == loaded.From.Epoch && s.stream.connection != 0:
		s.whenFollowed(loaded.Through, install)
	default:
		s.afterPoll(func(end uint64) { s.whenFollowed(end, install) })
	}
}

// merge makes the copy equal to what was read, except where a live copy has come that is newer.
func (r *room) merge(loaded store.RoomSlots) {
	now, found := time.Now(), make(map[string]struct{}, len(loaded.Values))
	for _, record := range loaded.Values {
		// The last record of a slot that came during the load is the newest, since none was lost.
		_, cleared := r.loading.cleared[record.Slot]
		if cleared || r.loading.purged || record.Expired(now) {
			continue
		}
		found[record.Slot] = struct{}{}
		if e, _ := r.slots.Get(record.Slot); e == nil || e.seq < record.Seq {
			r.restore(e, record)
		}
	}
	r.removeIf(now.UnixMilli(), func(e *entry) bool {
		_, stays := found[e.slot()]
		return e.stored != nil && !stays && e.seq <= r.loading.followed
	})
}
