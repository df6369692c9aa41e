package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/nats-io/nats.go"
)

// An edit or a delete is a record in its room's subject, behind the message that it
// changes. An edit holds all of the message, so that the earlier record can be erased.

// The kinds of record that changes need.
const (
	KindEdit       = 7  // time, flags; the message's user; its sequence number and time as uvarints, then data
	KindDelete     = 8  // time, the room's floor by its limits; nothing; the message's sequence number as a uvarint
	KindErasedKeys = 9  // time; nothing; for each key its hash, and its message's sequence number as a uvarint
	KindPadding    = 10 // nothing; nothing; zeros that fill a file
)

// flagConfirm is set in the flags of an edit whose message asked for confirmation.
const flagConfirm = 2

// Change is what a record has, beside its [Message], if it edits or deletes one.
type Change struct {
	// Target is the message's sequence number. It is the record's own for a message
	// that was restored from a backup after its edit, and is written as zero then.
	Target  uint64
	Deletes bool
	// Published and Confirm are the edited message's.
	Published int64
	Confirm   bool
	// Outgrown is how far the room's limits had dropped its messages before a delete.
	// Those must not come back into the place that the delete frees.
	Outgrown uint64
}

func encodeChange(m Message, c Change) []byte {
	r := Record{Kind: KindDelete, Numbers: [3]uint64{uint64(m.Time), c.Outgrown}, Body: binary.AppendUvarint(nil, c.Target)}
	if c.Deletes {
		return r.Encode()
	}
	r.Kind, r.Text, r.Numbers[1] = KindEdit, m.User, 0
	if m.Binary {
		r.Numbers[1] |= FlagBinary
	}
	if c.Confirm {
		r.Numbers[1] |= flagConfirm
	}
	r.Body = append(binary.AppendUvarint(r.Body, uint64(c.Published)), m.Data...)
	return r.Encode()
}

// decodeChange takes a record of KindEdit or KindDelete.
func decodeChange(room string, seq uint64, r Record) Followed {
	target, size := binary.Uvarint(r.Body)
	if size <= 0 {
		return Followed{Room: room, Err: errDamaged}
	}
	if target == 0 {
		target = seq
	}
	f := Followed{Room: room, Message: Message{Time: int64(r.Numbers[0])}, Change: &Change{Target: target}}
	if r.Kind == KindDelete {
		f.Change.Deletes, f.Change.Outgrown = true, r.Numbers[1]
		return f
	}
	published, more := binary.Uvarint(r.Body[size:])
	if more <= 0 {
		return Followed{Room: room, Err: errDamaged}
	}
	f.User, f.Data, f.Binary = r.Text, r.Body[size+more:], r.Numbers[1]&FlagBinary != 0
	f.Change.Published, f.Change.Confirm = int64(published), r.Numbers[1]&flagConfirm != 0
	return f
}

// ErrRival says that another change to the same version of a message came first.
var ErrRival = Unavailable(errors.New("the message is being changed by somebody else"))

// WriteChange stores a change, unless one with the same version has been stored
// within the window for keys. That makes it a compare-and-set on one message, however
// busy its room is. With [ErrRival] it returns the other's sequence number, or zero if that has none yet.
func (s *Store) WriteChange(ctx context.Context, room string, m Message, c Change, version string) (seq uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	// A room's name is never empty, so no publish has this key.
	msg := &nats.Msg{Subject: s.subjects.stored(room), Header: idHeader("\x00" + room + "\x00" + version), Data: encodeChange(m, c)}
	reply, err := s.link.Requests.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return 0, Unavailable(err)
	}
	const rivalInProcess = `"err_code":10158`
	if seq, err = parseAck(reply.Data); bytes.Contains(reply.Data, []byte(`"duplicate"`)) || bytes.Contains(reply.Data, []byte(rivalInProcess)) {
		err = ErrRival
	}
	return seq, err
}

// ScanRooms visits the records of all rooms of a shard in order. It includes all that was acknowledged before the call.
func (s *Store) ScanRooms(ctx context.Context, shard int, visit func(Followed) error) error {
	return s.scanRooms(ctx, shard, func(r Followed, _ []byte) error { return visit(r) })
}

func (s *Store) scanRooms(ctx context.Context, shard int, visit func(r Followed, encoded []byte) error) error {
	var through Position
	prefix := len(s.subjects.shard(shard))
	// A record may be erased while the scan is on its way to it. The second scan finds the change that replaced it.
	for pass := range 2 {
		var err error
		replaced := false
		through, err = s.scan(ctx, s.subjects.shardStream(shard), through, func() { replaced = pass > 0 }, func(m stored) error {
			if replaced {
				return errReplaced
			}
			if r := decodeFollowed(m.Subject[prefix:], m); r.Room != "" {
				return visit(r, m.Data)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
