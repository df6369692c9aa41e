package store

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"net/textproto"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream only marks a record that is deleted, purged or rolled up, and its bytes stay in
// the file. Erasing overwrites them, but only of a record that is still there, and it rewrites
// a whole file. So obsolete records stay in their stream, hidden by the rooms' indexes, until
// one node gets to erasing them. A reminder, stored before each change, names its room.

// The names of a shard's own records about erasure.
const (
	noteNames      = ownRecords + "e."
	reminderName   = noteNames + "room." // followed by a room
	erasedKeysName = noteNames + "keys"
	evictedName    = noteNames + "evicted"
)

// Note is what a shard's own records say about erasure.
type Note struct {
	// Reminder says that some room may have obsolete records.
	Reminder bool
	// Evicted is how far the front of the stream has been evicted.
	Evicted uint64
	// Keys are those of messages that were erased while a retry could still come.
	Keys []ErasedKey
}

// KeyHash stands for a key in one room.
type KeyHash [16]byte

// HashKey returns what a message's header has for its key.
func HashKey(room, key string) KeyHash {
	sum := sha256.Sum256([]byte(room + "\x00" + key))
	return KeyHash(sum[:])
}

// ErasedKey takes the place of a message's header, from which a restarted store would have learnt its key.
type ErasedKey struct {
	Hash KeyHash
	Seq  uint64
	// Time is when it was erased, in Unix milliseconds.
	Time int64
}

// decodeNote returns nil for the store's other records.
func decodeNote(name string, r Record) *Note {
	switch {
	case strings.HasPrefix(name, reminderName):
		return &Note{Reminder: true}
	case name == evictedName:
		return &Note{Evicted: r.Numbers[0]}
	case r.Kind != KindErasedKeys:
		return nil
	}
	note := new(Note)
	for rest := r.Body; len(rest) > len(KeyHash{}); {
		seq, size := binary.Uvarint(rest[len(KeyHash{}):])
		if size <= 0 {
			break
		}
		note.Keys, rest = append(note.Keys, ErasedKey{KeyHash(rest), seq, int64(r.Numbers[0])}), rest[len(KeyHash{})+size:]
	}
	return note
}

// ReadNotes returns what a node must know that begins to follow a shard.
func (s *Store) ReadNotes(ctx context.Context, shard int) (all Note, err error) {
	prefix, stream := s.subjects.shard(shard), s.subjects.shardStream(shard)
	info, err := s.streamInfo(ctx, stream, prefix+noteNames+">")
	if err != nil {
		return all, err
	}
	for subject := range info.State.Subjects {
		all.Reminder = all.Reminder || strings.HasPrefix(subject, prefix+reminderName)
	}
	since := time.Now().Add(-s.KeyWindow())
	for _, name := range []string{evictedName, erasedKeysName} {
		request := getRequest{NextFor: prefix + name, Batch: pageMessages, MaxBytes: pageBytes}
		if name == erasedKeysName {
			request.StartTime = &since
		}
		for more := info.State.Subjects[request.NextFor] > 0; more; {
			found, err := s.directGet(ctx, stream, request)
			if err != nil {
				return all, err
			}
			for _, m := range found.messages {
				if note := decodeFollowed(name, m).Note; note != nil {
					all.Evicted, all.Keys = max(all.Evicted, note.Evicted), append(all.Keys, note.Keys...)
				}
				request.Seq, request.StartTime = m.Seq+1, nil
			}
			more = found.pending > 0
		}
	}
	return all, nil
}

// noteEvicted is called before the front of a shard is deleted. See [Index.Front].
func (s *Store) noteEvicted(ctx context.Context, shard int, through uint64) error {
	onlyOne := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	_, err := s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.shard(shard) + evictedName, Header: onlyOne, Data: Record{Kind: KindFloor, Numbers: [3]uint64{through}}.Encode()})
	return err
}

func (s Subjects) reminder(room string) string {
	return s.shard(Shard(room)) + reminderName + token(room)
}

// Remind stores a reminder that a room is about to have obsolete records.
func (s *Store) Remind(ctx context.Context, room string) error {
	_, err := s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.reminder(room), Data: Record{Kind: KindMarker}.Encode()})
	return err
}

// Reminders counts them for each room of a shard that has some.
func (s *Store) Reminders(ctx context.Context, shard int) (map[string]int, error) {
	return s.countSubjects(ctx, shard, s.subjects.shard(shard)+reminderName, 0)
}

// ClearReminders deletes a room's reminders before a sequence number, which must be of a later record.
func (s *Store) ClearReminders(ctx context.Context, room string, before uint64) error {
	return s.purge(ctx, Shard(room), jetstream.StreamPurgeRequest{Subject: s.subjects.reminder(room), Sequence: before})
}

// MergeReminders deletes all but the newest of a room's.
func (s *Store) MergeReminders(ctx context.Context, room string) error {
	return s.purge(ctx, Shard(room), jetstream.StreamPurgeRequest{Subject: s.subjects.reminder(room), Keep: 1})
}

// FinishPurge deletes what is left before a purge's marker once its text has been erased.
func (s *Store) FinishPurge(ctx context.Context, room string, marker uint64) error {
	return s.purge(ctx, Shard(room), jetstream.StreamPurgeRequest{Subject: s.subjects.stored(room), Sequence: marker})
}

// Erase deletes one of a shard's records, and overwrites its bytes. That holds up the
// shard's writes for as long as it takes to write a file of up to 8 MiB.
// It reports false if the record had gone already.
func (s *Store) Erase(ctx context.Context, shard int, seq uint64) (found bool, err error) {
	return s.deleteRecord(ctx, s.subjects.shardStream(shard), seq, true)
}

// Discard deletes a record a hundred times faster than [Store.Erase], but leaves its bytes in the file.
func (s *Store) Discard(ctx context.Context, shard int, seq uint64) (found bool, err error) {
	return s.deleteRecord(ctx, s.subjects.shardStream(shard), seq, false)
}

func (s *Store) deleteRecord(ctx context.Context, stream string, seq uint64, erase bool) (found bool, err error) {
	const sequenceNotFound, deleteFailed = 10043, 10057
	err = s.call(ctx, "STREAM.MSG.DELETE."+stream, map[string]any{"seq": seq, "no_erase": !erase}, new(struct{}))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		// The second is the answer for a record whose whole file has gone.
		if refusal.ErrorCode == sequenceNotFound || refusal.ErrorCode == deleteFailed && refusal.Description == "no message found" {
			return false, nil
		}
	}
	return err == nil, err
}

// KeepKeys stores the keys of some of a shard's messages, which are about to be erased.
func (s *Store) KeepKeys(ctx context.Context, shard int, seqs []uint64) error {
	r := Record{Kind: KindErasedKeys, Numbers: [3]uint64{uint64(time.Now().UnixMilli())}}
	for _, seq := range seqs {
		m, err := s.leaderGet(ctx, s.subjects.shardStream(shard), getRequest{Seq: seq})
		if err != nil {
			return err
		}
		_, fields, _ := bytes.Cut(m.Header, []byte("\r\n"))
		header, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader() // a record that has gone has none
		if hash, _ := base64.RawURLEncoding.DecodeString(header.Get(jetstream.MsgIDHeader)); len(hash) == len(KeyHash{}) {
			r.Body = binary.AppendUvarint(append(r.Body, hash...), seq)
		}
	}
	if len(r.Body) == 0 {
		return nil
	}
	_, err := s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.shard(shard) + erasedKeysName, Data: r.Encode()})
	return err
}
