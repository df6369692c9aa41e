package rooms

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/poller"
)

// Client is a member's place in the hub. Any goroutine may call ID and User.
type Client struct {
	member  Member
	outlet  outlet
	conn    *poller.Conn
	station *station
	seats   []*seat // sorted by room

	number      uint64
	connectedAt int64 // Unix milliseconds
	user, info  string
	issuedAt    int64

	cramped  bool // replays wait for the queue to empty
	replying bool // so does a page of history or presence
	stuck    bool // it has kept a batch waiting and not caught up since
	closed   bool
}

// Connect admits a member, on its loop. Its error is a [Dismissal]. The client
// uses the connection's WhenDrained, and must be closed when the connection is.
func (h *Hub) Connect(a Arrival) (*Client, error) {
	c := &Client{
		member: a.Member, outlet: outlet{a.Encoder, a.Sink}, conn: a.Conn, station: h.stations[a.Conn.Loop().Index()],
		user: a.Who.User, info: a.Who.Info, issuedAt: a.Who.IssuedAt, connectedAt: time.Now().UnixMilli(),
	}
	// Listed first and checked second, it cannot slip past a ban or a drain that
	// comes at the same time: that either finds it or is found by it.
	h.clients.add(c)
	err := h.Admitting()
	if err == nil {
		err = h.bans.judge(a.Who)
	}
	if err != nil {
		h.clients.remove(c)
		return nil, err
	}
	h.countUser(c.user, true)
	return c, nil
}

// Admitting returns a [Dismissal] while the hub takes no new clients.
func (h *Hub) Admitting() error {
	switch {
	case h.draining.Load():
		return drained
	case !h.ready.Load():
		return Dismissal{Starting, "this node is still waiting for its store"}
	}
	return nil
}

func (c *Client) hub() *Hub { return c.station.hub }

// ID is unique in the cluster. Those of one node sort in the order of arrival.
func (c *Client) ID() string { return c.hub().clientID(c.number) }

func (h *Hub) clientID(number uint64) string {
	return fmt.Sprintf("%08x-%010x", h.bus.ID()>>32, number)
}

// User returns the client's user id.
func (c *Client) User() string { return c.user }

// Renew takes a new token of the same user. Its error is a [Dismissal]. Presence
// keeps the info that it first showed.
func (c *Client) Renew(who Identity) error {
	if err := c.hub().bans.judge(who); err != nil {
		return err
	}
	c.issuedAt = who.IssuedAt
	return nil
}

// Rooms returns those that the client joined by its own right, in order.
func (c *Client) Rooms() (rooms []string) {
	for _, s := range c.seats {
		if !s.placed {
			rooms = append(rooms, s.lane.room.name)
		}
	}
	return rooms
}

// Flush delivers at once what is waiting for the client's loop, so that a reply
// sent next follows the messages that were published before it.
func (c *Client) Flush() { c.station.deliverAll(false) }

// Leave does nothing if the client is not in the room.
func (c *Client) Leave(room string) {
	if s := c.seat(room); s != nil {
		s.lane.catchUp()
		c.giveUp(s)
	}
}

// Remove is Leave by the server's will, of which the member is told. It reports
// whether the client was in the room.
func (c *Client) Remove(room, reason string) bool {
	s := c.seat(room)
	admitted := s != nil && s.state != joining
	if c.Leave(room); admitted {
		c.tell(&Event{Kind: Left, Room: room, Reason: reason})
	}
	return admitted
}

// Close leaves all rooms.
func (c *Client) Close() {
	if c.closed {
		return
	}
	c.closed = true
	for len(c.seats) > 0 {
		c.giveUp(c.seats[len(c.seats)-1])
	}
	c.hub().clients.remove(c)
	c.hub().countUser(c.user, false)
}

func (c *Client) searchSeats(room string) (index int, found bool) {
	return slices.BinarySearchFunc(c.seats, room, func(s *seat, room string) int { return strings.Compare(s.lane.room.name, room) })
}

func (c *Client) seat(room string) *seat {
	if i, found := c.searchSeats(room); found {
		return c.seats[i]
	}
	return nil
}

// takeSeat returns the client's seat in a room, which may be a new one.
func (c *Client) takeSeat(room string) (*seat, error) {
	i, found := c.searchSeats(room)
	if found {
		return c.seats[i], nil
	}
	h := c.hub()
	if len(c.seats) >= h.opts.MaxRooms {
		return nil, LimitReached.Errorf("a connection can be in at most %d rooms", h.opts.MaxRooms)
	}
	s := &seat{client: c, lane: h.occupy(room, c.station)}
	s.lane.add(s)
	c.seats = slices.Insert(c.seats, i, s)
	return s, nil
}

func (c *Client) giveUp(s *seat) {
	r := s.lane.room
	i, _ := c.searchSeats(r.name)
	c.seats = slices.Delete(c.seats, i, i+1)
	if s.state != joining {
		r.depart(c.user)
	}
	s.lane.remove(s)
}

// tell delivers an event to this client alone.
func (c *Client) tell(e *Event) {
	encoded := e.encode(c.outlet.encoder)
	c.outlet.sink.Deliver(encoded)
	c.station.count([]*Event{e}, 1, len(encoded))
}

// onLoop adapts a callback so that any goroutine may call it.
func onLoop[T any](c *Client, done func(T, error)) func(T, error) {
	return func(result T, err error) { c.conn.Post(func() { done(result, err) }) }
}
