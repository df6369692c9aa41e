package bus

import (
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// sender makes every call that takes the live connection's lock, which nats.go
// holds while it writes. Its queue is bounded by the two gates, and by one
// subscription or question for each room and request.
type sender struct {
	outbound    *flow.Queue[func()]
	unconfirmed *flow.Queue[confirmation]
	subs        subscriptions
	accepted    accepted
}

// confirmation waits until the server has taken all that was sent before it.
type confirmation struct {
	reconnects    uint64 // nats.go's count from before the sending; a later one means that bytes may be lost
	subscriptions uint64 // for a Sync, how many had been made
	moves         uint64 // and how often they had been moved to the wildcards
	// One is set. synced also waits for an answer from each other node, and
	// subscribed does so unless they are all on this node's server.
	sent       func(error)
	synced     func(missing []string, err error)
	subscribed func(error)
}

func (c confirmation) finishSync(missing []string, err error) {
	if c.synced != nil {
		c.synced(missing, err)
	} else {
		c.subscribed(err)
	}
}

func newSender() sender {
	return sender{outbound: flow.NewQueue[func()](), unconfirmed: flow.NewQueue[confirmation]()}
}

func (b *Bus) send() {
	b.outbound.Serve(b.ctx.Done(), func(batch []func()) {
		for _, call := range batch {
			call()
		}
	})
}

// publishLater is for what is not confirmed, because its loss shows as a hole in the beats.
func (b *Bus) publishLater(subject string, payload []byte) {
	b.outbound.Put(func() { _ = b.live.Publish(subject, payload) })
}

// publishMsg never carries a write over to a later connection, behind which the store may be another.
func (b *Bus) publishMsg(msg *nats.Msg, failed func(error)) {
	dials := b.dials.Load()
	b.outbound.Put(func() {
		if b.dials.Load() != dials {
			failed(errLinkBroke)
		} else if err := b.live.PublishMsg(msg); err != nil {
			failed(err)
		}
	})
}

// Alone reports whether this is the only node that can ever be on the bus.
// Nothing need then be sent but what is to be stored.
func (b *Bus) Alone() bool { return b.alone }

// Broadcast sends a message that is not stored to the other nodes that have
// subscribed to room. If it returns no error, done is called once the server
// has the message. It copies m.Data. Callers hold back while [Bus.Full].
func (b *Bus) Broadcast(room string, m Message, done func(error)) error {
	return b.broadcast(b.store.BroadcastSubject(room, m), store.EncodeMessage(m), done)
}

func (b *Bus) broadcast(subject string, payload []byte, done func(error)) error {
	if !b.connected.Load() {
		return store.ErrDisconnected
	}
	charge := len(payload) + store.MessageCharge
	finish := func(err error) {
		if err == nil {
			b.unstored.Complete(charge)
		} else {
			b.unstored.Done(charge)
		}
		done(store.Unavailable(err))
	}
	b.unstored.Add(charge)
	b.outbound.Put(func() {
		reconnects := b.live.Stats().Reconnects
		if err := b.live.Publish(subject, payload); err != nil {
			finish(err)
			return
		}
		b.unconfirmed.Put(confirmation{reconnects: reconnects, sent: finish})
	})
	return nil
}

// Full reports whether publishers should hold back, because so much awaits its
// confirmation. What is stored and what is not have a limit each.
func (b *Bus) Full(stored bool) bool { return b.gate(stored).Full() }

// WhenOpen calls proceed once [Bus.Full] is false, which may be now.
func (b *Bus) WhenOpen(stored bool, proceed func()) { b.gate(stored).WhenOpen(proceed) }

func (b *Bus) gate(stored bool) *flow.Gate {
	if stored {
		return b.store.Writes()
	}
	return &b.unstored.Gate
}

// Sync calls done on the receiver, once the subscriptions made so far hold on
// every node, and all that other nodes had sent until now has been received. A
// node that does not answer within a second is named as missing; [Handler.Missed]
// follows when it is heard again. Calls that come together share a round trip.
func (b *Bus) Sync(done func(missing []string, err error)) {
	b.confirmSubscriptions(confirmation{synced: done})
}

func init() {
	bushooks.Broadcast = func(bus any, subject string, payload []byte, done func(error)) error {
		return bus.(*Bus).broadcast(subject, payload, done)
	}
	bushooks.AwaitSubscriptions = func(bus any, done func(error)) {
		bus.(*Bus).confirmSubscriptions(confirmation{subscribed: done})
	}
}

func (b *Bus) confirmSubscriptions(c confirmation) {
	b.outbound.Put(func() {
		c.reconnects, c.subscriptions, c.moves = b.live.Stats().Reconnects, b.subs.made, b.subs.moves
		b.unconfirmed.Put(c)
	})
}

var errLinkBroke = errors.New("the link to NATS broke")

func (b *Bus) confirm() {
	b.unconfirmed.Serve(b.ctx.Done(), func(batch []confirmation) {
		err := store.ErrDisconnected
		if b.connected.Load() {
			err = b.live.FlushTimeout(linkTimeout)
		}
		reconnects := b.live.Stats().Reconnects
		var syncs []confirmation
		for _, c := range batch {
			outcome := err
			if err == nil && c.reconnects != reconnects {
				outcome = errLinkBroke
			}
			switch {
			case c.sent != nil:
				c.sent(outcome)
			case outcome != nil:
				b.tasks.Put(func() { c.finishSync(nil, store.Unavailable(outcome)) })
			default:
				syncs = append(syncs, c)
			}
		}
		if len(syncs) > 0 {
			b.checkSubscriptions(syncs[len(syncs)-1])
			b.finishSyncs(syncs)
		}
	})
}

// finishSyncs runs on the confirmer, after a flush. A subscription that the server has taken holds
// for all of that server's clients. Other servers learn of it later, but before they get a
// question that was sent after it.
func (b *Bus) finishSyncs(syncs []confirmation) {
	oneServer := b.peers.allOn(b.live.ConnectedServerId())
	var asking []confirmation
	for _, c := range syncs {
		switch {
		case c.synced != nil || !oneServer:
			asking = append(asking, c)
		case c.moves != b.accepted.moves:
			b.confirmSubscriptions(c) // the flush did not cover the move to the wildcards
		default:
			b.tasks.Put(func() { c.subscribed(nil) })
		}
	}
	if len(asking) > 0 {
		b.Ask(Question{Wait: syncWait, Done: func(missing []string) {
			for _, c := range asking {
				c.finishSync(missing, nil)
			}
		}})
	}
}
