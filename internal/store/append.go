package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/flow"
)

// ackTimeout is how long the store has to acknowledge a write.
const ackTimeout = 5 * time.Second

// Position is a place in a stream. Sequence numbers compare only within one
// epoch, which changes whenever they might be reused or judged differently.
type Position struct {
	Epoch, Seq uint64
}

// Append stores a message, which then reaches the room's subscribers, on this
// node too. Within the window for keys, a key that the room has seen stores
// nothing and gets the first position again. If Append returns no error, done
// is called within six seconds. It copies m.Data. Writes are pipelined; callers
// hold back while [Store.Writes] is full.
func (s *Store) Append(room string, m Message, key string, done func(Position, error)) error {
	msg := &nats.Msg{Subject: s.subjects.stored(room), Data: EncodeMessage(m)}
	switch {
	case m.Purge:
		msg.Header = nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	case key != "":
		msg.Header = idHeader(room + "\x00" + key)
	}
	shard := &s.shards[Shard(room)]
	return s.write(msg, func(seq uint64, err error) { done(Position{shard.reached().Epoch, seq}, err) })
}

// idHeader makes a write idempotent. Hashing keeps users' text out of headers,
// and bounds the memory that the server spends on each.
func idHeader(id string) nats.Header {
	sum := sha256.Sum256([]byte(id))
	return nats.Header{jetstream.MsgIDHeader: {base64.RawURLEncoding.EncodeToString(sum[:16])}}
}

// ackTable holds the writes that await the store's answer. The jetstream
// package's own would make the caller wait when it is full or the link stalls.
type ackTable struct {
	gate    flow.Gate
	mu      sync.Mutex
	pending map[uint64]pendingAck
	last    uint64
}

type pendingAck struct {
	due    time.Time
	charge int
	done   func(seq uint64, err error)
}

func (s *Store) write(msg *nats.Msg, done func(seq uint64, err error)) error {
	if !s.link.Connected() {
		return ErrDisconnected
	}
	t, charge := &s.acks, len(msg.Data)+MessageCharge
	t.gate.Add(charge)
	t.mu.Lock()
	t.last++
	number := t.last
	t.pending[number] = pendingAck{due: time.Now().Add(ackTimeout), charge: charge, done: done}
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

// ExpireWrites fails the writes that have waited too long for their answer.
func (s *Store) ExpireWrites() { s.acks.fail(errAckTimeout, time.Now()) }

// LinkLost fails the writes under way, whose answers cannot arrive any more.
func (s *Store) LinkLost() { s.acks.fail(ErrDisconnected, time.Time{}) }

// Writes counts the writes that await their answer. Callers hold back while it is full.
func (s *Store) Writes() *flow.Gate { return &s.acks.gate }

// storeFailed is JetStream's code for a write that its stream refused.
const storeFailed jetstream.ErrorCode = 10077

func parseAck(reply []byte) (seq uint64, err error) {
	if len(reply) == 0 {
		return 0, errNoStore // the status "no responders"
	}
	// Most end in their number, and decoding them whole took 2% of the CPU.
	if _, tail, found := bytes.Cut(reply, []byte(`"seq":`)); found {
		if seq, err := strconv.ParseUint(string(bytes.TrimSuffix(tail, []byte("}"))), 10, 64); err == nil && seq > 0 {
			return seq, nil
		}
	}
	var ack struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(reply, &ack); {
	case err != nil:
		return 0, Unavailable(err)
	case ack.Error != nil && ack.Error.ErrorCode == storeFailed && ack.Error.Description == "maximum bytes exceeded":
		return 0, Unavailable(ErrFull)
	case ack.Error != nil:
		return 0, Unavailable(fmt.Errorf("the store refused the write: %s", ack.Error.Description))
	case ack.Seq == 0:
		return 0, errNoStore
	}
	return ack.Seq, nil
}

func (t *ackTable) finish(number, seq uint64, err error) {
	t.mu.Lock()
	write, open := t.pending[number]
	delete(t.pending, number)
	t.mu.Unlock()
	if open {
		t.gate.Done(write.charge)
		write.done(seq, err)
	}
}

// fail ends the writes that are due by a time, or all of them if it is zero.
func (t *ackTable) fail(err error, dueBy time.Time) {
	var failed []uint64
	t.mu.Lock()
	for number, write := range t.pending {
		if dueBy.IsZero() || write.due.Before(dueBy) {
			failed = append(failed, number)
		}
	}
	t.mu.Unlock()
	for _, number := range failed {
		t.finish(number, 0, err)
	}
}
