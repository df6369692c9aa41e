package bus

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// wireFormat is the first byte of everything that is stored or sent to another
// node. Both kinds of record have the same layout:
//
//	format  kind  uvarint×3  uvarint length, text  body
const wireFormat = 1

type record struct {
	kind    byte
	numbers [3]uint64
	text    string
	body    []byte
}

var errDamaged = errors.New("a record on the bus is damaged")

func (r record) encode() []byte {
	p := make([]byte, 0, 2+4*binary.MaxVarintLen64+len(r.text)+len(r.body))
	p = append(p, wireFormat, r.kind)
	for _, n := range r.numbers {
		p = binary.AppendUvarint(p, n)
	}
	p = binary.AppendUvarint(p, uint64(len(r.text)))
	return append(append(p, r.text...), r.body...)
}

// decodeRecord retains p in the body.
func decodeRecord(p []byte) (r record, err error) {
	if len(p) < 2 {
		return r, errDamaged
	}
	if p[0] != wireFormat {
		return r, fmt.Errorf("a record on the bus has format %d, and this gateway reads format %d", p[0], wireFormat)
	}
	r.kind, p = p[1], p[2:]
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
	r.numbers, r.text, r.body = [3]uint64(numbers[:3]), string(p[:length]), p[length:]
	return r, nil
}

// The kinds of record, and what their numbers, text and body hold.
const (
	kindMessage  = 1 // time; user; data
	kindVolatile = 2 // the same
	kindMarker   = 3 // nothing: it marks a purge, or pins a stream
	kindEntry    = 4 // nothing; nothing; a table's value, or a job

	kindBeat     = 16 // sender, beat number; node name
	kindGreeting = 17 // the same, and asks for a beat in return
	kindGoodbye  = 18 // the same, and is the last
	kindQuestion = 19 // sender, question number; topic; question
	kindAnswer   = 20 // sender, question number, whole size; nothing; a part of the answer
	kindPresence = 21 // sender; nothing; change
)

// Message is what is published in a room.
type Message struct {
	// User is empty for the backend.
	User string
	Data []byte
	// Time is in Unix milliseconds.
	Time     int64
	Volatile bool

	// Seq is a stored message's place in its shard, and zero otherwise.
	Seq uint64
	// Prev is set on a stored message that arrives live. It is the Seq of the
	// room's message before it, or zero if the store held none by then.
	Prev uint64
	// Purge marks that all before it was deleted. It has no content.
	Purge bool
}

func (m Message) encode() []byte {
	r := record{kind: kindMessage, numbers: [3]uint64{uint64(m.Time)}, text: m.User, body: m.Data}
	switch {
	case m.Purge:
		r.kind = kindMarker
	case m.Volatile:
		r.kind = kindVolatile
	}
	return r.encode()
}

func decodeMessage(p []byte) (Message, error) {
	r, err := decodeRecord(p)
	if err == nil && (r.kind < kindMessage || r.kind > kindMarker) {
		err = errDamaged
	}
	return Message{User: r.text, Data: r.body, Time: int64(r.numbers[0]), Volatile: r.kind == kindVolatile, Purge: r.kind == kindMarker}, err
}
