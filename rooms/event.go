package rooms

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
	Online                  // Room, User, Data as the user's info
	Offline                 // the same
	Direct                  // Data, Time
	Joined                  // Room, Reason; Cursor with history
	Left                    // Room, Reason
)

// Event is something that members are told. It never changes.
type Event struct {
	Kind               Kind
	Room, User, Cursor string
	Reason             string
	Data               []byte
	// Time is in Unix milliseconds.
	Time int64

	route route
	place place // for the routes that move a lane

	mu      sync.Mutex
	encoded encodings
}

// route says what a lane does with an event.
type route uint8

const (
	toLive     route = iota // move on to place, and tell the seats that are not behind
	toAll                   // tell every member
	toWilling               // tell the members that are keeping up
	toWatchers              // tell the members that asked for presence
	advance                 // move on to place, past nothing
	skip                    // move on to place, past messages that the seats must replay
	restart                 // start over at place, and tell every member
)

// eventOverhead is about what an event costs beyond its variable parts, in
// memory and encoded.
const eventOverhead = 128

func (e *Event) size() int { return len(e.Data) + len(e.Room) + len(e.User) + eventOverhead }

// Encoder turns events into the bytes that members of one dialect are sent.
// Members that share an *Encoder share those bytes.
type Encoder struct {
	// Encode is called once for each event, on any loop. Its results must make
	// sense when they are concatenated.
	Encode func(*Event) []byte
}

func (e *Event) encode(by *Encoder) []byte {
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

// batch is a run of events that goes to the same seats. Each gets one slice,
// however long the run, which is why a delivery gets cheaper as the load rises.
type batch struct {
	events  []*Event
	encoded encodings
}

func (b *batch) encode(by *Encoder) []byte {
	return b.encoded.get(by, func() []byte {
		if len(b.events) == 1 {
			return b.events[0].encode(by)
		}
		parts := make([][]byte, len(b.events))
		for i, e := range b.events {
			parts[i] = e.encode(by)
		}
		return slices.Concat(parts...)
	})
}
