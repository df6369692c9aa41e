package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/event"
)

// recordFormat is the first byte of every record.
const recordFormat = 1

// Record is the envelope of everything that is stored or sent to another node:
//
//	format  kind  uvarint×3  uvarint length, text  body
type Record struct {
	Kind    byte
	Numbers [3]uint64
	Text    string
	Body    []byte
}

var errDamaged = errors.New("a record on the bus is damaged")

// Encode returns new bytes.
func (r Record) Encode() []byte {
	p := make([]byte, 0, 2+4*binary.MaxVarintLen64+len(r.Text)+len(r.Body))
	p = append(p, recordFormat, r.Kind)
	for _, n := range r.Numbers {
		p = binary.AppendUvarint(p, n)
	}
	p = binary.AppendUvarint(p, uint64(len(r.Text)))
	return append(append(p, r.Text...), r.Body...)
}

// DecodeRecord retains p in the body.
func DecodeRecord(p []byte) (r Record, err error) {
	if len(p) < 2 {
		return r, errDamaged
	}
	if p[0] != recordFormat {
		return r, fmt.Errorf("a record on the bus has format %d, and this gateway reads format %d", p[0], recordFormat)
	}
	r.Kind, p = p[1], p[2:]
	var numbers [4]uint64
	for i := range numbers {
		n, size := binary.Uvarint(p)
		if size <= 0 {
			return r, errDamaged
		}
		numbers[i], p = n, p[size:]
	}
	length := numbers[3]
	if length > uint64(len(p)) {
		return r, errDamaged
	}
	r.Numbers, r.Text, r.Body = [3]uint64(numbers[:3]), string(p[:length]), p[length:]
	return r, nil
}

// The kinds of record, and what their numbers, text and body hold.
const (
	KindMessage  = 1 // time, flags, milliseconds for its confirmation; user; data
	KindVolatile = 2 // the same
	KindMarker   = 3 // nothing: it marks a purge, or is a checkpoint
	KindEntry    = 4 // 1 if it must not expire; nothing; a table's value, or a job
	KindTimeline = 5 // id, 1 after a loss
	KindFloor    = 6 // the sequence number up to which its room has been trimmed

	KindAwaited = 14 // a message's sequence number, its time, when its confirmation is due; its room; its cursor
	KindSettled = 15 // nothing: a message no longer awaits its confirmation

	KindBeat     = 16 // sender, beat number, release; node name; its NATS server's id, a space, and what stands for its rules
	KindGreeting = 17 // the same, and asks for a beat in return
	KindGoodbye  = 18 // the same, and is the last
	KindQuestion = 19 // sender, question number; topic; question
	KindAnswer   = 20 // sender, question number, whole size; nothing; a part of the answer
	KindPresence = 21 // sender; nothing; change
)

// FlagBinary is set in the flags of a record whose data is bytes, and not JSON.
const FlagBinary = 1

// exceptShift puts a message's Except above its flags, where the first release does not look.
const exceptShift = 64 - event.TagBits

// Message is what is published in a room.
type Message struct {
	// User is empty for the backend.
	User string
	Data []byte
	// Time is in Unix milliseconds.
	Time     int64
	Volatile bool
	// Binary says that Data is bytes, and not JSON.
	Binary bool
	// ConfirmMS is how many milliseconds members have to confirm it, or zero if they need not.
	ConfirmMS uint32
	// Except is the tag of a connection that is not to get it, or zero.
	Except uint64

	// Seq is a stored message's place in its shard, and zero otherwise.
	Seq uint64
	// Prev is set on a stored message that arrives live. It is the Seq of the
	// room's message before it, or zero if the store held none by then.
	Prev uint64
	// Purge marks that all before it was deleted. It has no content.
	Purge bool
}

// EncodeMessage returns a message's record, which copies its data.
func EncodeMessage(m Message) []byte {
	r := Record{Kind: KindMessage, Numbers: [3]uint64{uint64(m.Time), m.Except << exceptShift}, Text: m.User, Body: m.Data}
	if r.Numbers[2] = uint64(m.ConfirmMS); m.Binary {
		r.Numbers[1] |= FlagBinary
	}
	switch {
	case m.Purge:
		r.Kind = KindMarker
	case m.Volatile:
		r.Kind = KindVolatile
	}
	return r.Encode()
}

func decodeMessage(p []byte) (Message, error) {
	r, err := DecodeRecord(p)
	if err == nil && (r.Kind < KindMessage || r.Kind > KindMarker) {
		err = errDamaged
	}
	return Message{
		User: r.Text, Data: r.Body, Binary: r.Numbers[1]&FlagBinary != 0, Time: int64(r.Numbers[0]),
		Except: r.Numbers[1] >> exceptShift, Volatile: r.Kind == KindVolatile, Purge: r.Kind == KindMarker, ConfirmMS: uint32(r.Numbers[2]),
	}, err
}

// DecodeLive reads a message from a room's subject, where a stored one has its
// sequence numbers in headers. It retains msg's data. A floor or a change is no message.
func DecodeLive(msg *nats.Msg) (m Message, isMessage bool, err error) {
	r := stored{Seq: headerNumber(msg, jetstream.SequenceHeader), Data: msg.Data}.follow("")
	r.Prev = headerNumber(msg, jetstream.LastSequenceHeader)
	return r.Message, r.Err == nil && r.Floor == 0 && r.Change == nil, r.Err
}

func headerNumber(msg *nats.Msg, name string) uint64 {
	text := msg.Header.Get(name)
	if text == "" {
		return 0
	}
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}
