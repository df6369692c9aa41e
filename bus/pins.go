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

// pinShards gives every shard the present interval's pin. Nodes name it alike,
// so it is stored once.
func (b *Bus) pinShards(ctx context.Context) error {
	if b.opts.History.Size == 0 {
		return nil
	}
	name := strconv.FormatInt(time.Now().Truncate(b.pinInterval()).UnixMilli(), 36)
	var pins errgroup.Group
	for shard := range Shards {
		subject := b.subjects.pins(shard) + name
		if last := b.store.shards[shard].pin.Load(); last == nil || *last != subject {
			pins.Go(func() error {
				if _, err := b.shardInfo(ctx, shard, ""); err != nil {
					return err
				}
				return b.pin(ctx, shard, subject)
			})
		}
	}
	return pins.Wait()
}

func (b *Bus) pin(ctx context.Context, shard int, subject string) error {
	_, err := b.writeAndWait(ctx, &nats.Msg{Subject: subject, Header: idHeader(subject), Data: Message{Purge: true}.encode()})
	if err == nil {
		b.store.shards[shard].pin.Store(&subject)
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
