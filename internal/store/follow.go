package store

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Follower is given the live copies of all shards' records, on the bus's receiver.
// Copies may be lost, but come in order.
type Follower struct {
	Stored func(shard int, r Followed)
	// Unstored is given other nodes' messages to rooms that have no subscription of their own.
	Unstored func(room string, m Message)
	// KeepsHistory says which rooms those are. It is called from any goroutine.
	KeepsHistory func(room string) bool
	// Rules is equal on nodes whose KeepsHistory agree.
	Rules func() string
	// Retention, if set, returns a room's limits, with zero for the defaults. None has a TTL above LongestTTL.
	// A reload may change the answers of all these.
	Retention  func(room string) Limits
	LongestTTL func() time.Duration
}

// Followed is a record of a shard. Only Seq is always set.
type Followed struct {
	// Room is empty for the store's own records.
	Room string
	Message
	Keyed bool
	// Floor is set in place of a message when the room was trimmed up to there.
	Floor    uint64
	Timeline *Timeline
	// Change is set if it edits or deletes a message. Its Time is then the change's.
	Change *Change
	Note   *Note
	// Err says that the record is a room's, but cannot be read.
	Err error
}

// NewFloor returns the sequence number up to which a room's record says that the room
// is gone, or zero for a message. Nothing is replayed across a record that cannot be read.
func (f Followed) NewFloor() uint64 {
	if f.Purge || f.Err != nil {
		return f.Seq
	}
	return f.Floor
}

// Changes returns the sequence numbers of the earlier messages that a record replaces or deletes. to is zero if there are none.
func (f Followed) Changes() (from, to uint64) {
	if f.Purge {
		return 0, f.Seq
	}
	if c := f.Change; c != nil && c.Target != f.Seq {
		return c.Target, c.Target
	}
	return 0, 0
}

// Follow must be called before the bus starts.
func (s *Store) Follow(f Follower) { s.follower = &f }

// Following returns nil if nobody follows the shards.
func (s *Store) Following() *Follower { return s.follower }

// BroadcastSubject returns where a message that is not stored goes to other nodes.
func (s *Store) BroadcastSubject(room string, m Message) string {
	if f := s.follower; m.Volatile && f != nil && s.Current() && f.KeepsHistory(room) {
		return s.subjects.Live() + "v." + token(room)
	}
	return s.subjects.Room(room)
}

// TakeLive hands the follower a message that came by the wildcard of [Subjects.Live]
// or of [Subjects.Room]. It returns the name of the room, if it has one.
func (s *Store) TakeLive(msg *nats.Msg) (room string, err error) {
	rest, isLive := strings.CutPrefix(msg.Subject, s.subjects.Live())
	shardText, name, _ := strings.Cut(rest, ".")
	if !isLive {
		name = msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:]
	}
	r := decodeFollowed(name, stored{Seq: headerNumber(msg, jetstream.SequenceHeader), Data: msg.Data, Keyed: isKeyed(msg)})
	shard, notShard := strconv.Atoi(shardText)
	if !isLive || notShard != nil || shard < 0 || shard >= Shards {
		shard = Shard(r.Room)
	}
	switch f := s.follower; {
	case f == nil:
	case r.Seq != 0:
		f.Stored(shard, r)
	case r.Err == nil && !r.Purge && r.Floor == 0:
		f.Unstored(r.Room, r.Message)
	}
	return r.Room, r.Err
}

// decodeFollowed takes the part of a record's subject that follows its shard.
func decodeFollowed(name string, m stored) (f Followed) {
	f.Seq = m.Seq
	if strings.HasPrefix(name, ownRecords) {
		if r, err := DecodeRecord(m.Data); err == nil && r.Kind == KindTimeline {
			f.Timeline = &Timeline{From: m.Seq, ID: r.Numbers[0], AfterLoss: r.Numbers[1] == 1}
		} else if err == nil {
			f.Note = decodeNote(name, r)
		}
		return f
	}
	room, err := untoken(name)
	if f.Err = err; err != nil {
		return f
	}
	return m.follow(room)
}

// follow decodes one of a room's records.
func (m stored) follow(room string) Followed {
	f := Followed{Room: room, Keyed: m.Keyed}
	if f.Message, f.Err = decodeMessage(m.Data); f.Err != nil {
		if r, err := DecodeRecord(m.Data); err == nil && r.Kind == KindFloor {
			f = Followed{Room: room, Floor: min(r.Numbers[0], m.Seq)}
		} else if err == nil && (r.Kind == KindEdit || r.Kind == KindDelete) {
			f = decodeChange(room, m.Seq, r)
		}
	}
	f.Seq = m.Seq
	return f
}

func isKeyed(msg *nats.Msg) bool { return msg.Header[jetstream.MsgIDHeader] != nil }

// ShardState is where a shard stood at some time during the call that read it.
type ShardState struct {
	End Position
	// First is the lowest sequence number that it holds.
	First uint64
	// Bytes and Records are what it holds.
	Bytes, Records int64
	// RoomLimit is how many messages JetStream kept for each room, beside a spare
	// one, up to the sequence number LimitedUpTo. That is so in format 1.
	RoomLimit   int
	LimitedUpTo uint64
	// Current is false while it has the format of the first release, which knows no timelines.
	Current bool
	// Servers names those that keep a copy. It is empty if NATS is not a cluster.
	Servers []string

	savedTimelines string
	mayHaveExpired bool // on a replica, ahead of the leader
}

func stateOf(info *jetstream.StreamInfo) ShardState {
	state := ShardState{
		End: Position{Epoch: epochOf(info), Seq: info.State.LastSeq}, First: info.State.FirstSeq,
		Bytes: int64(info.State.Bytes), Records: int64(info.State.Msgs), RoomLimit: int(info.Config.MaxMsgsPerSubject) - 1, LimitedUpTo: math.MaxUint64,
		Current: formatOf(&info.Config) == storeFormat, savedTimelines: info.Config.Metadata[timelinesKey],
	}
	if state.Current {
		state.RoomLimit, _ = strconv.Atoi(info.Config.Metadata[roomLimitKey])
	}
	if upTo, err := strconv.ParseUint(info.Config.Metadata[limitedUpToKey], 10, 64); err == nil {
		state.LimitedUpTo = upTo
	}
	if c := info.Cluster; c != nil {
		state.Servers = append(state.Servers, c.Leader)
		for _, replica := range c.Replicas {
			state.Servers = append(state.Servers, replica.Name)
		}
	}
	return state
}

// ReadState asks a shard's leader. The end may be below an earlier one: the
// stream has then lost records, or the answer is from a leader that was deposed.
func (s *Store) ReadState(ctx context.Context, shard int) (ShardState, error) {
	info, err := s.streamInfo(ctx, s.subjects.shardStream(shard), "")
	if err != nil {
		return ShardState{}, err
	}
	state := stateOf(info)
	return state, s.noteFormat(shard, state.Current)
}

// ReadAfter returns some of the records that follow a sequence number, from any
// replica. It returns none if that one is behind, or all are gone.
func (s *Store) ReadAfter(ctx context.Context, shard int, after uint64) ([]Followed, error) {
	found, err := s.directGet(ctx, s.subjects.shardStream(shard), getRequest{Seq: after + 1, NextFor: ">", Batch: pageMessages, MaxBytes: pageBytes})
	records := make([]Followed, len(found.messages))
	for i, m := range found.messages {
		records[i] = decodeFollowed(strings.TrimPrefix(m.Subject, s.subjects.shard(shard)), m)
	}
	return records, err
}

// Connection numbers the present connection to NATS, from 1 on, and is zero while there is none.
func (s *Store) Connection() uint64 {
	if !s.link.Connected() {
		return 0
	}
	return s.link.Dials()
}
