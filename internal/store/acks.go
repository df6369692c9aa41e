package store

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// ackTimeout is how long the store has to acknowledge a write, not counting
	// the time in which it answers earlier ones. Otherwise a store with a long
	// queue would make every write, and every one would count as failed.
	ackTimeout = 5 * time.Second
	// maxWriteWait is about how much work a store that is overloaded is given.
	maxWriteWait = 3 * time.Second
	// stuckAfter is when a write with none moving ahead of it stops counting
	// against the window, so that a stream without a leader holds up no other.
	stuckAfter = 500 * time.Millisecond
)

// ackTable holds the writes that await the store's answer. The jetstream
// package's own would make the caller wait when it is full or the link stalls.
type ackTable struct {
	// window holds back publishers who send one message after another. Many who
	// send one each get past it, and admission refuses those.
	window    flow.Window
	admission flow.Admission

	mu      sync.Mutex
	pending map[uint64]pendingAck
	last    uint64
	// earliestAnswered is the lowest number that has been answered since the last ExpireWrites.
	earliestAnswered uint64
}

type pendingAck struct {
	movedAt time.Time   // when it was sent, or an earlier one was answered
	ticket  flow.Ticket // zero if it was sent in spite of a refusal
	charge  int
	done    func(seq uint64, err error)
}

func (t *ackTable) init() {
	t.pending, t.earliestAnswered, t.admission.MaxWait = map[uint64]pendingAck{}, math.MaxUint64, maxWriteWait
	t.window.Min, t.window.Limit = MinInFlight, MaxInFlight
	t.window.Resize(0)
}

func (s *Store) write(msg *nats.Msg, done func(seq uint64, err error)) error {
	if !s.link.Connected() {
		return ErrDisconnected
	}
	t, charge := &s.acks, len(msg.Data)+MessageCharge
	ticket, admitted := t.admission.Enter()
	// Those who wait for the window are never refused. Nor is a job, whose message has been stored already.
	if !admitted && t.window.Used() > 2*t.window.Size() && msg.Subject != s.subjects.jobs() {
		return errOverloaded
	}
	t.window.Add(charge)
	t.mu.Lock()
	t.last++
	number := t.last
	t.pending[number] = pendingAck{movedAt: time.Now(), ticket: ticket, charge: charge, done: done}
	t.mu.Unlock()
	msg.Reply = s.link.AckPrefix + strconv.FormatUint(number, 36)
	s.link.Publish(msg, func(err error) { t.finish(number, 0, Unavailable(err)) })
	return nil
}

// ApplyAck finishes a write. numberText is what follows [Link.AckPrefix] in the reply's subject.
func (s *Store) ApplyAck(numberText string, reply *nats.Msg) {
	number, _ := strconv.ParseUint(numberText, 36, 64)
	seq, err := parseAck(reply.Data)
	s.acks.finish(number, seq, err)
}

// ExpireWrites fails the writes that have waited too long for their answer, and
// fits the window to the store's pace. One goroutine calls it twice a second.
func (s *Store) ExpireWrites() {
	t, now := &s.acks, time.Now()
	var expired []uint64
	var stuck int64
	t.mu.Lock()
	for number, write := range t.pending {
		switch idle := now.Sub(write.movedAt); {
		case number > t.earliestAnswered:
			write.movedAt = now
			t.pending[number] = write
		case idle > ackTimeout:
			expired = append(expired, number)
		case idle > stuckAfter:
			stuck += int64(write.charge)
		}
	}
	t.earliestAnswered = math.MaxUint64
	t.mu.Unlock()
	t.window.Resize(stuck)
	for _, number := range expired {
		t.finish(number, 0, errAckTimeout)
	}
}

// LinkLost fails the writes under way, whose answers cannot arrive any more.
func (s *Store) LinkLost() {
	t := &s.acks
	t.mu.Lock()
	lost := slices.Collect(maps.Keys(t.pending))
	t.mu.Unlock()
	for _, number := range lost {
		t.finish(number, 0, ErrDisconnected)
	}
}

// Writes counts the writes that await their answer. Callers hold back while it is full.
func (s *Store) Writes() *flow.Gate { return &s.acks.window.Gate }

func (t *ackTable) finish(number, seq uint64, err error) {
	t.mu.Lock()
	write, open := t.pending[number]
	delete(t.pending, number)
	if err == nil {
		t.earliestAnswered = min(t.earliestAnswered, number)
	}
	t.mu.Unlock()
	if !open {
		return
	}
	if err != nil {
		t.window.Done(write.charge)
	} else if t.window.Complete(write.charge); write.ticket != (flow.Ticket{}) {
		t.admission.Serve(write.ticket)
	}
	write.done(seq, err)
}
