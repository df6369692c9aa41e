package load

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// connecting is how many connections are being set up at once. It is below
// every peer's listen backlog.
const connecting = 256

// Crowd describes the connections and their rooms. The Rooms×Members memberships are spread
// evenly over the connections, so a connection may be in no room, one or many.
type Crowd struct {
	Conns, Rooms, Members int
	// Watchers is how many of the connections ask for presence events. It is for
	// a crowd that shares one room and joins with [Client.Join].
	Watchers int
	// FirstUser numbers the first connection, to keep several clients apart.
	FirstUser int
}

// RoomName names the crowd's room number i, from zero.
func RoomName(i int) string { return fmt.Sprint("r", i+1) }

// Plan assigns the crowd's connections to their rooms, without connecting them.
func (c *Client) Plan(crowd Crowd) {
	c.crowd = crowd
	for i := range crowd.Conns {
		port := c.target.Ports[i%len(c.target.Ports)]
		c.conns = append(c.conns, &conn{client: c, fd: -1, user: crowd.FirstUser + i, port: port, watches: i < crowd.Watchers})
	}
	for i := range crowd.Rooms {
		c.rooms = append(c.rooms, c.AddRoom(RoomName(i), i, crowd.Members))
	}
	// Grow the descriptor table now, because growing it later stalls the thread.
	if fd, err := unix.FcntlInt(uintptr(c.epoll), unix.F_DUPFD_CLOEXEC, crowd.Conns+100); err == nil {
		unix.Close(fd)
	}
}

// AddRoom plans a room whose members are spread over the crowd, starting at
// connection first. [Client.Pace] leaves such a room alone.
func (c *Client) AddRoom(name string, first, members int) *Room {
	room := &Room{name: name}
	for i := range members {
		k := c.conns[(first+i*(len(c.conns)/members))%len(c.conns)]
		room.admit(&k.member, k)
	}
	return room
}

// Connect upgrades and greets every connection. With join, each then joins its
// rooms without waiting for the others.
func (c *Client) Connect(join bool) error {
	dialled, memberships := 0, 0
	if join {
		memberships = countMemberships(c.conns)
	}
	asked := 0
	return c.await("replies to hello and join", func() int {
		start := now()
		for ; dialled < len(c.conns) && max(dialled-c.greeted, asked-c.joined) < connecting && c.err == nil; dialled++ {
			k := c.conns[dialled]
			if k.joinEarly = join; join {
				asked += len(k.memberships)
			}
			k.dial()
		}
		c.busy += now() - start
		return len(c.conns) - c.greeted + memberships - c.joined
	})
}

// Join has the watchers join, and then everyone else at once. It returns when
// the watchers have seen them all arrive.
func (c *Client) Join() error {
	for _, group := range [][]*conn{c.conns[:c.crowd.Watchers], c.conns[c.crowd.Watchers:]} {
		want := c.joined + countMemberships(group)
		for _, k := range group {
			k.join()
		}
		if err := c.await("replies to join", func() int { return want - c.joined }); err != nil {
			return err
		}
	}
	return c.await("online events", func() int { return c.watched() - c.presence })
}

// Disconnect resets all but the watchers at once. It returns when those have
// seen them all go.
func (c *Client) Disconnect() error {
	for _, k := range c.conns[c.crowd.Watchers:] {
		k.reset()
	}
	return c.await("offline events", func() int { return 2*c.watched() - c.presence })
}

func (c *Client) watched() int { return c.crowd.Watchers * (c.crowd.Conns - c.crowd.Watchers) }

func countMemberships(conns []*conn) (n int) {
	for _, k := range conns {
		n += len(k.memberships)
	}
	return n
}

func (k *conn) join() {
	var frames []byte
	for _, s := range k.memberships {
		if dialect := k.client.target.Dialect; dialect.signedJoin != nil {
			frames = k.appendRequest(frames, dialect.signedJoin(k.socketID, s.room.name))
		} else {
			frames = k.appendRequest(frames, dialect.join(s.room.name, s.position, k.watches))
		}
		k.joining++
	}
	if len(frames) > 0 {
		k.sendRequests(frames)
	}
}
