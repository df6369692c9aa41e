package bus

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// A pin is a marker on a subject of its own. While it is there, a busy room
// that sheds old messages cannot move its stream's first sequence number. That
// number then moves only by age or by bytes, and so tells a quiet room whether
// it can have lost anything.

func (b *Bus) pinInterval() time.Duration { return min(time.Minute, b.opts.History.TTL/4) }

// pin is the latest that this node has asked for in one shard.
type pin struct {
	Position
	subject string
	madeAt  time.Time
	// renewal is the interval for which it stands, which may be a later one than its own.
	renewal time.Time
}

// pinShards gives every shard the present interval's pin. Nodes name it alike,
// so it is stored once. A shard that ends in a pin is left at rest while that is
// young, because any write has the server load up to 8 MiB of it.
func (b *Bus) pinShards(ctx context.Context) error {
	if b.opts.History.Size == 0 {
		return nil
	}
	interval := time.Now().Truncate(b.pinInterval())
	var pins errgroup.Group
	for shard := range Shards {
		state := &b.store.shards[shard]
		last := state.pin.Load()
		if last != nil && last.renewal.Equal(interval) {
			continue
		}
		pins.Go(func() error {
			if _, err := b.shardInfo(ctx, shard, ""); err != nil {
				return err
			}
			if last == nil || last.Position != state.reached() || time.Since(last.madeAt) >= b.opts.History.TTL/4 {
				return b.pin(ctx, shard, strconv.FormatInt(interval.UnixMilli(), 36))
			}
			state.pin.CompareAndSwap(last, &pin{last.Position, last.subject, last.madeAt, interval})
			return nil
		})
	}
	return pins.Wait()
}

func (b *Bus) pin(ctx context.Context, shard int, name string) error {
	state, subject, now := &b.store.shards[shard], b.subjects.pins(shard)+name, time.Now()
	seq, err := b.writeAndWait(ctx, &nats.Msg{Subject: subject, Header: idHeader(subject), Data: Message{Purge: true}.encode()})
	if err == nil {
		state.pin.Store(&pin{Position{state.reached().Epoch, seq}, subject, now, now.Truncate(b.pinInterval())})
	}
	return err
}

// ProveEnd makes sure that later surveys of a shard include all that was stored
// before the call. A leader that has been cut off answers reads for some seconds
// as if nothing had happened since, but it cannot get a write acknowledged.
func (b *Bus) ProveEnd(ctx context.Context, shard int) error {
	state := &b.store.shards[shard]
	epoch, onlyOne := state.reached().Epoch, nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	seq, err := b.writeAndWait(ctx, &nats.Msg{Subject: b.subjects.pins(shard) + "proof", Header: onlyOne, Data: Message{Purge: true}.encode()})
	state.saw(Position{epoch, seq})
	return err
}
