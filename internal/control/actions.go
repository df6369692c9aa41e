package control

import (
	"cmp"
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/names"
)

// This file has what the backend does to connections that are there now, on every
// node. The orders cross the bus, and keep the names that the first release gave them.

// Outcome is what an action did across the cluster.
type Outcome struct {
	// Connections counts those that it acted on.
	Connections int
	// Missing names the nodes that did not confirm it.
	Missing []string
}

func outcomeOf(counts []int, missing []string) Outcome {
	o := Outcome{Missing: missing}
	for _, n := range counts {
		o.Connections += n
	}
	return o
}

type directOrder struct {
	User string
	Data []byte
	Time int64
	// Binary is not sent while a node of the first release is in the cluster.
	Binary bool
}

// SendDirect gives a direct event to all of a user's connections. It is not stored.
func (c *Control) SendDirect(ctx context.Context, user string, data []byte) (Outcome, error) {
	return c.SendDirectData(ctx, user, data, false)
}

// SendDirectData is SendDirect for data that may be binary.
func (c *Control) SendDirectData(ctx context.Context, user string, data []byte, binary bool) (Outcome, error) {
	if err := cmp.Or(event.AsBadRequest(names.CheckUser(user)), c.hub.CheckData(data, binary)); err != nil {
		return Outcome{}, err
	}
	return outcomeOf(c.calls.direct.Ask(ctx, directOrder{user, data, time.Now().UnixMilli(), binary})), nil
}

func (c *Control) directHere(ctx context.Context, order directOrder) (int, error) {
	e := &event.Event{Kind: event.Direct, Data: order.Data, Binary: order.Binary, Time: order.Time}
	return c.hub.Visit(ctx, c.hub.ClientsOf(order.User), func(client *hub.Client) bool {
		if client.Dialect() == hub.Pusher {
			return false
		}
		client.AfterDeliveries(func() { client.Tell(e) })
		return true
	})
}

type kickOrder struct {
	User, ID string
}

var kicked = event.Dismissal{Cause: event.Kicked, Reason: "kicked"}

// KickUser closes all of a user's connections.
func (c *Control) KickUser(ctx context.Context, user string) (Outcome, error) {
	if err := names.CheckUser(user); err != nil {
		return Outcome{}, event.AsBadRequest(err)
	}
	return outcomeOf(c.calls.kick.Ask(ctx, kickOrder{User: user})), nil
}

// Kick closes one connection, if it is there.
func (c *Control) Kick(ctx context.Context, id string) Outcome {
	return outcomeOf(c.calls.kick.Ask(ctx, kickOrder{ID: id}))
}

func (c *Control) kickHere(ctx context.Context, order kickOrder) (int, error) {
	clients := c.clientWithID(order.ID)
	if order.User != "" {
		clients = c.hub.ClientsOf(order.User)
	}
	return c.hub.Visit(ctx, clients, func(client *hub.Client) bool {
		client.Dismiss(kicked)
		return true
	})
}

type seatOrder struct {
	Room, User string
	Remove     bool
}

// AddMember puts a user's connections into a room, whatever their rights, until
// they end or leave. It does not get past a ban.
func (c *Control) AddMember(ctx context.Context, room, user string) (Outcome, error) {
	if err := cmp.Or(event.AsBadRequest(names.CheckRoom(room)), event.AsBadRequest(names.CheckUser(user)), c.hub.Bans.CheckRoom(room, user)); err != nil {
		return Outcome{}, err
	}
	return outcomeOf(c.calls.member.Ask(ctx, seatOrder{Room: room, User: user})), nil
}

// RemoveMember takes a user's connections out of a room. They may join again.
func (c *Control) RemoveMember(ctx context.Context, room, user string) (Outcome, error) {
	if err := cmp.Or(names.CheckRoom(room), names.CheckUser(user)); err != nil {
		return Outcome{}, event.AsBadRequest(err)
	}
	return outcomeOf(c.calls.member.Ask(ctx, seatOrder{Room: room, User: user, Remove: true})), nil
}

func (c *Control) changeMemberHere(ctx context.Context, order seatOrder) (added int, err error) {
	if order.Remove && c.opts.Removed != nil {
		c.opts.Removed(order.User, order.Room)
	} else if !order.Remove && c.opts.Added != nil {
		c.opts.Added(order.User, order.Room)
	}
	clients := c.hub.ClientsOf(order.User)
	if order.Remove {
		return c.hub.Visit(ctx, clients, func(client *hub.Client) bool {
			return (client.User() == order.User || client.UserIn(order.Room) == order.User) && client.Remove(order.Room, "removed")
		})
	}
	results := make(chan error, len(clients))
	begun, err := c.hub.Visit(ctx, clients, func(client *hub.Client) bool {
		if client.Dialect() == hub.Pusher {
			return false
		}
		client.Add(order.Room, func(err error) { results <- err })
		return true
	})
	for ; begun > 0 && err == nil; begun-- {
		select {
		case refusal := <-results:
			if refusal == nil {
				added++
			} else if event.AsError(refusal).Code == event.Unavailable && refusal != hub.ErrClosed { //nolint:errorlint // it is never wrapped
				err = refusal
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return added, err
}
