package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// eraseDelay is how long a record stays after it became obsolete. By then other
	// nodes have read it, and most webhooks have left their queue.
	eraseDelay = time.Second
	// A round of erasing looks at so many rooms of each shard, and ends after about roundTime.
	roundRooms, roundTime = 256, 20 * time.Second
	// erasingShards are worked on at once. Most of an erase is a wait for the disk.
	erasingShards = 2
	// jobsDelay is how long the job queue is given to empty by itself, and then to be compacted.
	jobsDelay = 12 * time.Second
)

// Redactor returns a queued job without its message's text if outdated says so, and otherwise nil.
type Redactor func(job []byte, outdated func(event.Text) bool) []byte

// eraser is the goroutine that removes obsolete text from the store's files, for
// the shards that this node owns. The store's reminders are its only lasting state.
type eraser struct {
	history  *History
	redact   Redactor // nil without a job queue
	complain rate.Sometimes

	// jobsDue says that the files of the job queue may have obsolete text in finished jobs.
	jobsDue, jobsCompacting atomic.Bool
	jobsDueAt, jobsClosedAt time.Time
	jobsChecked             bool
	closedAt                [store.Shards + 1]time.Time // the last is for the confirmations
}

// shardRound is what one round does in a shard: the changes before end.
type shardRound struct {
	*shard
	end   event.Position
	rooms []roomRound // those with the least to erase come first
	// unread counts the reminders of the rooms that are left for a later round.
	unread int
}

type roomRound struct {
	name     string
	view     roomView
	obsolete []store.Obsolete
}

// RedactJobsWith must be called before [History.Run] if there is a job queue.
func (h *History) RedactJobsWith(redact Redactor) { h.eraser.redact = redact }

func (e *eraser) run(ctx context.Context) {
	const patience = time.Minute
	for workedAt := time.Now(); flow.Sleep(ctx, eraseDelay/4); {
		err := errors.Join(e.round(ctx), e.compactJobs(ctx), e.closeFiles(ctx))
		if err == nil {
			workedAt = time.Now()
		} else if flow.Sleep(ctx, eraseDelay) && time.Since(workedAt) > patience {
			e.complain.Do(func() { e.history.log.Warn("cannot erase deleted text from the store's files", "cause", err) })
		}
	}
}

func (e *eraser) round(ctx context.Context) (failure error) {
	h := e.history
	var rounds []*shardRound
	for i := range h.shards {
		if s := &h.shards[i]; s.erasures.any() && h.store.Owns(i) && s.verified() {
			r, err := s.beginRound(ctx)
			if failure = cmp.Or(failure, err); err == nil && len(r.rooms) > 0 {
				rounds = append(rounds, r)
			}
		}
	}
	if len(rounds) == 0 || !flow.Sleep(ctx, eraseDelay) {
		return failure
	}
	// The jobs come first: once a room's records are erased, it may be trimmed of the changes.
	views := map[string]roomView{}
	for _, r := range rounds {
		for _, room := range r.rooms {
			views[room.name] = room.view
		}
	}
	err := e.redactJobs(ctx, func(t event.Text) bool {
		view, changed := views[t.Room]
		return changed && view.outdates(t)
	})
	if err != nil {
		return err
	}
	var shards errgroup.Group
	shards.SetLimit(erasingShards)
	share := roundTime * erasingShards / time.Duration(max(len(rounds), erasingShards))
	for _, r := range rounds {
		shards.Go(func() error { return r.erase(ctx, time.Now().Add(share)) })
	}
	return cmp.Or(shards.Wait(), failure)
}

// beginRound finds out what a shard has to erase.
func (s *shard) beginRound(ctx context.Context) (*shardRound, error) {
	keeper, r, fresh := s.history.store, &shardRound{shard: s}, s.erasures.fresh.Load()
	reminders, err := keeper.Reminders(ctx, s.index)
	if err == nil && len(reminders) > 0 {
		// This write also keeps anything that the round deletes from being the stream's last record, which readers wait for.
		r.end.Epoch = s.names.Load().epoch
		if r.end.Seq, err = keeper.ProveEnd(ctx, s.index); err == nil {
			err = s.await(ctx, r.end.Seq)
		}
	}
	if err == nil {
		err = r.readRooms(ctx, reminders)
	}
	if err != nil {
		return nil, err
	}
	waiting := r.unread
	for _, room := range r.rooms {
		waiting += max(len(room.obsolete), 1)
	}
	s.erasures.counted.Store(int64(waiting))
	s.erasures.fresh.Add(-fresh)
	return r, nil
}

// readRooms asks for the indexes together, so that they are loaded in one pass.
func (r *shardRound) readRooms(ctx context.Context, reminders map[string]int) error {
	for name, count := range reminders {
		if len(r.rooms) < roundRooms {
			r.rooms = append(r.rooms, roomRound{name: name})
		} else {
			r.unread += count
		}
	}
	var loads errgroup.Group
	for i := range r.rooms {
		loads.Go(func() (err error) {
			room := &r.rooms[i]
			room.view, err = r.view(ctx, room.name)
			room.obsolete = room.view.Obsolete()
			if later := slices.IndexFunc(room.obsolete, func(o store.Obsolete) bool { return o.By > r.end.Seq }); later >= 0 {
				room.obsolete = room.obsolete[:later]
			}
			return err
		})
	}
	err := loads.Wait()
	slices.SortFunc(r.rooms, func(a, b roomRound) int { return cmp.Compare(len(a.obsolete), len(b.obsolete)) })
	return err
}

func (r *shardRound) erase(ctx context.Context, until time.Time) error {
	const batch = 64
	if err := r.seeAcknowledged(ctx); err != nil {
		return err
	}
	for _, room := range r.rooms {
		left := len(room.obsolete)
		for some := range slices.Chunk(room.obsolete, batch) {
			if time.Now().After(until) {
				return nil
			}
			if err := r.remove(ctx, room.name, r.end.Epoch, some, func() {
				if left--; left > 0 { // the last counts until the room is finished
					r.erasures.counted.Add(-1)
				}
			}); err != nil {
				return err
			}
		}
		if err := r.finishRoom(ctx, room); err != nil {
			return err
		}
	}
	return nil
}

// finishRoom leaves a reminder if the room has changed since the round began.
func (r *shardRound) finishRoom(ctx context.Context, room roomRound) error {
	keeper := r.history.store
	now, err := r.view(ctx, room.name)
	if err != nil || now.names.epoch != r.end.Epoch {
		return cmp.Or(err, errBehind)
	}
	if purged := now.Purged(); purged != 0 && purged < r.end.Seq {
		if err := keeper.FinishPurge(ctx, room.name, purged); err != nil {
			return err
		}
	}
	if now.LastChange() > r.end.Seq {
		return keeper.MergeReminders(ctx, room.name)
	}
	if err = keeper.ClearReminders(ctx, room.name, r.end.Seq); err == nil {
		r.erasures.counted.Add(-1)
	}
	return err
}

// remove erases obsolete records. While publishers wait for space, it only deletes them, which is much faster.
func (s *shard) remove(ctx context.Context, room string, epoch uint64, records []store.Obsolete, removed func()) error {
	h := s.history
	var keyed []uint64
	for _, o := range records {
		if o.Keyed && time.Since(time.UnixMilli(o.Time)) < h.store.KeyWindow() {
			keyed = append(keyed, o.Seq)
		}
	}
	if err := h.store.KeepKeys(ctx, s.index, keyed); err != nil {
		return err
	}
	gone := map[uint64]bool{}
	defer s.noteErased(room, epoch, gone)
	for _, o := range records {
		if !s.verified() || s.names.Load().epoch != epoch {
			return errBehind // the number may be another record's now
		}
		began, erase, remove, counter := time.Now(), s.hasSpace(), h.store.Discard, &h.discarded
		if erase {
			remove, counter = h.store.Erase, &h.erased
		}
		found, err := remove(ctx, s.index, o.Seq)
		if err != nil {
			return err
		}
		gone[o.Seq] = true
		if removed(); found {
			counter.Add(1)
		}
		if found && erase {
			flow.Sleep(ctx, time.Since(began)/10) // for the writes that have queued up behind it
		}
	}
	return nil
}

func (e *eraser) redactJobs(ctx context.Context, outdated func(event.Text) bool) error {
	if e.redact == nil {
		return nil
	}
	e.jobsDue.Store(true)
	return e.history.store.RewriteJobs(ctx, func(job []byte) []byte { return e.redact(job, outdated) })
}

// compactJobs sees to the text of webhooks that were delivered before their message changed.
func (e *eraser) compactJobs(ctx context.Context) error {
	if time.Since(e.jobsClosedAt) > jobsDelay {
		e.jobsCompacting.Store(false)
	}
	if !e.jobsChecked && e.redact != nil && e.history.store.Current() { // this node may have stopped while that was due
		linger, err := e.history.store.JobsLinger(ctx)
		if e.jobsChecked = err == nil; linger {
			e.jobsDue.Store(true)
		}
	}
	if !e.jobsDue.Load() {
		return nil
	}
	if e.jobsDueAt.IsZero() {
		e.jobsDueAt = time.Now()
	}
	linger, err := e.history.store.JobsLinger(ctx)
	if err != nil || linger && time.Since(e.jobsDueAt) < jobsDelay {
		return err
	}
	if linger {
		if err := e.history.store.CloseJobFile(ctx); err != nil {
			return err
		}
		e.jobsClosedAt = time.Now()
		e.jobsCompacting.Store(true)
	}
	e.jobsDueAt = time.Time{}
	e.jobsDue.Store(false)
	return nil
}

// closeFiles closes the newest file of each shard and of the confirmations once a day, at different times, so that text
// which has left history does not stay there for good. The clock decides, since it outlasts restarts.
func (e *eraser) closeFiles(ctx context.Context) error {
	const day, settling = 24 * time.Hour, 10 * time.Minute
	h, now := e.history, time.Now()
	for i := range e.closedAt {
		offset := day / (store.Shards + 1) * time.Duration(i)
		due := now.Add(-offset).Truncate(day).Add(offset)
		if due.Before(h.started) || now.Sub(h.started) < settling || !due.After(e.closedAt[i]) {
			continue
		}
		var err error
		if i < store.Shards && h.store.Owns(i) {
			err = h.store.CloseShardFile(ctx, i)
		} else if i == store.Shards && h.store.Owns(0) {
			err = h.store.CloseConfirmationFile(ctx)
		}
		if err != nil {
			return err
		}
		e.closedAt[i] = now
	}
	return nil
}
