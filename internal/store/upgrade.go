package store

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/event"
)

// The formats of a stream, which are in its metadata.
//
// In format 1, a shard republishes a room's messages on that room's subject. In
// format 2 it republishes all its records under [Subjects.Live], and has timelines,
// and JetStream no longer limits each room: a room has a record of how far it was trimmed.
// A gateway does not start on a format above its own. Streams are made in format 1
// and then upgraded, so that nodes of the first release may start beside this one.
// The tables and the job queue are the same in both, and stay at 1.
const (
	firstFormat = 1
	storeFormat = 2
	formatKey   = "roomcast.format"
	// These keep [ShardState.RoomLimit] and [ShardState.LimitedUpTo] after the upgrade.
	roomLimitKey   = "roomcast.room_limit"
	limitedUpToKey = "roomcast.limited_up_to"
)

func formatOf(config *jetstream.StreamConfig) int {
	format, _ := strconv.Atoi(config.Metadata[formatKey])
	return format
}

// Current reports whether all shards had today's format when last asked.
func (s *Store) Current() bool { return s.currentShards.Load() == 1<<Shards-1 }

// CheckUpgraded refuses something that a node of the first release would misread, while
// one may be in the cluster. what is a plural, such as "binary messages". It never waits.
func (s *Store) CheckUpgraded(what string) error {
	if s.Current() || s.config.History.Size == 0 && s.link.AllNodesCurrent(nil) {
		return nil
	}
	return event.Unavailable.Errorf("%s are refused while a node of the first release may be in the cluster; upgrade every node", what)
}

func (s *Store) noteFormat(shard int, current bool) error {
	if !current {
		s.currentShards.And(^(uint32(1) << shard))
		return nil
	}
	s.currentShards.Or(1 << shard)
	return s.link.RecordUpgrade()
}

// MayUpgrade reports whether no node of the first release can be using a shard.
func (s *Store) MayUpgrade(state ShardState) bool { return s.link.AllNodesCurrent(state.Servers) }

// HeardFirstRelease reports whether a node of the first release is known to hold back the upgrade.
func (s *Store) HeardFirstRelease() bool { return s.link.HeardFirstRelease() }

// Upgrade gives a shard today's format. That is one change to one stream, so an
// upgrade that is broken off leaves every shard whole, in one format or the other.
func (s *Store) Upgrade(ctx context.Context, shard int) error {
	info, err := s.streamInfo(ctx, s.subjects.shardStream(shard), "")
	if err == nil {
		err = s.link.RecordUpgrade()
	}
	if err != nil || formatOf(&info.Config) == storeFormat {
		return err
	}
	config := info.Config
	config.Metadata[formatKey] = strconv.Itoa(storeFormat)
	config.Metadata[roomLimitKey] = strconv.FormatInt(config.MaxMsgsPerSubject-1, 10)
	config.MaxMsgsPerSubject, config.MaxAge, config.MaxBytes = -1, s.LongestTTL(), s.backstopBytes()
	config.RePublish = &jetstream.RePublish{Source: s.subjects.shard(shard) + ">", Destination: s.subjects.Live() + strconv.Itoa(shard) + ".>"}
	return s.updateStream(ctx, config)
}

func (s *Store) updateStream(ctx context.Context, config jetstream.StreamConfig) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := s.js.UpdateStream(ctx, config)
	return Unavailable(err)
}

// MarkLoss records that any message so far may have been lost, so that no earlier
// cursor resumes. It is for a node that is alone with its store.
func (s *Store) MarkLoss(ctx context.Context) error {
	for shard := 0; shard < Shards && s.config.History.Size > 0; shard++ {
		if err := s.Upgrade(ctx, shard); err != nil {
			return err
		}
		if err := s.BeginTimeline(ctx, shard, true); err != nil {
			return err
		}
	}
	return nil
}
