package store

import (
	"context"
	"time"
)

// RetentionChanged says that the follower's limits may be other ones from now on.
func (s *Store) RetentionChanged() { s.retentionVersion.Add(1) }

// RetentionVersion differs after each [Store.RetentionChanged].
func (s *Store) RetentionVersion() uint64 { return s.retentionVersion.Load() }

// followLongestTTL gives the shards a [Store.LongestTTL] that has changed since they were given
// applied. It returns that of the next call, which is zero until a call has found them all in order:
// another change to a stream, made at the same moment, may undo this one.
//
// A node whose own rules are unchanged leaves the shards alone, or it would undo what
// a node with newer rules has done.
func (s *Store) followLongestTTL(ctx context.Context, applied time.Duration) time.Duration {
	wanted := s.LongestTTL()
	if wanted == applied || s.config.History.Size == 0 {
		return applied
	}
	applied = wanted
	for shard := range Shards {
		info, err := s.streamInfo(ctx, s.subjects.shardStream(shard), "")
		if err == nil && info.Config.MaxAge != wanted {
			info.Config.MaxAge, info.Config.Duplicates = wanted, 0 // see keywindow.go
			applied, err = 0, s.updateStream(ctx, info.Config)
		}
		if err != nil {
			s.log.Warn("cannot give the streams the longest history-ttl yet", "cause", err)
			return 0
		}
	}
	return applied
}
