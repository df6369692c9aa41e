package hub

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	maxKey = 200
	// maxPublishWait is about how long a backend's single publish may wait for the bus or a loop.
	maxPublishWait = 3 * time.Second
	// publishQuantum is how much a client may publish in one turn while the store is behind.
	publishQuantum = 12 * store.MessageCharge
)

var errOverloaded = event.Unavailable.Errorf("this node has more to publish than it can pass on; the message was not published")

// Publication is a message to be published.
type Publication struct {
	Room string
	// Data is borrowed until the call that takes it returns.
	Data []byte
	// Binary says that Data is bytes, and not JSON.
	Binary bool
	// Slot, if set, makes Data that slot's value, and no message. JSON's null clears the slot.
	Slot string
	// Key makes a retry safe for whatever is stored.
	Key string
	// Volatile is never stored, and is dropped for a member that is behind.
	Volatile bool
	// User is who it appears to be from. A client's own id replaces it.
	User string
	// ConfirmWithin asks for a member's confirmation in that time. It is only for the backend.
	ConfirmWithin time.Duration
	// Except is the tag of a connection that is not to get it, or zero.
	Except uint64
}

// Receipt is given to [Options.Stored].
type Receipt struct {
	Message *event.Event
	// FromClient is false for the backend's messages.
	FromClient bool
	// Took is the time from the publish to the store's acknowledgement.
	Took time.Duration
	// Key is the publisher's, if it gave one.
	Key string
}

// Check says what is wrong with a publication's form.
func (h *Hub) Check(p Publication) error {
	if err := names.CheckRoom(p.Room); err != nil {
		return event.AsBadRequest(err)
	}
	if p.User != "" {
		if err := names.CheckUser(p.User); err != nil {
			return event.AsBadRequest(err)
		}
	}
	if p.Slot != "" {
		if err := names.CheckSlot(p.Slot); err != nil {
			return event.AsBadRequest(err)
		}
	}
	if len(p.Key) > maxKey {
		return event.BadRequest.Errorf("a key has at most %d bytes, not %d", maxKey, len(p.Key))
	}
	return h.CheckData(p.Data, p.Binary)
}

// CheckData says why a message cannot have some data. Binary data may be empty.
func (h *Hub) CheckData(data []byte, binary bool) error {
	switch {
	case len(data) == 0 && !binary:
		return event.BadRequest.Errorf(`"data" is missing`)
	case len(data) > h.opts.MaxData:
		return event.TooLarge.Errorf(`"data" may have at most %d bytes, not %d`, h.opts.MaxData, len(data))
	case binary && len(data) > h.maxBinary():
		return event.TooLarge.Errorf(`binary "data" may have at most %d bytes, not %d, so that its base64 fits --client-queue`, h.maxBinary(), len(data))
	case binary:
		return store.Of(h.bus).CheckUpgraded("binary messages")
	}
	return nil
}

// maxBinary keeps one message in base64, with the rest of its push, from filling a client's queue.
func (h *Hub) maxBinary() int {
	const envelope = 2 << 10
	return (h.opts.MaxQueue - envelope) / 4 * 3
}

// Publish calls done, perhaps before it returns, once the message is stored, or
// else once the bus has it. p must have passed [Hub.Check]. If the bus or a loop
// is then behind, the client's connection is paused until it has caught up.
func (c *Client) Publish(p Publication, done func(cursor string, err error)) {
	h := c.hub
	if err := c.mayUse(p.Room); err != nil {
		done("", err)
		return
	}
	p.User, p.ConfirmWithin = c.UserIn(p.Room), 0
	stored := h.Stores(p)
	if pending, err := h.publish(p, stored, c.keyScope(), onLoop(c, done)); !pending {
		done("", err)
	}
	if stored && p.Slot == "" {
		h.pausedForStore[c.conn.Loop().Index()].Added(c.conn, len(p.Data)+store.MessageCharge)
		if gate := h.loopCongestion(p.Room); gate != nil {
			c.pauseUntil(gate.WhenOpen)
		}
	} else if whenOpen := h.congestion(p, stored); whenOpen != nil {
		c.pauseUntil(whenOpen)
	}
}

func (c *Client) pauseUntil(whenOpen func(proceed func())) {
	c.conn.Pause()
	whenOpen(func() { c.conn.Post(c.conn.Resume) })
}

// PublishAfterClose is for a publish that a client made, as p.User, before it closed its connection. There is
// nobody left to answer or to pause, so the message is dropped if the bus or a loop is behind.
func (c *Client) PublishAfterClose(p Publication) {
	h, stored := c.hub, c.hub.Stores(p)
	if h.Bans.Check(c.Identity()) == nil && h.Bans.CheckRoom(p.Room, p.User) == nil && h.congestion(p, stored) == nil {
		_, _ = h.publish(p, stored, c.keyScope(), func(string, error) {})
	}
}

func (c *Client) keyScope() string {
	if names.IsAnonymous(c.user) {
		return "anonymous" // their ids change with every connection, and a retry needs a new one
	}
	return "user " + c.user
}

// backendScope keeps the backend's keys apart from all users'.
const backendScope = "backend"

// Publish is [Client.Publish] for the backend, and checks p itself. If ctx ends
// first, the outcome is unknown.
func (h *Hub) Publish(ctx context.Context, p Publication) (cursor string, err error) {
	return flow.Result(ctx, func(done func(string, error)) {
		stored := h.Stores(p)
		line, gate := h.heldBack[stored], h.loopCongestion(p.Room)
		if gate != nil {
			line = h.heldForLoop[gate] // so that it holds up no room on other loops
		}
		if !line.Idle() || gate != nil || h.bus.Full(stored) {
			if line.Wait(ctx) != nil {
				done("", errOverloaded)
				return
			}
			defer line.Done()
		}
		h.submit(ctx, p, done)
	})
}

// submit waits only while the bus or a loop is behind, so that many can be in
// flight, and they keep their order. done is called once, perhaps before it
// returns, and must not wait.
func (h *Hub) submit(ctx context.Context, p Publication, done func(cursor string, err error)) {
	stored := h.Stores(p)
	err := cmp.Or(h.Check(p), h.CheckReady())
	if err == nil {
		err = h.admitConfirmation(ctx, p)
	}
	for whenOpen := h.congestion(p, stored); whenOpen != nil && err == nil; whenOpen = h.congestion(p, stored) {
		err = flow.Await(ctx, whenOpen)
	}
	pending := false
	if err == nil {
		pending, err = h.publish(p, stored, backendScope, done)
	}
	if !pending {
		done("", err)
	}
}

// Stores reports whether a publication would be stored.
func (h *Hub) Stores(p Publication) bool {
	return !p.Volatile && (p.Slot != "" || h.Policy(p.Room).History)
}

// congestion returns nil, unless a publisher has to hold back for the bus or for a
// loop that has members of the room. Then its result calls proceed when that is over.
func (h *Hub) congestion(p Publication, stored bool) (whenOpen func(proceed func())) {
	if p.Slot != "" && h.state.Queued().Full() {
		return h.state.Queued().WhenOpen
	}
	if h.bus.Full(stored) {
		return func(proceed func()) { h.bus.WhenOpen(stored, proceed) }
	}
	if gate := h.loopCongestion(p.Room); gate != nil {
		return gate.WhenOpen
	}
	return nil
}

func (h *Hub) loopCongestion(room string) *flow.Gate {
	if !slices.ContainsFunc(h.queues, (*fanout.LoopQueue).Congested) {
		return nil
	}
	if r := h.rooms.find(room); r != nil {
		return r.members.Congestion()
	}
	return nil
}

// publish reports whether it is going to call done, from any goroutine.
func (h *Hub) publish(p Publication, stored bool, scope string, done func(string, error)) (pending bool, err error) {
	if p.Slot != "" {
		h.setSlot(p, scope, done)
		return true, nil
	}
	now := time.Now()
	m := bus.Message{User: p.User, Data: p.Data, Binary: p.Binary, Except: p.Except, Time: now.UnixMilli(), Volatile: p.Volatile}
	if stored {
		err = h.store(p, m, scope, now, done)
		return err == nil, err
	}
	if pending = !h.bus.Alone(); pending {
		if err = h.bus.Broadcast(p.Room, m, func(err error) { done("", err) }); err != nil {
			return false, err
		}
	}
	h.counts.countPublish(len(p.Data), false)
	if r := h.rooms.find(p.Room); r != nil {
		m.Data = bytes.Clone(m.Data)
		r.emitUnstored(m)
	}
	return pending, nil
}

func (h *Hub) store(p Publication, m bus.Message, scope string, began time.Time, done func(string, error)) error {
	key := p.Key
	if p.Key != "" {
		p.Key = scope + "\x00" + p.Key
	}
	if p.ConfirmWithin != 0 {
		m.ConfirmMS, done = uint32(p.ConfirmWithin.Milliseconds()), h.afterConfirmationIsSaved(p.Room, done)
	}
	if h.opts.Stored != nil {
		m.Data = bytes.Clone(m.Data)
	}
	return h.history.Append(p.Room, m, p.Key, func(e *event.Event, err error) {
		if err != nil {
			done("", err)
			return
		}
		h.counts.countPublish(len(m.Data), true)
		if h.opts.Stored == nil {
			done(e.Cursor, nil)
			return
		}
		h.opts.Stored(Receipt{e, scope != backendScope, time.Since(began), key}, func(err error) { done(e.Cursor, err) })
	})
}
