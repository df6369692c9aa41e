package hub

import (
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/poller"
)

// Arrival is a connection that asks to become a [Client]. Every field is required.
type Arrival struct {
	Who    event.Identity
	Conn   *poller.Conn
	Member Member
	// Encoder makes the bytes that Sink is given.
	Encoder *event.Encoder
	Sink    fanout.Sink
}

// Member is a connection in some dialect. Its methods are called on its loop,
// and must not call back into its [Client] before they return.
type Member interface {
	// Dismiss asks it to close.
	Dismiss(event.Dismissal)
	// Address says where the peer is, for listings.
	Address() string
}

var (
	starting = event.Dismissal{Cause: event.Starting, Reason: "this node is still waiting for its store"}
	// Drained is what clients are told while the node drains.
	Drained = event.Dismissal{Cause: event.Draining, Reason: "this node is draining; connect again"}
)

// Connect admits a member, on its loop. Its error is an [event.Dismissal]. The client
// uses the connection's WhenDrained, and must be closed when the connection is.
func (h *Hub) Connect(a Arrival) (*Client, error) {
	c := &Client{
		hub: h, member: a.Member, output: fanout.Output{Encoder: a.Encoder, Sink: a.Sink}, conn: a.Conn,
		user: a.Who.User, info: a.Who.Info, issuedAt: a.Who.IssuedAt, connectedAt: time.Now().UnixMilli(),
	}
	// Listed first and checked second, it cannot slip past a ban or a drain that
	// comes at the same time: that either finds it or is found by it.
	h.clients.add(c)
	err := h.Admitting()
	if err == nil {
		err = h.Bans.Check(a.Who)
	}
	if err != nil {
		h.clients.remove(c)
		return nil, err
	}
	h.Presence.CountUser(c.user, true)
	return c, nil
}

// Admitting returns an [event.Dismissal] while the hub takes no new clients.
func (h *Hub) Admitting() error {
	switch {
	case h.draining.Load():
		return Drained
	case !h.ready.Load():
		return starting
	}
	return nil
}

// StopAdmitting refuses new clients for good.
func (h *Hub) StopAdmitting() { h.draining.Store(true) }

// Draining reports whether StopAdmitting has been called.
func (h *Hub) Draining() bool { return h.draining.Load() }
