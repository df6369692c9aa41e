package bus

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// A node subscribes to each of its rooms without history, so that it gets no others. An external
// NATS may limit a connection's subscriptions, and tells neither the limit nor
// which one it refused. From the first refusal on, new rooms therefore share two
// wildcard subscriptions, and the receiver drops what nobody here wants.

// Subscription is this node's interest in one subject.
type Subscription struct {
	bus     *Bus
	subject string
	take    func(*nats.Msg) error
	// shared says that its messages are the wildcard's copies.
	shared atomic.Bool
}

// subscriptions is what NATS has been asked for. The sender owns it once the bus has started.
type subscriptions struct {
	// fixed last as long as the connection. wildcards start as subjects that
	// nobody publishes to, which keeps their places within any limit.
	fixed, wildcards []*nats.Subscription
	own              map[*Subscription]ownSubscription
	made             uint64 // how many of those there have been
	sharing          bool
	moves            uint64 // calls of shareSubscriptions
}

type ownSubscription struct {
	*nats.Subscription
	number uint64
}

// accepted is what NATS is known to have said of the subscriptions. The confirmer owns it.
type accepted struct {
	reconnects uint64 // nats.go's count at the time; it sends them all again on a new connection
	upTo       uint64 // the number of the last that was taken
	refused    bool   // a later one was not, and has been dealt with
	moves      uint64 // calls of shareSubscriptions that have been queued
}

// subscribeAtStart fails if NATS does not allow the subscriptions that every node needs.
func (b *Bus) subscribeAtStart() error {
	b.subs.own = map[*Subscription]ownSubscription{}
	everyNode, thisNode := b.subjects.EveryNode(), b.subjects.Node(uint64(b.id))
	notes := &Subscription{take: b.takeNote}
	b.routes[everyNode], b.routes[thisNode] = notes, notes
	b.subs.fixed = b.listen(everyNode, thisNode, b.ackPrefix+"*", b.subjects.Live()+">")
	b.subs.wildcards = b.listen(b.subjects.Room("")+"~", b.subjects.Presence("")+"~")
	if err := b.live.FlushTimeout(linkTimeout); err != nil {
		return fmt.Errorf("%s does not answer: %w", b.serverName(), err)
	}
	switch err := b.live.LastError(); {
	case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
		return fmt.Errorf("%s has a max_subscriptions below the %d that Roomcast needs", b.serverName(), len(b.subs.fixed)+len(b.subs.wildcards))
	case errors.Is(err, nats.ErrPermissionViolation):
		return fmt.Errorf("%s must allow subscriptions to %s.>: %w", b.serverName(), b.opts.Namespace, err)
	}
	return nil
}

func (b *Bus) listen(subjects ...string) (made []*nats.Subscription) {
	for _, subject := range subjects {
		// It only fails on a closed connection. While reconnecting, nats.go keeps it for later.
		if s, err := b.live.ChanSubscribe(subject, b.inbox); err == nil {
			made = append(made, s)
		}
	}
	return made
}

func unsubscribe(all []*nats.Subscription) (subjects []string) {
	for _, s := range all {
		subjects = append(subjects, s.Subject)
		_ = s.Unsubscribe()
	}
	return subjects
}

func (b *Bus) subscribe(subject string, take func(*nats.Msg) error) *Subscription {
	s := &Subscription{bus: b, subject: subject, take: take}
	b.routesMu.Lock()
	b.routes[subject] = s
	b.routesMu.Unlock()
	b.outbound.Put(func() {
		if b.subs.sharing {
			s.shared.Store(true)
		} else if made := b.listen(subject); made != nil {
			b.subs.made++
			b.subs.own[s] = ownSubscription{made[0], b.subs.made}
		}
	})
	return s
}

// Cancel ends the subscription, if s is not nil. A call that has begun may still finish.
func (s *Subscription) Cancel() {
	if s == nil {
		return
	}
	b := s.bus
	b.routesMu.Lock()
	delete(b.routes, s.subject)
	b.routesMu.Unlock()
	b.outbound.Put(s.dropOwn)
}

func (s *Subscription) dropOwn() {
	if own, found := s.bus.subs.own[s]; found {
		_ = own.Unsubscribe()
		delete(s.bus.subs.own, s)
	}
}

// hearAllRooms runs on the sender.
func (b *Bus) hearAllRooms(wanted bool) {
	if b.subs.sharing || len(b.subs.wildcards) == 0 {
		return
	}
	subject := b.subjects.Room("") + "~"
	if wanted {
		subject = b.subjects.Room("") + "*"
	}
	unsubscribe(b.subs.wildcards[:1])
	b.subs.wildcards = append(b.listen(subject), b.subs.wildcards[1:]...)
}

// wants picks one copy of a message that may come both by a wildcard and by the room's own subscription.
func (s *Subscription) wants(msg *nats.Msg) bool {
	return s.shared.Load() == (msg.Sub.Subject != msg.Subject)
}

// checkSubscriptions runs on the confirmer, after a flush that followed c. Any
// refusal came before the flush's answer, and nats.go keeps it until it
// reconnects. The cure is queued ahead of the question that completes a Sync.
func (b *Bus) checkSubscriptions(c confirmation) {
	a, refusal := &b.accepted, b.live.LastError()
	reconnected := a.reconnects != c.reconnects
	switch {
	case refusal == nil:
		*a = accepted{reconnects: c.reconnects, upTo: c.subscriptions, moves: a.moves}
	case errors.Is(refusal, nats.ErrMaxSubscriptionsExceeded) && (reconnected || !a.refused):
		if a.reconnects, a.refused = c.reconnects, true; reconnected {
			a.upTo = 0
		}
		a.moves++
		upTo := a.upTo
		b.outbound.Put(func() { b.shareSubscriptions(upTo, reconnected) })
	}
}

// shareSubscriptions moves those after a number to the wildcards. The rooms among
// them are still waiting for their Sync, and so lose nothing. After a reconnect,
// NATS may have refused any, the fixed ones too.
func (b *Bus) shareSubscriptions(after uint64, reconnected bool) {
	b.log.Warn("reached the max_subscriptions of NATS; until it restarts, this node gets the traffic of all rooms and picks out its own")
	b.subs.moves++
	missed := reconnected
	for s, own := range b.subs.own {
		if own.number > after {
			s.dropOwn()
			s.shared.Store(true)
			missed = missed || strings.HasPrefix(s.subject, b.subjects.Presence(""))
		}
	}
	unsubscribe(b.subs.wildcards)
	if reconnected {
		b.subs.fixed = b.listen(unsubscribe(b.subs.fixed)...)
	}
	b.subs.wildcards, b.subs.sharing = b.listen(b.subjects.Room("")+"*", b.subjects.Presence("")+"*"), true
	if missed {
		b.reportMiss()
	}
}
