package rooms

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/tidwall/btree"
)

// directory lists a node's clients for those who are not on their loops, and
// may read only the fields that never change.
type directory struct {
	mu               sync.Mutex
	byNumber, byUser *btree.BTreeG[*Client]
	last             uint64
}

func newDirectory() directory {
	unlocked := btree.Options{NoLocks: true}
	return directory{
		byNumber: btree.NewBTreeGOptions(func(a, b *Client) bool { return a.number < b.number }, unlocked),
		byUser: btree.NewBTreeGOptions(func(a, b *Client) bool {
			return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(a.number, b.number)) < 0
		}, unlocked),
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

func (d *directory) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byNumber.Len()
}

// from returns up to limit clients, in order, starting at a number.
func (d *directory) from(number uint64, limit int) (clients []*Client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byNumber.Ascend(&Client{number: number}, func(c *Client) bool {
		clients = append(clients, c)
		return len(clients) < limit
	})
	return clients
}

// of returns a user's clients, in order.
func (d *directory) of(user string) (clients []*Client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byUser.Ascend(&Client{user: user}, func(c *Client) bool {
		if c.user == user {
			clients = append(clients, c)
		}
		return c.user == user
	})
	return clients
}

// visitsPerTurn keeps a long list of clients from stalling their loop.
const visitsPerTurn = 256

// visit calls act for each client that is still connected, on its loop and never
// for two at once, and counts the times that it returned true.
func (h *Hub) visit(ctx context.Context, clients []*Client, act func(*Client) bool) (count int, err error) {
	for _, st := range h.stations {
		here := slices.DeleteFunc(slices.Clone(clients), func(c *Client) bool { return c.station != st })
		for some := range slices.Chunk(here, visitsPerTurn) {
			n, failure := onStation(ctx, st, func() (n int) {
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

// onStation runs task on a loop and waits for its result. If ctx ends first, it still runs.
func onStation[T any](ctx context.Context, st *station, task func() T) (T, error) {
	return await(ctx, func(done func(T, error)) {
		st.loop.Post(func() { done(task(), nil) })
	})
}

// clientsIn returns a room's members on this node, in order.
func (h *Hub) clientsIn(ctx context.Context, room string) (clients []*Client, err error) {
	r := h.find(room)
	for i := 0; r != nil && i < len(h.stations); i++ {
		here, err := onStation(ctx, h.stations[i], func() (here []*Client) {
			if l := r.lanes[i]; l != nil {
				for _, a := range l.members {
					if a.state != joining {
						here = append(here, a.seat.client)
					}
				}
			}
			return here
		})
		if err != nil {
			return nil, err
		}
		clients = append(clients, here...)
	}
	slices.SortFunc(clients, func(a, b *Client) int { return cmp.Compare(a.number, b.number) })
	return clients, nil
}
