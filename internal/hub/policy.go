package hub

import (
	"context"
	"math"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// A room hears its messages through its history or through a subscription, whichever its
// policy needs. When the policy changes, the room gains the other source and keeps both until
// its last member leaves, since other nodes change theirs earlier or later. Each message is
// then taken from one of them: a stored one from the history, any other from the subscription.

// ChangePolicy makes open rooms ready for another policy, and then calls commit, after which
// [Options.Policy] must agree with it. rules is the new [Options.Rules]. Calls must not overlap.
func (h *Hub) ChangePolicy(ctx context.Context, next func(room string) event.Policy, rules string, commit func()) error {
	h.nextPolicy.Store(&next)
	defer h.nextPolicy.Store(nil)
	if h.history != nil && rules != *h.rules.Swap(&rules) {
		if err := h.addSources(ctx, next); err != nil {
			return err
		}
	}
	commit()
	store.Of(h.bus).RetentionChanged()
	_, err := h.Visit(ctx, h.Clients(), func(c *Client) bool {
		for _, m := range c.memberships {
			m.applyPolicy()
		}
		return true
	})
	return err
}

// sourcesFor says what a room that is being opened needs, also for a policy that is about to apply.
func (h *Hub) sourcesFor(name string) (history, subscription bool) {
	next := h.nextPolicy.Load() // first, because it is cleared once the policy has changed
	now := h.Policy(name).History
	soon := now
	if next != nil && h.history != nil {
		soon = (*next)(name).History
	}
	return now || soon, (!now || !soon) && !h.bus.Alone()
}

// addSources returns when every open room has the source that next needs, and all
// nodes that answer know that this one's rules have changed.
func (h *Hub) addSources(ctx context.Context, next func(room string) event.Policy) error {
	var needHistory, subscribed []*room
	h.rooms.each(func(r *room) {
		if next(r.name()).History {
			if r.history() == nil {
				needHistory = append(needHistory, r)
			}
			return
		}
		h.rooms.whileOpen(r, func() {
			if r.subscription == nil && !h.bus.Alone() {
				r.subscription, subscribed = h.bus.Subscribe(r.name(), r.receive), append(subscribed, r)
			}
		})
	})
	// The switch is made on the receiver, and so between two messages. If the link
	// to NATS is down, its return has the members told of a gap.
	return flow.Await(ctx, func(done func()) {
		bushooks.AnnounceRules(h.bus, func() {
			for _, r := range subscribed {
				r.subscribed = true
			}
			for _, r := range needHistory {
				h.rooms.whileOpen(r, func() { r.stored.Store(h.history.Open(r.name(), r.members.Emit)) })
			}
			done()
		})
	})
}

// whileOpen calls change unless the room has closed, and keeps it from closing meanwhile.
func (t *roomTable) whileOpen(r *room, change func()) {
	part := t.part(r.name())
	part.mu.Lock()
	defer part.mu.Unlock()
	if r.memberships > 0 {
		change()
	}
}

// applyPolicy ends what the room's policy no longer allows the member.
func (m *membership) applyPolicy() {
	m.showStatus(m.admitted())
	if m.Watching() && !m.aliased && !m.client.hub.Policy(m.room.name()).Presence {
		m.watch(false)
	}
}

// Clients returns all of the node's clients, in order.
func (h *Hub) Clients() []*Client { return h.ClientsFrom(0, math.MaxInt) }

// Member returns the connection behind the client.
func (c *Client) Member() Member { return c.member }
