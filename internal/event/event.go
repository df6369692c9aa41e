// Package event holds the values that the other packages share: what members are
// told, positions in history, identities, pages and errors. It has no state and
// no goroutine, and imports none of them.
package event

import (
	"slices"
	"sync"
)

// Kind says what an [Event] tells of.
type Kind uint8

// The kinds of event, with the fields that each uses.
const (
	Message Kind = iota + 1 // Room, Data, Time, User; Cursor if it is stored
	Mark                    // Room, Cursor: nothing was missed up to there
	Gap                     // Room; Cursor with history: messages may be missing
	Online                  // Room, User, Status, Data as the user's info
	Offline                 // the same, without Status
	Direct                  // Data, Time
	Joined                  // Room, Reason; Cursor with history
	Left                    // Room, Reason
	State                   // Room, Slot, Data, Time, User: a slot's value, which is null once it has none
	Synced                  // Room: the member has had every slot
	Edited                  // Room, Target, Data, Time, Cursor
	Deleted                 // Room, Target, Time, Cursor
	Purged                  // Room, Cursor
	Status                  // Room, User, Status, Data as the user's info
)

// Event is something that members are told. It never changes.
type Event struct {
	Kind Kind
	// Binary says that Data is bytes, and not JSON.
	Binary bool
	// Confirm asks members to confirm a message.
	Confirm            bool
	Room, User, Cursor string
	Reason, Slot       string
	Data               []byte
	// Status is JSON, or empty if the user has none.
	Status string
	// Time is in Unix milliseconds.
	Time int64
	// Target is the cursor of the message that was changed.
	Target string
	// Edited is when a message was last edited, or zero.
	Edited int64
	// Except is the tag of a connection that is not to get it, or zero.
	Except uint64

	mu      sync.Mutex
	encoded encodings
}

// TagBits is the size of a connection's tag.
const TagBits = 56

// Overhead is about what an event costs beyond its variable parts, in
// memory and encoded.
const Overhead = 128

// Size estimates the bytes that an event takes.
func Size(e *Event) int {
	return DataSize(e.Data, e.Binary) + len(e.Room) + len(e.User) + len(e.Status) + len(e.Slot) + Overhead
}

// Encoder turns events into the bytes that members of one dialect are sent.
// Members that share an *Encoder share those bytes.
type Encoder struct {
	// Encode is called once for each event, on any loop. Its results must make
	// sense when they are concatenated.
	Encode func(*Event) []byte

	others *Encoder // if set, it encodes the events that are not binary
}

// ForBinary returns an encoder that differs from another only for binary events, and shares the bytes of the rest with it.
func ForBinary(others *Encoder, encode func(*Event) []byte) *Encoder {
	return &Encoder{Encode: encode, others: others}
}

// Encode returns an event's bytes for one encoder, which makes them only once.
func Encode(e *Event, by *Encoder) []byte {
	if by.others != nil && !e.Binary {
		by = by.others
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.encoded.get(by, func() []byte { return by.Encode(e) })
}

// encodings is a small map that needs no allocation for the first encoder.
type encodings struct {
	by    *Encoder
	bytes []byte
	next  *encodings
}

func (e *encodings) get(by *Encoder, encode func() []byte) []byte {
	for e.by != by {
		if e.by == nil {
			e.bytes, e.by = encode(), by
			break
		}
		if e.next == nil {
			e.next = new(encodings)
		}
		e = e.next
	}
	return e.bytes
}

// Batch is a run of events that goes to the same members. Each gets one slice,
// however long the run, which is why a delivery gets cheaper as the load rises.
// It belongs to one goroutine.
type Batch struct {
	Events  []*Event
	encoded encodings
}

// Encode returns the bytes of all the events.
func (b *Batch) Encode(by *Encoder) []byte {
	return b.encoded.get(by, func() []byte {
		if len(b.Events) == 1 {
			return Encode(b.Events[0], by)
		}
		parts := make([][]byte, len(b.Events))
		for i, e := range b.Events {
			parts[i] = Encode(e, by)
		}
		return slices.Concat(parts...)
	})
}
