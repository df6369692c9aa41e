package rooms

import (
	"cmp"
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/names"
)

// What the backend does to connections that are there now, on every node.
var (
	directCall = call[directOrder, int]{"direct", callWait, (*Hub).directHere}
	kickCall   = call[kickOrder, int]{"kick", callWait, (*Hub).kickHere}
	// Opening a room may itself wait for a node that is missing.
	seatCall = call[seatOrder, int]{"seat", 2 * callWait, (*Hub).seatHere}
)

type directOrder struct {
	User string
	Data []byte
	Time int64
}

// SendDirect gives a [Direct] event to all of a user's connections. It is not stored.
func (h *Hub) SendDirect(ctx context.Context, user string, data []byte) (Outcome, error) {
	if err := cmp.Or(badRequest(names.CheckUser(user)), h.checkData(data)); err != nil {
		return Outcome{}, err
	}
	return outcomeOf(directCall.ask(ctx, h, directOrder{user, data, time.Now().UnixMilli()})), nil
}

func (h *Hub) directHere(ctx context.Context, order directOrder) (int, error) {
	e := &Event{Kind: Direct, Data: order.Data, Time: order.Time}
	return h.visit(ctx, h.clients.of(order.User), func(c *Client) bool {
		c.Flush()
		c.tell(e)
		return true
	})
}

type kickOrder struct {
	User, ID string
}

var kicked = Dismissal{Kicked, "kicked"}

// KickUser closes all of a user's connections.
func (h *Hub) KickUser(ctx context.Context, user string) (Outcome, error) {
	if err := names.CheckUser(user); err != nil {
		return Outcome{}, badRequest(err)
	}
	return outcomeOf(kickCall.ask(ctx, h, kickOrder{User: user})), nil
}

// Kick closes one connection, if it is there.
func (h *Hub) Kick(ctx context.Context, id string) Outcome {
	return outcomeOf(kickCall.ask(ctx, h, kickOrder{ID: id}))
}

func (h *Hub) kickHere(ctx context.Context, order kickOrder) (int, error) {
	clients := h.clientWithID(order.ID)
	if order.User != "" {
		clients = h.clients.of(order.User)
	}
	return h.visit(ctx, clients, func(c *Client) bool { return c.dismiss(kicked) })
}

// dismiss takes the client out at once, so that no listing made afterwards shows it.
func (c *Client) dismiss(why Dismissal) bool {
	c.Flush()
	c.member.Dismiss(why)
	c.Close()
	return true
}

type seatOrder struct {
	Room, User string
	Remove     bool
}

// AddMember puts a user's connections into a room, whatever their rights, until
// they end or leave. It does not get past a ban.
func (h *Hub) AddMember(ctx context.Context, room, user string) (Outcome, error) {
	if err := cmp.Or(badRequest(names.CheckRoom(room)), badRequest(names.CheckUser(user)), h.bans.judgeRoom(room, user)); err != nil {
		return Outcome{}, err
	}
	return outcomeOf(seatCall.ask(ctx, h, seatOrder{Room: room, User: user})), nil
}

// RemoveMember takes a user's connections out of a room. They may join again.
func (h *Hub) RemoveMember(ctx context.Context, room, user string) (Outcome, error) {
	if err := cmp.Or(names.CheckRoom(room), names.CheckUser(user)); err != nil {
		return Outcome{}, badRequest(err)
	}
	return outcomeOf(seatCall.ask(ctx, h, seatOrder{Room: room, User: user, Remove: true})), nil
}

func (h *Hub) seatHere(ctx context.Context, order seatOrder) (seated int, err error) {
	if order.Remove && h.opts.Removed != nil {
		h.opts.Removed(order.User, order.Room)
	}
	clients := h.clients.of(order.User)
	if order.Remove {
		return h.visit(ctx, clients, func(c *Client) bool { return c.Remove(order.Room, "removed") })
	}
	results := make(chan error, len(clients))
	begun, err := h.visit(ctx, clients, func(c *Client) bool {
		c.place(order.Room, func(err error) { results <- err })
		return true
	})
	for ; begun > 0 && err == nil; begun-- {
		select {
		case refusal := <-results:
			if refusal == nil {
				seated++
			} else if AsError(refusal).Code == Unavailable && refusal != errDisconnected { //nolint:errorlint // it is never wrapped
				err = refusal
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return seated, err
}

// place is a join by the server's will, of which the member is told.
func (c *Client) place(room string, done func(error)) {
	if s := c.seat(room); s != nil && s.state != joining {
		s.placed = true
		done(nil)
		return
	}
	c.join(Join{Room: room}, true, func(seat Seat, err error) {
		if err == nil {
			c.tell(&Event{Kind: Joined, Room: room, Cursor: seat.Cursor, Reason: "added"})
		}
		done(err)
	})
}
