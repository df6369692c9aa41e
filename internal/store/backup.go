package store

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

// A backup is gzipped JSON, one value to a line: a header, then the bans, then
// each room's messages in order, then the slots. It names no stream, and its
// sequence numbers only tie changes to their messages, so it fits any store. Only one with slots has format 2, so that the first
// release can restore the others.
const firstBackupFormat, backupFormat = 1, 2

type backupHeader struct {
	Format int `json:"roomcast_backup"`
}

type backupLine struct {
	Room string `json:"room,omitempty"`
	Slot string `json:"slot,omitempty"`
	Key  string `json:"key,omitempty"`
	Seq  uint64 `json:"seq,omitempty"`
	// Value is a room's record as it is stored, or the key's value in Bans.
	Value []byte `json:"value"`
}

// Backup writes all history, slots and bans. It runs beside publishing, and has all
// that was acknowledged before the call and is still there when its turn comes.
// If it fails, what it wrote is not a valid backup.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	header := backupHeader{firstBackupFormat}
	withSlots, err := s.hasSlots(ctx)
	if err != nil {
		return err
	} else if withSlots {
		header.Format = backupFormat
	}
	compressed := gzip.NewWriter(w)
	lines := json.NewEncoder(compressed)
	failure := lines.Encode(header)
	_, err = s.Changes(ctx, Bans, Position{}, func() {}, func(e Entry) {
		if len(e.Value) > 0 && failure == nil {
			failure = lines.Encode(backupLine{Key: e.Key, Value: e.Value})
		}
	})
	err = errors.Join(failure, err)
	for shard := 0; shard < Shards && s.config.History.Size > 0 && err == nil; shard++ {
		err = s.backupShard(ctx, shard, lines)
	}
	if err == nil && withSlots {
		err = s.backupSlots(ctx, lines)
	}
	if err != nil {
		return err
	}
	return compressed.Close()
}

// Restored counts what [Store.Restore] brought back.
type Restored struct {
	Messages, Bans, Slots int
}

// Restore reads a backup through, and only then stores it, without the messages
// that are older than their room's TTL.
func (s *Store) Restore(ctx context.Context, backup io.ReadSeeker) (restored Restored, err error) {
	withSlots, withBinary, changes := false, false, restoredChanges{}
	err = readBackup(backup, func(line backupLine, m Message) error {
		switch {
		case line.Slot != "":
			withSlots = true
		case line.Room != "" && s.config.History.Size == 0:
			return errors.New("it has history, which is turned off here")
		case len(m.Data) > s.config.MaxData:
			return fmt.Errorf("room %q has a message of %d bytes, which is more than --max-message", line.Room, len(m.Data))
		case line.Room != "":
			changes.note(line.record())
			withBinary = withBinary || m.Binary
		}
		return nil
	})
	var slots backedUpSlots
	if err == nil && withSlots {
		slots, err = s.surveySlots(backup)
	}
	if err != nil {
		return restored, fmt.Errorf("%w: %w", event.ErrBadBackup, err)
	}
	if changes.anyEdit() || withBinary {
		if err := s.CheckUpgraded("backups with edited or binary messages"); err != nil {
			return restored, err
		}
	}
	for shard := 0; shard < Shards && s.config.History.Size > 0; shard++ {
		switch m, err := s.leaderGet(ctx, s.subjects.shardStream(shard), getRequest{Seq: 1, NextFor: s.subjects.shard(shard) + "*"}); {
		case err != nil:
			return restored, err
		case m.Seq != 0:
			return restored, event.ErrNotEmpty
		}
	}
	if len(slots) > 0 {
		if restored.Slots, err = s.restoreSlots(ctx, backup, slots); err != nil {
			return restored, err
		}
	}
	var writes sync.WaitGroup
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = readBackup(backup, func(line backupLine, m Message) error {
		if line.Slot != "" {
			return nil
		}
		if line.Room == "" {
			restored.Bans++
			_, err := s.Put(ctx, Bans, line.Key, line.Value, 0)
			return err
		}
		for _, r := range changes.due(line.record()) {
			if s.acks.window.Wait(ctx) != nil || ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if r.published() < time.Now().Add(-s.Limits(r.Room).TTL).UnixMilli() {
				continue
			}
			restored.Messages++
			writes.Add(1)
			finish := func(_ uint64, err error) {
				if err != nil {
					fail(err)
				}
				writes.Done()
			}
			if err := s.write(s.restoredRecord(r), finish); err != nil {
				finish(0, err)
			}
		}
		return nil
	})
	writes.Wait()
	if err == nil {
		err = context.Cause(ctx)
	}
	return restored, err
}

func readBackup(backup io.ReadSeeker, visit func(backupLine, Message) error) error {
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return err
	}
	text, err := gzip.NewReader(backup)
	if err != nil {
		return err
	}
	lines := json.NewDecoder(text)
	var header backupHeader
	switch err := lines.Decode(&header); {
	case err != nil:
		return err
	case header.Format > backupFormat:
		return NewerFormat(header.Format, backupFormat)
	case header.Format < 1:
		return errors.New("it has no header")
	}
	for {
		var line backupLine
		var m Message
		err := lines.Decode(&line)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && line.Room != "" && line.Slot == "" {
			r := line.record()
			m, err = r.Message, r.Err
		}
		if err == nil {
			err = visit(line, m)
		}
		if err != nil {
			return err
		}
	}
}
