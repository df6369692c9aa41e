// Package control is what an operator or a backend does to a whole cluster:
// listings, moderation, direct messages and draining. Each is a call to every
// node's hub. Methods are for any goroutine; those that take a context wait.
package control

import (
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/poller"
)

// Options has the meanings of rooms.Options.
type Options struct {
	Bus     *bus.Bus
	Server  *poller.Server
	Version string
	// Each, if set, is called on every node before a user is added to a room there, or removed from it.
	Added, Removed func(user, room string)
}

// Control acts on the cluster from one node. It has no exported field, because
// rooms.Hub is this type under another name.
type Control struct {
	hub        *hub.Hub
	opts       Options
	started    time.Time
	drainAsked chan struct{}

	calls struct {
		nodes       cluster.Call[int, Node]
		drain       cluster.Call[string, bool]
		forget      cluster.Call[string, bool]
		rooms       cluster.Call[RoomQuery, []Occupancy]
		namedRooms  cluster.Call[[]string, []Occupancy]
		roomUsers   cluster.Call[[]string, map[string][]uint64]
		connections cluster.Call[ConnectionQuery, []hub.Connection]
		online      cluster.Call[[]string, []string]
		direct      cluster.Call[directOrder, int]
		kick        cluster.Call[kickOrder, int]
		terminate   cluster.Call[terminateOrder, int]
		member      cluster.Call[seatOrder, int]
	}
}

// New takes a hub that has not been started.
func New(h *hub.Hub, opts Options) *Control {
	c := &Control{hub: h, opts: opts, started: time.Now(), drainAsked: make(chan struct{}, 1)}
	c.calls.nodes = cluster.Register(h.Cluster, "nodes", cluster.Wait, c.describeNode)
	c.calls.drain = cluster.Register(h.Cluster, "drain", cluster.Wait, c.drainHere)
	c.calls.forget = cluster.Register(h.Cluster, "forget node", cluster.Wait, c.forgetHere)
	c.calls.rooms = cluster.Register(h.Cluster, "rooms", cluster.Wait, c.localRooms)
	c.calls.namedRooms = cluster.Register(h.Cluster, "named rooms", cluster.Wait, c.localNamedRooms)
	c.calls.roomUsers = cluster.Register(h.Cluster, "room users", cluster.Wait, c.localRoomUsers)
	c.calls.connections = cluster.Register(h.Cluster, "connections", cluster.Wait, c.localConnections)
	c.calls.online = cluster.Register(h.Cluster, "online", cluster.Wait, c.onlineHere)
	c.calls.direct = cluster.Register(h.Cluster, "direct", cluster.Wait, c.directHere)
	c.calls.kick = cluster.Register(h.Cluster, "kick", cluster.Wait, c.kickHere)
	c.calls.terminate = cluster.Register(h.Cluster, "terminate", cluster.Wait, c.terminateHere)
	// Opening a room may itself wait for a node that is missing.
	c.calls.member = cluster.Register(h.Cluster, "seat", 2*cluster.Wait, c.changeMemberHere)
	return c
}

// Hub returns this node's hub.
func (c *Control) Hub() *hub.Hub { return c.hub }
