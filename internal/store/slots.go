package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/event"
)

// The rooms' slots are in one stream, which is made when the first is set. It keeps the
// last record of each room and slot, and republishes every record to all nodes.
//
// JetStream does not write down that a record has replaced another. After a crash it reads its files
// again, and takes each subject's last record that was not deleted. So if we deleted the record of a
// clear or a purge, the value before it would come back. They stay until a rewrite has removed its file.

// The kinds of a slot's record. Its subject has the room and the slot.
const (
	KindSlot        = 11 // time, flags, when it expires; user; data
	KindSlotCleared = 12 // time; user
	KindSlotsPurged = 13 // time: all of the room's earlier values are gone
	KindSlotFiles   = 24 // the time of a rewrite, where it began, its milliseconds; or nothing, as a reminder or padding
)

const (
	// flagMoved is [SlotRecord.Moved].
	flagMoved = 2
	// wholeRoom stands for the slot in the subject of a purge. It is not in base64's alphabet.
	wholeRoom = "~"
)

// SlotOp says what a [SlotRecord] does.
type SlotOp uint8

// The operations.
const (
	SetSlot SlotOp = iota + 1
	ClearSlot
	// PurgeSlots clears all of a room's.
	PurgeSlots
)

// SlotRecord is one change to a room's state. Its Op is zero if it changes nothing.
type SlotRecord struct {
	Op     SlotOp
	Binary bool
	// Moved says that the record is not new, but was written again so that its old file can go.
	Moved bool
	// Shortens says that the value expires before the one that it replaces would have. Its
	// record then stays after it has expired, as that of a clear does. This is not stored.
	Shortens         bool
	Room, Slot, User string
	Data             []byte
	// Time and Expires are in Unix milliseconds. Expires is zero for a value that lasts.
	Time, Expires int64
	// Seq is its place in the stream, and zero if it is not stored.
	Seq uint64
}

// Expired reports whether a value has passed its time.
func (r SlotRecord) Expired(now time.Time) bool {
	return r.Expires != 0 && r.Expires <= now.UnixMilli()
}

func (r SlotRecord) encode() []byte {
	record := Record{Kind: KindSlot, Numbers: [3]uint64{uint64(r.Time), 0, uint64(r.Expires)}, Text: r.User, Body: r.Data}
	switch {
	case r.Op == ClearSlot:
		record.Kind, record.Body = KindSlotCleared, nil
	case r.Op == PurgeSlots:
		record.Kind = KindSlotsPurged
	case r.Binary:
		record.Numbers[1] |= FlagBinary
	}
	if r.Moved {
		record.Numbers[1] |= flagMoved
	}
	return record.Encode()
}

// decodeSlot retains p.
func decodeSlot(room, slot string, p []byte) (SlotRecord, error) {
	record, err := DecodeRecord(p)
	if err != nil || record.Kind < KindSlot || record.Kind > KindSlotsPurged {
		return SlotRecord{}, errors.Join(errDamaged, err)
	}
	return SlotRecord{
		Op: SetSlot + SlotOp(record.Kind-KindSlot), Room: room, Slot: slot, User: record.Text, Data: record.Body,
		Binary: record.Numbers[1]&FlagBinary != 0, Moved: record.Numbers[1]&flagMoved != 0,
		Time: int64(record.Numbers[0]), Expires: int64(record.Numbers[2]),
	}, nil
}

// slot decodes a record whose subject ends in a room and a slot. One that cannot be read changes nothing.
func (m stored) slot() SlotRecord {
	room, badRoom := untoken(m.Subject[:max(0, strings.LastIndexByte(m.Subject, '.'))])
	slot, _ := untoken(m.Subject)
	r, _ := decodeSlot(room, slot, m.Data)
	if r.Seq = m.Seq; badRoom != nil {
		r.Op = 0
	}
	return r
}

// slots is followed by a room and a slot.
func (s Subjects) slots() string { return string(s) + ".s." }

// liveSlots follows [Subjects.Live] in the subjects of live copies and of volatile values.
const liveSlots = "s."

func (s Subjects) slotStream() string { return string(s) + "_state" }

func (s Subjects) roomSlots(room string) string { return s.slots() + token(room) + ".*" }

func slotTokens(r SlotRecord) string {
	if r.Op == PurgeSlots {
		return token(r.Room) + "." + wholeRoom
	}
	return token(r.Room) + "." + token(r.Slot)
}

// SlotFollower is what the store needs to know of the rooms' state.
type SlotFollower struct {
	// Receive is given the live copies of all records, and other nodes' volatile values,
	// on the bus's receiver. Copies may be lost, but come in order.
	Receive  func(SlotRecord)
	MaxBytes int64
}

// FollowSlots must be called before the bus starts.
func (s *Store) FollowSlots(f SlotFollower) { s.slots = f }

// TakeLiveSlot reports whether a message that came by the wildcard of [Subjects.Live] was a slot's.
func (s *Store) TakeLiveSlot(msg *nats.Msg) bool {
	if !strings.HasPrefix(msg.Subject[len(s.subjects)+len(".l."):], liveSlots) {
		return false
	}
	if s.slots.Receive != nil {
		s.slots.Receive(stored{Subject: msg.Subject, Seq: headerNumber(msg, jetstream.SequenceHeader), Data: msg.Data}.slot())
	}
	return true
}

// EncodeVolatileSlot returns what tells the other nodes of a value that is not stored.
func (s *Store) EncodeVolatileSlot(r SlotRecord) (subject string, payload []byte) {
	return s.subjects.Live() + liveSlots + slotTokens(r), r.encode()
}

// SlotMaxBytes is [SlotFollower.MaxBytes].
func (s *Store) SlotMaxBytes() int64 { return s.slots.MaxBytes }

// SlotBudget returns the stream's bytes past which a new slot is refused, and those past which a
// value may not grow either. An external NATS has promised no more than the limit, and must
// have room left for replacing values, so there both are below it.
func (s *Store) SlotBudget() (forNew, forGrowth int64) {
	limit := s.slots.MaxBytes
	if s.config.External {
		return limit / 4 * 3, limit / 8 * 7
	}
	return limit, limit / 8 * 9
}

// SlotSize is about what a value takes in the stream. keyed says that it is written with a key.
func (s *Store) SlotSize(r SlotRecord, keyed bool) int64 {
	const expiryOverhead = 40
	size := s.StoredSize(r.Room, len(r.Data)+len(r.User)+len(r.Slot)*4/3, keyed)
	if r.Expires != 0 {
		size += expiryOverhead
	}
	return size
}

func (s *Store) slotConfig() jetstream.StreamConfig {
	backstop := s.slots.MaxBytes
	if !s.config.External {
		backstop = 2*backstop + 2*MaxInFlight
	}
	return jetstream.StreamConfig{
		Name: s.subjects.slotStream(), Subjects: []string{s.subjects.slots() + ">"},
		MaxMsgsPerSubject: 1, MaxBytes: backstop, Discard: jetstream.DiscardNew, AllowDirect: true, AllowMsgTTL: true,
		RePublish: &jetstream.RePublish{Source: s.subjects.slots() + ">", Destination: s.subjects.Live() + liveSlots + ">"},
	}
}

// PrepareSlots gives the stream of slots this node's limits. With create, it makes the stream if
// there is none. An error that does not wrap [ErrUnavailable] will not go away by waiting.
func (s *Store) PrepareSlots(ctx context.Context, create bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	wanted := s.slotConfig()
	found, err := s.findStream(ctx, wanted.Name)
	switch {
	case err == nil && found != nil:
		err = s.applyConfig(ctx, wanted, found)
	case err == nil && create:
		err = s.createLikeOthers(ctx, wanted)
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && !s.config.Clustered && permanentRefusals[refusal.ErrorCode] {
		return event.LimitReached.Errorf("%s refuses the stream %s, which room state needs: %s (see --state-max-bytes)", s.config.ServerName, wanted.Name, refusal.Description)
	}
	return s.explain(err)
}

// createLikeOthers gives a stream as many replicas as those that were made at the start.
func (s *Store) createLikeOthers(ctx context.Context, config jetstream.StreamConfig) error {
	bans, err := s.streamInfo(ctx, s.subjects.tableStream(Bans), "")
	if err != nil {
		return err
	}
	config.Replicas, config.Metadata = bans.Config.Replicas, map[string]string{formatKey: strconv.Itoa(firstFormat)}
	_, err = s.js.CreateStream(ctx, config)
	return err
}

func (s *Store) slotMessage(r SlotRecord) *nats.Msg {
	msg := &nats.Msg{Subject: s.subjects.slots() + slotTokens(r), Data: r.encode()}
	if r.Expires != 0 && !r.Shortens {
		// Nodes go by the record's own time. JetStream only has to delete it afterwards.
		keep := max(time.Until(time.UnixMilli(r.Expires)), 0).Truncate(time.Second) + time.Second
		msg.Header = nats.Header{jetstream.MsgTTLHeader: {keep.String()}}
	}
	return msg
}

func addHeader(msg *nats.Msg, name, value string) {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(name, value)
}

// WriteSlot stores a value or clears one. It takes a key, copies the data, and calls back as [Store.Append] does.
func (s *Store) WriteSlot(r SlotRecord, key string, done func(seq uint64, err error)) error {
	msg := s.slotMessage(r)
	if key != "" {
		addHeader(msg, jetstream.MsgIDHeader, idHeader(r.Room+"\x00"+r.Slot+"\x00"+key).Get(jetstream.MsgIDHeader))
	}
	return s.write(msg, done)
}
