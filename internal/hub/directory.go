package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/flow"
)

// directory lists a node's clients for those who are not on their loops, and
// may read only the fields that never change.
type directory struct {
	mu               sync.Mutex
	byNumber, byUser *btree.BTreeG[*Client]
	last             uint64
	aliases          aliasTable
}

func newDirectory() directory {
	unlocked := btree.Options{NoLocks: true}
	return directory{
		byNumber: btree.NewBTreeGOptions(func(a, b *Client) bool { return a.number < b.number }, unlocked),
		byUser: btree.NewBTreeGOptions(func(a, b *Client) bool {
			return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(a.number, b.number)) < 0
		}, unlocked),
		aliases: aliasTable{map[*membership]event.Identity{}, map[string]map[*membership]struct{}{}},
	}
}

func (d *directory) add(c *Client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last++
	c.number = d.last
	d.byNumber.Load(c)
	d.byUser.Set(c)
}

func (d *directory) remove(c *Client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byNumber.Delete(c)
	d.byUser.Delete(c)
}

func (d *directory) rename(c *Client, user string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byUser.Delete(c)
	c.user = user
	d.byUser.Set(c)
}

func (d *directory) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byNumber.Len()
}

// isOpen is for any goroutine, unlike the field closed.
func (c *Client) isOpen() bool {
	d := &c.hub.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	_, listed := d.byNumber.Get(c)
	return listed
}

// ClientsFrom returns up to limit clients, in order, starting at a number.
func (h *Hub) ClientsFrom(number uint64, limit int) (clients []*Client) {
	d := &h.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byNumber.Ascend(&Client{number: number}, func(c *Client) bool {
		clients = append(clients, c)
		return len(clients) < limit
	})
	return clients
}

// ClientsOf returns a user's clients, and those that are the user in some room, in order.
func (h *Hub) ClientsOf(user string) (clients []*Client) {
	d := &h.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byUser.Ascend(&Client{user: user}, func(c *Client) bool {
		if c.user == user {
			clients = append(clients, c)
		}
		return c.user == user
	})
	return d.aliases.addHolders(clients, user)
}

// HasClientOf reports whether a user has a client.
func (h *Hub) HasClientOf(user string) (found bool) {
	d := &h.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byUser.Ascend(&Client{user: user}, func(c *Client) bool {
		found = c.user == user
		return false
	})
	return found
}

// ClientID returns the id of this node's client with a number.
func (h *Hub) ClientID(number uint64) string {
	return fmt.Sprintf("%08x-%010x", h.bus.ID()>>32, number)
}

// VisitsPerTurn keeps a long list of clients from stalling their loop.
const VisitsPerTurn = 256

// Visit calls act for each client that is still connected, on its loop and never
// for two at once, and counts the times that it returned true.
func (h *Hub) Visit(ctx context.Context, clients []*Client, act func(*Client) bool) (count int, err error) {
	for _, loop := range h.opts.Server.Loops() {
		here := slices.DeleteFunc(slices.Clone(clients), func(c *Client) bool { return c.conn.Loop() != loop })
		for some := range slices.Chunk(here, VisitsPerTurn) {
			n, failure := onLoopOf(ctx, loop.Post, func() (n int) {
				for _, c := range some {
					if !c.closed && act(c) {
						n++
					}
				}
				return n
			})
			count, err = count+n, cmp.Or(err, failure)
		}
	}
	return count, err
}

// onLoopOf has post run a task, and waits for its result. If ctx ends first, it still runs.
func onLoopOf[T any](ctx context.Context, post func(func()), task func() T) (T, error) {
	return flow.Result(ctx, func(done func(T, error)) {
		post(func() { done(task(), nil) })
	})
}

// ClientsIn returns a room's members on this node, in order.
func (h *Hub) ClientsIn(ctx context.Context, room string) (clients []*Client, err error) {
	for i, loop := range h.opts.Server.Loops() {
		here, err := onLoopOf(ctx, loop.Post, func() []*Client { return h.membersOn(h.queues[i], room) })
		if err != nil {
			return nil, err
		}
		clients = append(clients, here...)
	}
	slices.SortFunc(clients, func(a, b *Client) int { return cmp.Compare(a.number, b.number) })
	return clients, nil
}

// membersOn is called on q's loop.
func (h *Hub) membersOn(q *fanout.LoopQueue, room string) (clients []*Client) {
	if r := h.rooms.find(room); r != nil {
		for _, owner := range r.members.Members(q) {
			clients = append(clients, owner.(*membership).client)
		}
	}
	return clients
}

// Connection describes a client.
type Connection struct {
	ID, User, Node, Address string
	Rooms                   []string
	ConnectedAt             time.Time
	// Dialect is empty from a node of the first release, which has only one.
	Dialect string
	// Queued counts the bytes that wait to be sent to it.
	Queued int
}

// Describe is for listings.
func (c *Client) Describe() Connection {
	d := Connection{
		ID: c.ID(), User: c.user, Node: c.hub.bus.Name(), Address: c.member.Address(),
		ConnectedAt: time.UnixMilli(c.connectedAt), Queued: c.conn.Buffered(), Dialect: c.Dialect(),
	}
	for _, m := range c.memberships {
		if m.admitted() {
			d.Rooms = append(d.Rooms, m.room.name())
		}
	}
	return d
}
