package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
)

// shardState is what this node remembers of one shard.
type shardState struct {
	end        atomic.Pointer[Position] // the furthest that it is known to have been
	checkpoint atomic.Pointer[checkpoint]
	fill       atomic.Pointer[fill]
}

// fill is what a shard held when it was last asked.
type fill struct {
	end          Position
	first, bytes uint64
}

func (s *shardState) reached() Position {
	if end := s.end.Load(); end != nil {
		return *end
	}
	return Position{}
}

// saw only moves forward, and within the epoch.
func (s *shardState) saw(p Position) {
	for end := s.end.Load(); end != nil && end.Epoch == p.Epoch && end.Seq < p.Seq; end = s.end.Load() {
		s.end.CompareAndSwap(end, &p)
	}
}

// epochOf changes when a stream is made anew or given a new generation, and
// survives restarts and elections. With replicas it goes by the random name of
// their group, because in NATS 2.11 they can disagree on the time of creation.
func epochOf(info *jetstream.StreamInfo) uint64 {
	var origin any = info.Created.UnixNano()
	if info.Config.Replicas > 1 && info.Cluster != nil && info.Cluster.RaftGroup != "" {
		origin = info.Cluster.RaftGroup
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, info.Config.Name, " ", origin, " ", info.Config.Metadata[generationKey])
	return hash.Sum64()
}

// shardInfo refuses an answer that is shorter than an earlier one. With
// replicas, it comes from a leader that has been deposed. Without, the server
// has lost messages and will reuse their numbers. That calls for a new timeline,
// which is the follower's to begin, or in format 1 for a new epoch.
func (s *Store) shardInfo(ctx context.Context, shard int, subject string) (*jetstream.StreamInfo, error) {
	state := &s.shards[shard]
	known := state.reached()
	info, err := s.streamInfo(ctx, s.subjects.shardStream(shard), subject)
	if err != nil {
		return nil, err
	}
	end := Position{Epoch: epochOf(info), Seq: info.State.LastSeq}
	if end.Epoch != known.Epoch || end.Seq >= known.Seq {
		if state.saw(end); end.Epoch != state.reached().Epoch {
			state.end.Store(&end)
		}
		state.fill.Store(&fill{end, info.State.FirstSeq, info.State.Bytes})
		return info, nil
	}
	if info.Config.Replicas == 1 && (formatOf(&info.Config) == firstFormat || s.follower == nil) {
		s.log.Error("the store has lost messages that it had acknowledged; earlier cursors will not resume", "stream", info.Config.Name)
		info.Config.Metadata[generationKey] = rand.Text()
		if _, err := s.js.UpdateStream(ctx, info.Config); err != nil {
			return nil, Unavailable(err)
		}
		state.checkpoint.Store(nil)
	}
	return nil, errStale
}

// Saw notes that a shard has reached a position, so that an answer which falls short of it is not believed.
func (s *Store) Saw(shard int, p Position) { s.shards[shard].saw(p) }
