package store

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// A checkpoint is an empty record on a subject of its own. While it is there, a busy room
// that sheds old messages cannot move its stream's first sequence number. That
// number then moves only by age or by bytes, and so tells a quiet room whether
// it can have lost anything.

func (s *Store) checkpointInterval() time.Duration {
	const mostKept = 2000
	return max(min(time.Minute, s.config.History.TTL/4), s.LongestTTL()/mostKept)
}

// checkpoint is the latest that this node has asked for in one shard.
type checkpoint struct {
	Position
	subject string
	madeAt  time.Time
	// renewal is the interval for which it stands, which may be a later one than its own.
	renewal time.Time
}

// checkpointShards gives every shard the present interval's checkpoint. Nodes name it alike,
// so it is stored once. A shard that ends in a checkpoint is left at rest while that is
// young, because any write has the server load up to 8 MiB of it.
func (s *Store) checkpointShards(ctx context.Context) error {
	if s.config.History.Size == 0 {
		return nil
	}
	interval := time.Now().Truncate(s.checkpointInterval())
	var writes errgroup.Group
	for shard := range Shards {
		state := &s.shards[shard]
		last := state.checkpoint.Load()
		if last != nil && last.renewal.Equal(interval) {
			continue
		}
		writes.Go(func() error {
			if _, err := s.shardInfo(ctx, shard, ""); err != nil {
				return err
			}
			if last == nil || last.Position != state.reached() || time.Since(last.madeAt) >= s.config.History.TTL/4 {
				return s.writeCheckpoint(ctx, shard, strconv.FormatInt(interval.UnixMilli(), 36))
			}
			state.checkpoint.CompareAndSwap(last, &checkpoint{last.Position, last.subject, last.madeAt, interval})
			return nil
		})
	}
	return writes.Wait()
}

func (s *Store) writeCheckpoint(ctx context.Context, shard int, name string) error {
	state, subject, now := &s.shards[shard], s.subjects.checkpoints(shard)+name, time.Now()
	seq, err := s.writeAndWait(ctx, &nats.Msg{Subject: subject, Header: idHeader(subject), Data: EncodeMessage(Message{Purge: true})})
	if err == nil {
		state.checkpoint.Store(&checkpoint{Position{Epoch: state.reached().Epoch, Seq: seq}, subject, now, now.Truncate(s.checkpointInterval())})
	}
	return err
}

// ProveEnd makes sure that later surveys of a shard include all that was stored
// before the call. A leader that has been cut off answers reads for some seconds
// as if nothing had happened since, but it cannot get a write acknowledged.
func (s *Store) ProveEnd(ctx context.Context, shard int) (end uint64, err error) {
	state := &s.shards[shard]
	epoch, onlyOne := state.reached().Epoch, nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	seq, err := s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.checkpoints(shard) + "proof", Header: onlyOne, Data: EncodeMessage(Message{Purge: true})})
	state.saw(Position{Epoch: epoch, Seq: seq})
	return seq, err
}
