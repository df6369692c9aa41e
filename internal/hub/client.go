package hub

import (
	"cmp"
	"context"
	"errors"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/poller"
)

// Client is a signed-in connection. Any goroutine may call ID and Number, and User unless
// it is ever renamed.
type Client struct {
	hub         *Hub
	member      Member
	output      fanout.Output
	conn        *poller.Conn
	memberships []*membership // sorted by room

	number      uint64
	connectedAt int64 // Unix milliseconds
	user, info  string
	issuedAt    int64

	reading     uint8 // how many of its replays await the store
	replaysWait bool  // for the queue to empty
	pageWaits   bool  // so does a page of history or presence
	stuck       bool  // it has kept a batch waiting and not caught up since
	getsState   bool  // of some room
	closed      bool
}

func (c *Client) queue() *fanout.LoopQueue { return c.hub.queues[c.conn.Loop().Index()] }

// ID is unique in the cluster. Those of one node sort in the order of arrival.
func (c *Client) ID() string { return c.hub.ClientID(c.number) }

// Number counts the node's clients in the order of arrival.
func (c *Client) Number() uint64 { return c.number }

// User returns the client's user id.
func (c *Client) User() string { return c.user }

// Renew takes a new token of the same user. Its error is an [event.Dismissal].
func (c *Client) Renew(who event.Identity) error {
	if err := c.hub.Bans.Check(who); err != nil {
		return err
	}
	c.issuedAt = who.IssuedAt
	c.changeInfo(who.Info)
	return nil
}

// SetEncoder changes how the client is told of events from now on.
func (c *Client) SetEncoder(encoder *event.Encoder) {
	c.output.Encoder = encoder
	for _, m := range c.memberships {
		m.SetEncoder(encoder)
	}
	if c.getsState {
		for _, m := range c.states()[c].byRoom {
			m.SetEncoder(encoder)
		}
	}
}

// Rooms returns those that the client joined by its own right, in order.
func (c *Client) Rooms() (rooms []string) {
	for _, m := range c.memberships {
		if !m.added {
			rooms = append(rooms, m.room.name())
		}
	}
	return rooms
}

// Flush delivers at once what is due on the client's loop in this turn.
func (c *Client) Flush() { c.queue().Flush() }

// AfterDeliveries calls then, at once unless the loop is behind, when the client
// has been sent all messages that reached this node before the call.
func (c *Client) AfterDeliveries(then func()) {
	if q := c.queue(); q.Flush() {
		then()
	} else {
		q.After(func() {
			q.Flush()
			then()
		})
	}
}

// Tell delivers an event to this client alone, unless it has been closed.
func (c *Client) Tell(e *event.Event) {
	if !c.closed {
		c.queue().Send(c.output, e)
	}
}

// Leave does nothing if the client is not in the room.
func (c *Client) Leave(room string) {
	if m := c.in(room); m != nil {
		m.CatchUp()
		m.end()
	}
}

// Remove is Leave by the server's will, of which the member is told. It reports
// whether the client was in the room.
func (c *Client) Remove(room, reason string) bool {
	m := c.in(room)
	admitted := m != nil && m.admitted()
	if c.Leave(room); admitted {
		c.Tell(&event.Event{Kind: event.Left, Room: room, Reason: reason})
	}
	return admitted
}

// Dismiss asks the connection to close. Unless the node is only draining, which
// lets it finish its requests, the client is taken out at once, so that no
// listing made afterwards shows it.
func (c *Client) Dismiss(why event.Dismissal) {
	c.Flush()
	if c.member.Dismiss(why); why.Cause != event.Draining {
		c.Close()
	}
}

// Close leaves all rooms.
func (c *Client) Close() {
	if c.closed {
		return
	}
	c.closed = true
	for len(c.memberships) > 0 {
		c.memberships[len(c.memberships)-1].end()
	}
	c.forgetStatus()
	c.hub.clients.remove(c)
	c.hub.Presence.CountUser(c.user, false)
}

// mayUse keeps a client out of a room that it is banned from.
func (c *Client) mayUse(room string) error {
	if c.closed {
		return ErrClosed
	}
	if alias := c.UserIn(room); alias != c.user {
		return cmp.Or(c.hub.Bans.CheckRoom(room, alias), c.hub.Bans.CheckRoom(room, c.user))
	}
	return c.hub.Bans.CheckRoom(room, c.user)
}

// enforceBan applies what the bans now say of a user, in a room or in the whole gateway.
func (h *Hub) enforceBan(ctx context.Context, user, room string) error {
	_, err := h.Visit(ctx, h.ClientsOf(user), func(c *Client) bool {
		if room != "" {
			return c.mayUse(room) != nil && c.Remove(room, "banned")
		}
		why, refused := errors.AsType[event.Dismissal](h.Bans.Check(event.Identity{User: user, IssuedAt: c.issuedAt}))
		if why.Cause == event.Revoked {
			why.Cause = event.Kicked
		}
		if refused {
			c.Dismiss(why)
		}
		return refused
	})
	return err
}

// onLoop adapts a callback so that any goroutine may call it.
func onLoop[T any](c *Client, done func(T, error)) func(T, error) {
	return func(result T, err error) { c.conn.Post(func() { done(result, err) }) }
}
