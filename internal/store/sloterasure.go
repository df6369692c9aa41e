package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/flow"
)

// JetStream only marks a record that is replaced or deleted, and removes a file once none of its
// records is left. It can overwrite a record that is still there, but no earlier value of the
// slot. So former values leave the disk by a rewrite: the file that is being written is filled
// up, every value is moved to the stream's end, and all that is left before that is deleted.

// The stream's own records have these in place of a room and a slot.
const (
	ownSlots = "~."
	// eraseReminder says that values have been purged or erased since the last rewrite.
	eraseReminder = ownSlots + "erase"
	lastRewrite   = ownSlots + "rewritten"
	padding       = ownSlots + "padding"
)

// maxFileBytes is the largest of a stream's files.
const maxFileBytes = 8 << 20

func (s *Store) writeOwnSlot(ctx context.Context, name string, r Record) (seq uint64, err error) {
	r.Kind = KindSlotFiles
	return s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.slots() + name, Data: r.Encode()})
}

// removeSlots deletes the records that match a filter, or all if that is empty, below a sequence number unless that is zero.
func (s *Store) removeSlots(ctx context.Context, filter string, below uint64) error {
	return s.call(ctx, "STREAM.PURGE."+s.subjects.slotStream(), jetstream.StreamPurgeRequest{Subject: filter, Sequence: below}, new(struct{}))
}

// remindToErase is called before values are deleted, in case this node dies, and afterwards, in
// case a rewrite has begun between.
func (s *Store) remindToErase(ctx context.Context) error {
	_, err := s.writeOwnSlot(ctx, eraseReminder, Record{})
	return err
}

// PurgeRoomSlots deletes a room's values, and reports whether it had any. A record says so first,
// which tells the nodes, and which counts for whoever reads the room before the values are gone, or after a crash.
func (s *Store) PurgeRoomSlots(ctx context.Context, room string) (found bool, err error) {
	filter := s.subjects.roomSlots(room)
	if _, subjects, err := s.slotInfo(ctx, filter); err != nil || len(subjects) == 0 {
		return false, err
	}
	if err = s.remindToErase(ctx); errors.Is(err, ErrFull) {
		err = s.removeSlots(ctx, filter, 0)
	}
	// A rewrite may move a value past the first record. After the first removal it finds none to move.
	for i := 0; i < 2 && err == nil; i++ {
		var seq uint64
		if seq, err = s.writeAndWait(ctx, s.slotMessage(SlotRecord{Op: PurgeSlots, Room: room, Time: time.Now().UnixMilli()})); err == nil {
			err = s.removeSlots(ctx, filter, seq)
		}
	}
	if err != nil {
		return true, err
	}
	return true, s.remindToErase(ctx)
}

// EraseUserSlots clears every value that a user set before the call, and counts them. It reads the whole stream.
func (s *Store) EraseUserSlots(ctx context.Context, user string) (cleared int, err error) {
	began, reminded := time.Now().UnixMilli(), false
	err = s.scanSlots(ctx, func(page []SlotRecord) error {
		page = slices.DeleteFunc(page, func(r SlotRecord) bool { return r.Op != SetSlot || r.User != user })
		if len(page) > 0 && !reminded {
			if err := s.remindToErase(ctx); err != nil {
				return err
			}
			reminded = true
		}
		n, err := s.replaceSlots(ctx, page, func(r SlotRecord, first bool) (SlotRecord, bool) {
			return SlotRecord{Op: ClearSlot, Room: r.Room, Slot: r.Slot, Time: time.Now().UnixMilli()},
				first || r.Op == SetSlot && r.User == user && (r.Moved || r.Time <= began)
		})
		cleared += n
		return err
	})
	if err == nil && reminded {
		err = s.remindToErase(ctx)
	}
	return cleared, err
}

// replaceSlots writes what change makes of each record, unless it reports false. If the slot has another
// record by then, change is given that one. It counts the writes.
func (s *Store) replaceSlots(ctx context.Context, records []SlotRecord, change func(r SlotRecord, first bool) (SlotRecord, bool)) (int, error) {
	const atOnce, attempts = 32, 50
	var written atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, r := range records {
		group.Go(func() error {
			for attempt, first := 1, true; ; attempt++ {
				next, wanted := change(r, first)
				if !wanted {
					return nil
				}
				msg := s.slotMessage(next)
				addHeader(msg, jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(r.Seq, 10))
				_, refusal := s.writeAndWait(ctx, msg)
				if refusal == nil {
					written.Add(1)
					return nil
				}
				// A leader also refuses while another write of the slot is under way, which may yet fail.
				switch last, err := s.leaderGet(ctx, s.subjects.slotStream(), getRequest{LastFor: msg.Subject}); {
				case err != nil || last.Seq == 0:
					return err
				case last.Seq != r.Seq:
					r, first = last.slot(), false
				case attempt >= attempts || !flow.Sleep(ctx, 20*time.Millisecond):
					return refusal
				}
			}
		})
	}
	err := group.Wait()
	return int(written.Load()), err
}

// SlotFiles says what the files of the stream of slots may hold beside the present values.
type SlotFiles struct {
	// Obsolete is for any former value, and Erased for those that were purged or erased.
	Obsolete, Erased bool
	// RewrittenAt is when the last rewrite ended, or else when the stream was made. It lasted for Took.
	RewrittenAt time.Time
	Took        time.Duration
}

// ReadSlotFiles needs the stream to exist.
func (s *Store) ReadSlotFiles(ctx context.Context) (SlotFiles, error) {
	name, prefix := s.subjects.slotStream(), s.subjects.slots()
	info, err := s.streamInfo(ctx, name, prefix+eraseReminder)
	if err != nil {
		return SlotFiles{}, err
	}
	last, err := s.leaderGet(ctx, name, getRequest{LastFor: prefix + lastRewrite})
	files, from := SlotFiles{Erased: len(info.State.Subjects) > 0, RewrittenAt: info.Created}, uint64(0)
	if r, bad := DecodeRecord(last.Data); bad == nil {
		files.RewrittenAt, from, files.Took = time.UnixMilli(int64(r.Numbers[0])), r.Numbers[1], time.Duration(r.Numbers[2])*time.Millisecond
	}
	files.Obsolete = info.State.LastSeq > from+info.State.Msgs
	return files, err
}

// finishPurges deletes the values before a purge whose node died, or that a crash has brought back. Moved past its record, they would count again.
func (s *Store) finishPurges(ctx context.Context) error {
	for after := uint64(0); ; {
		m, err := s.leaderGet(ctx, s.subjects.slotStream(), getRequest{Seq: after + 1, NextFor: s.subjects.slots() + "*." + wholeRoom})
		if err != nil || m.Seq == 0 {
			return err
		}
		if err := s.removeSlots(ctx, s.subjects.roomSlots(m.slot().Room), m.Seq); err != nil {
			return err
		}
		after = m.Seq
	}
}

// RewriteSlots removes from the stream's files every value that had been replaced or deleted
// before the call, and with them the records of the clears and purges.
func (s *Store) RewriteSlots(ctx context.Context) error {
	began, connection := time.Now(), s.Connection()
	before, err := s.ReadSlotStream(ctx)
	if err != nil {
		return err
	}
	// Each piece of padding replaces the one before, so the stream grows by only one.
	piece, end := Record{Body: make([]byte, min(max(s.slots.MaxBytes/32, 1<<10), 128<<10))}, uint64(0)
	for size := 0; size <= maxFileBytes+len(piece.Body) && err == nil; size += len(piece.Body) {
		end, err = s.writeOwnSlot(ctx, padding, piece)
	}
	if err != nil {
		return err
	}
	if err := s.finishPurges(ctx); err != nil {
		return err
	}
	if err := s.moveSlots(ctx, before.End.Seq, end); err != nil {
		return err
	}
	reminder, err := s.leaderGet(ctx, s.subjects.slotStream(), getRequest{LastFor: s.subjects.slots() + eraseReminder})
	if err == nil && reminder.Seq > before.End.Seq {
		err = s.remindToErase(ctx) // it is for the next rewrite, and may be among the padding
	}
	if err != nil {
		return err
	}
	switch after, err := s.ReadSlotStream(ctx); {
	case err != nil:
		return err
	case after.End.Epoch != before.End.Epoch || s.Connection() != connection:
		return errStale // the server may have lost what was moved
	}
	if err := s.removeSlots(ctx, "", end+1); err != nil {
		return err
	}
	done := Record{Numbers: [3]uint64{uint64(time.Now().UnixMilli()), end, uint64(time.Since(began).Milliseconds())}}
	_, err = s.writeOwnSlot(ctx, lastRewrite, done)
	return err
}

// moveSlots writes the values before end again. So it does with the clears and the expired values
// after paddedFrom, since what those have replaced may be in a file that stays.
func (s *Store) moveSlots(ctx context.Context, paddedFrom, end uint64) error {
	errPassed := errors.New("the rest has been written since")
	err := s.scanSlots(ctx, func(page []SlotRecord) error {
		passed := len(page) > 0 && page[len(page)-1].Seq >= end
		_, err := s.replaceSlots(ctx, page, func(r SlotRecord, first bool) (SlotRecord, bool) {
			current := r.Op == SetSlot && !r.Expired(time.Now())
			recent := r.Seq > paddedFrom && (r.Op == SetSlot || r.Op == ClearSlot)
			r.Moved = true
			return r, first && r.Seq < end && (current || recent)
		})
		if err == nil && passed {
			return errPassed
		}
		return err
	})
	if errors.Is(err, errPassed) {
		return nil
	}
	return err
}
