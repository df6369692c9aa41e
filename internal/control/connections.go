package control

import (
	"context"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/names"
)

// ConnectionQuery selects connections, in the order of their ids. Each field
// that is set narrows it.
type ConnectionQuery struct {
	ID, User, Room, Node string
	After                string
	Limit                int
}

var connectionID = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{10}$`)

// Connections lists the cluster's clients.
func (c *Control) Connections(ctx context.Context, q ConnectionQuery) (page event.Page[hub.Connection], err error) {
	switch {
	case q.After != "" && !connectionID.MatchString(q.After):
		return page, event.BadRequest.Errorf(`"after" is not a connection's id`)
	case q.User != "" && names.CheckUser(q.User) != nil:
		return page, event.AsBadRequest(names.CheckUser(q.User))
	case q.Room != "" && names.CheckRoom(q.Room) != nil:
		return page, event.AsBadRequest(names.CheckRoom(q.Room))
	}
	q.Limit = event.PageSize(q.Limit)
	answers, missing := c.calls.connections.Ask(ctx, q)
	items := slices.SortedFunc(slices.Values(slices.Concat(answers...)), func(a, b hub.Connection) int { return strings.Compare(a.ID, b.ID) })
	return event.CutPage(items, q.Limit, func(client hub.Connection) string { return client.ID }, missing), nil
}

func (c *Control) localConnections(ctx context.Context, q ConnectionQuery) ([]hub.Connection, error) {
	if q.Node != "" && q.Node != c.opts.Bus.Name() {
		return nil, nil
	}
	var mu sync.Mutex // a visit that timed out may still be running
	var items []hub.Connection
	describe := func(client *hub.Client) bool {
		d := client.Describe()
		if q.Room != "" && !slices.Contains(d.Rooms, q.Room) || q.ID != "" && q.User != "" && d.User != q.User {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		items = append(items, d)
		return true
	}
	next, err := c.candidates(ctx, q)
	// Some have gone by the time that they are visited, and a short answer would end the list.
	for found := 0; found <= q.Limit && err == nil; {
		clients := next(q.Limit + 1 - found)
		if len(clients) == 0 {
			break
		}
		var n int
		n, err = c.hub.Visit(ctx, clients, describe)
		found += n
	}
	if err != nil {
		return nil, err
	}
	return items, nil
}

// candidates returns a function that gives the clients which may match, some at a time.
func (c *Control) candidates(ctx context.Context, q ConnectionQuery) (next func(count int) []*hub.Client, err error) {
	first := c.firstNumberAfter(q.After)
	var clients []*hub.Client
	switch {
	case q.ID != "":
		clients = c.clientWithID(q.ID)
	case q.User != "":
		clients = c.hub.ClientsOf(q.User)
	case q.Room != "":
		clients, err = c.hub.ClientsIn(ctx, q.Room)
	default:
		return func(count int) []*hub.Client {
			some := c.hub.ClientsFrom(first, count)
			if len(some) > 0 {
				first = some[len(some)-1].Number() + 1
			}
			return some
		}, nil
	}
	clients = slices.DeleteFunc(clients, func(client *hub.Client) bool { return client.Number() < first })
	return func(count int) (some []*hub.Client) {
		count = min(count, len(clients))
		some, clients = clients[:count], clients[count:]
		return some
	}, err
}

// firstNumberAfter returns the lowest number whose id on this node sorts after id.
func (c *Control) firstNumberAfter(id string) uint64 {
	return uint64(sort.Search(1<<40, func(number int) bool { return c.hub.ClientID(uint64(number)) > id }))
}

func (c *Control) clientWithID(id string) []*hub.Client {
	return slices.DeleteFunc(c.hub.ClientsFrom(c.firstNumberAfter(id)-1, 1), func(client *hub.Client) bool { return client.ID() != id })
}
