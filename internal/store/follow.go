package store

import (
	"context"
	"strconv"
	"strings"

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
	Rules string
}

// Followed is a record of a shard. Only Seq is always set.
type Followed struct {
	// Room is empty for the store's own records.
	Room string
	Message
	Timeline *Timeline
	// Err says that the record is a room's, but cannot be read.
	Err error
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
	r := decodeFollowed(name, headerNumber(msg, jetstream.SequenceHeader), msg.Data)
	shard, notShard := strconv.Atoi(shardText)
	if !isLive || notShard != nil || shard < 0 || shard >= Shards {
		shard = Shard(r.Room)
	}
	switch f := s.follower; {
	case f == nil:
	case r.Seq != 0:
		f.Stored(shard, r)
	case r.Err == nil && !r.Purge:
		f.Unstored(r.Room, r.Message)
	}
	return r.Room, r.Err
}

// decodeFollowed takes the part of a record's subject that follows its shard.
func decodeFollowed(name string, seq uint64, data []byte) (f Followed) {
	if !strings.HasPrefix(name, ownRecords) {
		if f.Room, f.Err = untoken(name); f.Err == nil {
			f.Message, f.Err = decodeMessage(data)
		}
	} else if r, err := DecodeRecord(data); err == nil && r.Kind == KindTimeline {
		f.Timeline = &Timeline{From: seq, ID: r.Numbers[0], AfterLoss: r.Numbers[1] == 1}
	}
	f.Seq = seq
	return f
}

// ShardState is where a shard stood at some time during the call that read it.
type ShardState struct {
	End Position
	// First is the lowest sequence number that it holds.
	First uint64
	// Size is how many messages it keeps for each room.
	Size int
	// Current is false while it has the format of the first release, which knows no timelines.
	Current bool
	// Servers names those that keep a copy. It is empty if NATS is not a cluster.
	Servers []string

	savedTimelines string
}

func stateOf(info *jetstream.StreamInfo) ShardState {
	state := ShardState{
		End: Position{Epoch: epochOf(info), Seq: info.State.LastSeq}, First: info.State.FirstSeq, Size: int(info.Config.MaxMsgsPerSubject) - 1,
		Current: formatOf(&info.Config) == storeFormat, savedTimelines: info.Config.Metadata[timelinesKey],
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
		records[i] = decodeFollowed(strings.TrimPrefix(m.Subject, s.subjects.shard(shard)), m.Seq, m.Data)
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
