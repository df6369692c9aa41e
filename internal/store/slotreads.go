package store

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// SlotStream is where the stream of slots stood at some time during the call that read it.
type SlotStream struct {
	// End's epoch is zero if there is no stream.
	End Position
	// First is the sequence number of its oldest record.
	First uint64
	Bytes int64
	// Replicated says that the stream cannot lose what it has acknowledged, but that a leader
	// which was deposed may answer for it.
	Replicated bool
}

// maxListedSubjects is where JetStream cuts off a list of subjects.
const maxListedSubjects = 100_000

// slotInfo also lists the subjects that match a filter, if it is given one.
func (s *Store) slotInfo(ctx context.Context, filter string) (stream SlotStream, subjects map[string]uint64, err error) {
	info, err := s.streamInfo(ctx, s.subjects.slotStream(), filter)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound {
		return stream, nil, nil
	}
	if err != nil {
		return stream, nil, err
	}
	end := Position{Epoch: epochOf(info), Seq: info.State.LastSeq}
	return SlotStream{End: end, First: info.State.FirstSeq, Bytes: int64(info.State.Bytes), Replicated: info.Config.Replicas > 1}, info.State.Subjects, nil
}

// ReadSlotStream asks the stream's leader.
func (s *Store) ReadSlotStream(ctx context.Context) (SlotStream, error) {
	stream, _, err := s.slotInfo(ctx, "")
	return stream, err
}

// RoomSlots is a room's values, read while they may have been changing. Together with the
// live copies of the records after From, they are the room's state.
type RoomSlots struct {
	Values []SlotRecord
	From   Position
	// Through is the last record that may have had an effect on Values.
	Through uint64
}

// LoadSlots reads a room's values.
func (s *Store) LoadSlots(ctx context.Context, room string) (RoomSlots, error) {
	filter := s.subjects.roomSlots(room)
	before, subjects, err := s.slotInfo(ctx, filter)
	loaded := RoomSlots{From: before.End, Through: before.End.Seq}
	if err != nil || len(subjects) == 0 {
		return loaded, err
	}
	values := map[string]SlotRecord{} // by subject
	err = s.readSlots(ctx, filter, before, func(page []stored) error {
		for _, m := range page {
			switch r := m.slot(); r.Op {
			case SetSlot:
				values[m.Subject] = r
			case ClearSlot:
				delete(values, m.Subject)
			case PurgeSlots:
				clear(values)
			}
			loaded.Through = max(loaded.Through, m.Seq)
		}
		return nil
	})
	if err != nil {
		return loaded, err
	}
	// An expiry or a rewrite leaves no record of a value that has gone. So one that was read early, or from a
	// replica that is behind, counts only if the leader still has its subject.
	after, subjects, err := s.slotInfo(ctx, filter)
	if err == nil && (after.End.Epoch != before.End.Epoch || after.End.Seq < loaded.Through) {
		err = errStale
	}
	if len(subjects) < maxListedSubjects {
		maps.DeleteFunc(values, func(subject string, _ SlotRecord) bool { return subjects[subject] == 0 })
	}
	loaded.Values, loaded.Through = slices.Collect(maps.Values(values)), after.End.Seq
	return loaded, err
}

// scanSlots visits the records of all rooms, as readSlots does.
func (s *Store) scanSlots(ctx context.Context, visit func(page []SlotRecord) error) error {
	stream, err := s.ReadSlotStream(ctx)
	if err != nil || stream.End.Seq == 0 {
		return err
	}
	return s.readSlots(ctx, ">", stream, func(page []stored) error {
		records := make([]SlotRecord, len(page))
		for i, m := range page {
			records[i] = m.slot()
		}
		return visit(records)
	})
}

// readSlots visits the records that match a filter, oldest first. A value that is replaced
// moves to the stream's end, so it reads on past the end that it was given until it has caught up.
func (s *Store) readSlots(ctx context.Context, filter string, stream SlotStream, visit func(page []stored) error) error {
	name := s.subjects.slotStream()
	for after := uint64(0); ; {
		found, err := untilFresh(ctx, func() (batch, error) {
			return s.directGet(ctx, name, getRequest{Seq: after + 1, NextFor: filter, Batch: pageMessages, MaxBytes: pageBytes})
		})
		if err != nil {
			return err
		}
		page, caughtUp := found.messages, found.pending == 0 || isShort(found.messages)
		if len(page) > 0 {
			after = page[len(page)-1].Seq
		}
		// A replica that is behind also finds nothing more.
		if caughtUp && stream.Replicated && (after < stream.End.Seq || len(page) == 0) {
			next, err := s.leaderGet(ctx, name, getRequest{Seq: after + 1, NextFor: filter})
			if err != nil {
				return err
			}
			if caughtUp = next.Seq == 0; !caughtUp {
				page, after = append(page, next), next.Seq
			}
		}
		if err := visit(page); err != nil || caughtUp {
			return err
		}
	}
}

// isShort reports whether a page ended before its limits, and so had all that its replica held at the time.
func isShort(page []stored) bool {
	const headerBytes = 512 // more than the server adds to each
	size := 0
	for _, m := range page {
		size += len(m.Subject) + len(m.Data) + headerBytes
	}
	return len(page) < pageMessages && size < pageBytes
}
