package history

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// How many shards are searched at once for a user's messages, and in how many rooms of each they are deleted at once.
const searchedShards, erasingRooms = 4, 4

// EraseUser deletes every message of a user that was acknowledged before the call, and
// counts those that were in history. Nothing lists messages by user, so it reads the whole store.
func (h *History) EraseUser(ctx context.Context, user string) (int, error) {
	var deleted atomic.Int64
	var searches [store.Shards]userSearch
	shards, searching := errgroup.WithContext(ctx)
	shards.SetLimit(searchedShards)
	for i := range h.shards {
		shards.Go(func() error { return h.shards[i].eraseUser(searching, user, &searches[i], &deleted) })
	}
	if err := shards.Wait(); err != nil {
		return 0, err
	}
	// A webhook may still wait when its message has left the store. The eraser sees to the others.
	return int(deleted.Load()), h.eraser.redactJobs(ctx, func(t event.Text) bool {
		search := &searches[store.Shard(t.Room)]
		_, wasStored := slices.BinarySearch(search.targets[t.Room], Seq(t.Target))
		return t.User == user && !wasStored && Seq(t.Target) <= search.began
	})
}

// userSearch is what was found of a user in one shard.
type userSearch struct {
	began   uint64              // the shard's position
	targets map[string][]uint64 // by room, in order
}

func (s *shard) eraseUser(ctx context.Context, user string, search *userSearch, deleted *atomic.Int64) error {
	if err := s.readEnd(ctx); err != nil {
		return err
	}
	// The search gives every room's index too, which saves reading the rooms a second time.
	indexes, targets, epoch := map[string]*store.Index{}, map[string][]uint64{}, s.names.Load().epoch
	*search = userSearch{s.current().Seq, targets}
	err := s.history.store.ScanRooms(ctx, s.index, func(r store.Followed) error {
		if indexes[r.Room] == nil {
			indexes[r.Room] = new(store.Index)
		}
		if indexes[r.Room].Add(r); r.User == user && r.Change != nil {
			targets[r.Room] = append(targets[r.Room], r.Change.Target)
		} else if r.User == user {
			targets[r.Room] = append(targets[r.Room], r.Seq)
		}
		return nil
	})
	if err == nil && len(targets) > 0 {
		err = s.readEnd(ctx)
	}
	if err != nil {
		return err
	}
	names := s.names.Load()
	if names.epoch != epoch {
		return errBehind
	}
	rooms, ctx := errgroup.WithContext(ctx)
	rooms.SetLimit(erasingRooms)
	for room, seqs := range targets {
		slices.Sort(seqs)
		targets[room] = slices.Compact(seqs)
		view := roomView{Index: *indexes[room], names: names}
		for some := range slices.Chunk(targets[room], 256) {
			rooms.Go(func() error {
				return s.withReminder(ctx, room, func() error { return s.deleteAll(ctx, room, view, some, deleted) })
			})
		}
	}
	return rooms.Wait()
}

// deleteAll also deletes messages that are past the room's limits: the store still has their text, and members may show them.
func (s *shard) deleteAll(ctx context.Context, room string, view roomView, targets []uint64, deleted *atomic.Int64) error {
	retained := view.Retained(s.limits(room), time.Now())
	for _, target := range targets {
		if !view.HasText(target) {
			continue
		}
		r := store.Followed{Room: room, Change: &store.Change{Target: target, Deletes: true, Outgrown: retained.Floor}}
		err := s.writeChange(ctx, view.names, &r, view.names.at(room, view.Version(target)).String())
		if errors.Is(err, store.ErrRival) {
			_, err = s.history.Change(ctx, Change{Room: room, Target: view.names.at(room, target).String(), Delete: true})
		}
		if err == nil {
			deleted.Add(int64(len(retained.Message(target))))
		} else if event.AsError(err).Code != event.NotFound {
			return err
		}
	}
	return nil
}
