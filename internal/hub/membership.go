package hub

import (
	"slices"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
)

// membership is one client in one room. It belongs to the client's loop.
type membership struct {
	fanout.Member
	client *Client
	room   *room

	replayed uint64 // while it is replaying, how far it has got
	reading  bool   // its replay awaits the store
	added    bool   // the server put the client here, whatever its rights
	aliased  bool   // the client is somebody else here
}

func (m *membership) admitted() bool { return m.State() >= fanout.Replaying }

func (c *Client) searchRooms(room string) (index int, found bool) {
	return slices.BinarySearchFunc(c.memberships, room, func(m *membership, room string) int { return strings.Compare(m.room.name(), room) })
}

// in returns nil if the client is not in the room, nor joining it.
func (c *Client) in(room string) *membership {
	if i, found := c.searchRooms(room); found {
		return c.memberships[i]
	}
	return nil
}

// enter returns the client's membership of a room, which may be a new one.
func (c *Client) enter(room string) (*membership, error) {
	i, found := c.searchRooms(room)
	if found {
		return c.memberships[i], nil
	}
	if limit := c.hub.opts.MaxRooms; len(c.memberships) >= limit {
		return nil, event.LimitReached.Errorf("a connection can be in at most %d rooms", limit)
	}
	m := &membership{client: c, room: c.hub.openRoom(room)}
	m.Add(&m.room.members, c.queue(), c.output, m)
	c.memberships = slices.Insert(c.memberships, i, m)
	return m, nil
}

func (m *membership) enterPresence() {
	m.showStatus(true)
	m.room.presence.Enter(m.identity())
}

func (m *membership) end() {
	c := m.client
	i, _ := c.searchRooms(m.room.name())
	c.memberships = slices.Delete(c.memberships, i, i+1)
	if m.watch(false); m.admitted() {
		user, _ := m.identity()
		m.room.presence.Leave(user)
		m.showStatus(false)
	}
	m.dropAlias()
	c.stopState(m.room.name())
	m.Remove()
	c.hub.closeRoom(m.room)
}

// watch starts or stops the member's presence events.
func (m *membership) watch(watching bool) {
	switch r := m.room; {
	case watching == m.Watching():
	case watching:
		r.presence.Watch(r.members.Emit)
	default:
		r.presence.Unwatch()
	}
	m.SetWatching(watching)
}

// Buffered, FellBehind, Overrun and Abort make a membership a fanout.Owner.

func (m *membership) Buffered() int { return m.client.conn.Buffered() }

func (m *membership) FellBehind(seq uint64) {
	m.replayed = seq
	m.replay()
}

func (m *membership) Overrun() {
	m.client.conn.Post(func() {
		m.client.Dismiss(event.Dismissal{Cause: event.Starting, Reason: "this node is overloaded; connect again"})
	})
}

func (m *membership) Abort() { m.client.conn.Close(0) }
