package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
)

// hasSlots reports whether any room has a value.
func (s *Store) hasSlots(ctx context.Context) (bool, error) {
	errFound := errors.New("found")
	err := s.scanSlots(ctx, func(page []SlotRecord) error {
		for _, r := range page {
			if r.Op == SetSlot && !r.Expired(time.Now()) {
				return errFound
			}
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// backupSlots writes the records in their order. A slot that changes meanwhile may have several, of which the last counts.
func (s *Store) backupSlots(ctx context.Context, lines *json.Encoder) error {
	return s.scanSlots(ctx, func(page []SlotRecord) error {
		for _, r := range page {
			if r.Op == 0 {
				continue
			}
			if r.Moved = false; r.Op == PurgeSlots {
				r.Slot = wholeRoom
			} else if r.Expired(time.Now()) {
				r.Op = ClearSlot
			}
			if err := lines.Encode(backupLine{Room: r.Room, Slot: r.Slot, Value: r.encode()}); err != nil {
				return err
			}
		}
		return nil
	})
}

// backedUpSlots are the values that count in a backup, by room and slot.
type backedUpSlots map[string]map[string]backedUpSlot

type backedUpSlot struct {
	line int // among those of slots
	size int64
}

// eachSlot visits a backup's records of slots, and numbers them.
func eachSlot(backup io.ReadSeeker, visit func(line int, r SlotRecord) error) error {
	count := 0
	return readBackup(backup, func(line backupLine, _ Message) error {
		if line.Slot == "" {
			return nil
		}
		r, err := decodeSlot(line.Room, line.Slot, line.Value)
		if count++; err != nil {
			return err
		}
		return visit(count, r)
	})
}

// surveySlots finds the values that a backup would restore, and refuses those that do not fit.
func (s *Store) surveySlots(backup io.ReadSeeker) (backedUpSlots, error) {
	rooms := backedUpSlots{}
	err := eachSlot(backup, func(line int, r SlotRecord) error {
		switch {
		case r.Op == PurgeSlots:
			delete(rooms, r.Room)
		case r.Op == ClearSlot || r.Expired(time.Now()):
			delete(rooms[r.Room], r.Slot)
		case len(r.Data) > s.config.MaxData:
			return fmt.Errorf("room %q has a slot of %d bytes, which is more than --max-message", r.Room, len(r.Data))
		default:
			if rooms[r.Room] == nil {
				rooms[r.Room] = map[string]backedUpSlot{}
			}
			rooms[r.Room][r.Slot] = backedUpSlot{line, s.SlotSize(r, false)}
		}
		return nil
	})
	var size int64
	for _, slots := range rooms {
		for _, slot := range slots {
			size += slot.size
		}
	}
	if _, limit := s.SlotBudget(); err == nil && size > limit {
		err = fmt.Errorf("its slots take %d bytes, and --state-max-bytes leaves room for %d", size, limit)
	}
	return rooms, err
}

// prepareSlotRestore makes the stream, which must have no values yet.
func (s *Store) prepareSlotRestore(ctx context.Context) error {
	if taken, err := s.hasSlots(ctx); err != nil {
		return err
	} else if taken {
		return event.BadRequest.Errorf("the store already has slots; a backup is restored into an empty one")
	}
	// A new cluster takes a moment to find that all its nodes know slots.
	err := s.CheckUpgraded("slots")
	for patience := time.Now().Add(ackTimeout); err != nil && time.Now().Before(patience) && flow.Sleep(ctx, 50*time.Millisecond); {
		err = s.CheckUpgraded("slots")
	}
	if err != nil {
		return err
	}
	return s.PrepareSlots(ctx, true)
}

// restoreSlots stores the values that surveySlots has found, and counts them.
func (s *Store) restoreSlots(ctx context.Context, backup io.ReadSeeker, rooms backedUpSlots) (count int, err error) {
	if err := s.prepareSlotRestore(ctx); err != nil {
		return 0, err
	}
	var writes sync.WaitGroup
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	finish := func(_ uint64, err error) {
		if err != nil {
			fail(err)
		}
		writes.Done()
	}
	err = eachSlot(backup, func(line int, r SlotRecord) error {
		if rooms[r.Room][r.Slot].line != line || s.acks.window.Wait(ctx) != nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		count++
		writes.Add(1)
		if err := s.WriteSlot(r, "", finish); err != nil {
			finish(0, err)
		}
		return nil
	})
	if writes.Wait(); err == nil {
		err = context.Cause(ctx)
	}
	return count, err
}
