package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/event"
)

// Position is a sequence number in a stream, with the epoch in which it counts.
type Position = event.Position

// Append stores a message, which then reaches the room's subscribers, on this
// node too. Within the window for keys, a key that the room has seen stores
// nothing and gets the first position again. If Append returns no error, done
// is called, at the latest six seconds after the store has answered all earlier
// writes. It copies m.Data. Writes are pipelined; callers
// hold back while [Store.Writes] is full.
func (s *Store) Append(room string, m Message, key string, done func(Position, error)) error {
	msg := &nats.Msg{Subject: s.subjects.stored(room), Data: EncodeMessage(m)}
	switch {
	case m.Purge && (s.follower == nil || !s.Current()): // otherwise the follower erases the messages
		msg.Header = nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	case key != "":
		msg.Header = idHeader(room + "\x00" + key)
	}
	shard := &s.shards[Shard(room)]
	return s.write(msg, func(seq uint64, err error) { done(Position{Epoch: shard.reached().Epoch, Seq: seq}, err) })
}

// idHeader makes a write idempotent. Hashing keeps users' text out of headers,
// and bounds the memory that the server spends on each.
func idHeader(id string) nats.Header {
	sum := sha256.Sum256([]byte(id))
	return nats.Header{jetstream.MsgIDHeader: {base64.RawURLEncoding.EncodeToString(sum[:16])}}
}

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
	case ack.Error != nil && ack.Error.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence:
		return 0, errNotFirst
	case ack.Error != nil:
		return 0, Unavailable(fmt.Errorf("the store refused the write: %s", ack.Error.Description))
	case ack.Seq == 0:
		return 0, errNoStore
	}
	return ack.Seq, nil
}
