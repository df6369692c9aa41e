package store

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"
)

// A backup leaves out the records that were obsolete when it began. It has the changes
// as records of their own, and a restore folds them into their messages.

// newerGuard goes ahead of a change or a binary message in a backup. The first release takes it for
// the record's format, and so refuses the backup as a newer one.
const newerGuard = "\x02"

func (s *Store) backupShard(ctx context.Context, shard int, lines *json.Encoder) error {
	filter, err := s.newBackupFilter(ctx, shard)
	if err != nil {
		return err
	}
	return s.scanRooms(ctx, shard, func(r Followed, record []byte) error {
		if !filter.takes(r) {
			return nil
		}
		if r.Change != nil || r.Binary {
			record = append([]byte(newerGuard), record...)
		}
		return lines.Encode(backupLine{Room: r.Room, Seq: r.Seq, Value: record})
	})
}

// record takes a line of a room's history.
func (line backupLine) record() Followed {
	return stored{Seq: line.Seq, Data: bytes.TrimPrefix(line.Value, []byte(newerGuard))}.follow(line.Room)
}

// restoredRecord leaves out that a message asked for a confirmation: a backup does not say whether it got one.
func (s *Store) restoredRecord(r Followed) *nats.Msg {
	msg := &nats.Msg{Subject: s.subjects.stored(r.Room)}
	if r.ConfirmMS = 0; r.Change == nil {
		msg.Data = EncodeMessage(r.Message)
	} else {
		msg.Data = encodeChange(r.Message, Change{Published: r.Change.Published})
	}
	return msg
}

// backupFilter chooses the records of one shard that go into a backup.
type backupFilter struct {
	obsolete map[uint64]bool
	purged   map[string]uint64
	edited   map[string]bool // the rooms whose floors a restore needs
}

func (s *Store) newBackupFilter(ctx context.Context, shard int) (backupFilter, error) {
	filter := backupFilter{map[uint64]bool{}, map[string]uint64{}, map[string]bool{}}
	reminders, err := s.Reminders(ctx, shard)
	if err != nil || len(reminders) == 0 {
		return filter, err
	}
	state, err := s.ReadState(ctx, shard)
	if err != nil {
		return filter, err
	}
	run := func(ctx context.Context, step func(context.Context) error) error { return step(ctx) }
	for rooms := range slices.Chunk(slices.Collect(maps.Keys(reminders)), MaxLoads) {
		indexes, _, err := s.LoadIndexes(ctx, rooms, state.End, run)
		if err != nil {
			return filter, err
		}
		for i, x := range indexes {
			filter.purged[rooms[i]] = x.Purged()
			for _, o := range x.Obsolete() {
				filter.obsolete[o.Seq] = true
			}
		}
	}
	return filter, nil
}

// takes is given a shard's records in order.
func (f backupFilter) takes(r Followed) bool {
	if r.Change != nil {
		f.edited[r.Room] = true
	}
	return !f.obsolete[r.Seq] && r.Seq >= f.purged[r.Room] && (r.Floor == 0 || f.edited[r.Room])
}

// restoredChanges holds, by room, what the first reading of a backup has found.
type restoredChanges map[string]*restoredRoom

type restoredRoom struct {
	floor  uint64
	latest map[uint64]Followed // by target
	// edited lists the targets that are still to be stored, in order. It is made by the second reading.
	edited []uint64
}

// note is for the first reading.
func (rooms restoredChanges) note(r Followed) {
	if r.Seq == 0 || r.Change == nil && r.NewFloor() == 0 {
		return // earlier releases wrote no sequence numbers, and no changes
	}
	if rooms[r.Room] == nil {
		rooms[r.Room] = &restoredRoom{latest: map[uint64]Followed{}}
	}
	room := rooms[r.Room]
	if room.floor = max(room.floor, r.NewFloor()); r.Change == nil {
		return
	}
	if earlier := room.latest[r.Change.Target].Change; earlier == nil || !earlier.Deletes {
		room.floor, room.latest[r.Change.Target] = max(room.floor, r.Change.Outgrown), r
	}
}

func (rooms restoredChanges) anyEdit() bool {
	for _, room := range rooms {
		for _, r := range room.latest {
			if !r.Change.Deletes {
				return true
			}
		}
	}
	return false
}

// due is for the second reading. It returns what is stored in the place of a record:
// the edited messages that come before it, and itself if it is a message that is unchanged.
// An edit follows its message, so none is left at the end.
func (rooms restoredChanges) due(r Followed) (records []Followed) {
	room := rooms[r.Room]
	if room != nil && room.edited == nil {
		room.edited = append([]uint64{}, slices.Sorted(maps.Keys(room.latest))...)
	}
	for ; room != nil && len(room.edited) > 0 && room.edited[0] <= r.Seq; room.edited = room.edited[1:] {
		if edit := room.latest[room.edited[0]]; !edit.Change.Deletes && edit.Change.Target > room.floor {
			records = append(records, edit)
		}
	}
	if r.Change == nil && r.NewFloor() == 0 && !r.Purge && (room == nil || r.Seq > room.floor && room.latest[r.Seq].Change == nil) {
		records = append(records, r)
	}
	return records
}

// published is when a record's message was, in Unix milliseconds.
func (f Followed) published() int64 {
	if f.Change != nil {
		return f.Change.Published
	}
	return f.Time
}
