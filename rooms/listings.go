package rooms

import (
	"context"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/names"
)

// Lists page by key, so an item that stays is on exactly one page, whatever
// comes and goes around it. Each node gives one item more than a page.

// RoomQuery selects occupied rooms, in the order of their names.
type RoomQuery struct {
	Prefix, After string
	Limit         int
	// Exact takes only the room that is named Prefix.
	Exact bool
}

// Occupancy counts who is in a room.
type Occupancy struct {
	Room               string
	Connections, Users int
}

var (
	roomsCall     = call[RoomQuery, []Occupancy]{"rooms", callWait, (*Hub).localRooms}
	roomUsersCall = call[[]string, map[string][]uint64]{"room users", callWait, (*Hub).localRoomUsers}
)

// Rooms lists the cluster's rooms that have members.
func (h *Hub) Rooms(ctx context.Context, q RoomQuery) Page[Occupancy] {
	q.Limit = pageSize(q.Limit)
	answers, missing := roomsCall.ask(ctx, h, q)
	merged, nodes := map[string]Occupancy{}, map[string]int{}
	for _, o := range slices.Concat(answers...) {
		sum := merged[o.Room]
		merged[o.Room] = Occupancy{o.Room, sum.Connections + o.Connections, sum.Users + o.Users}
		nodes[o.Room]++
	}
	items := slices.SortedFunc(maps.Values(merged), func(a, b Occupancy) int { return strings.Compare(a.Room, b.Room) })
	page := cutPage(items, q.Limit, func(o Occupancy) string { return o.Room }, missing)

	// A user may be in one room on several nodes, and must count once.
	var spread []string
	for _, o := range page.Items {
		if nodes[o.Room] > 1 {
			spread = append(spread, o.Room)
		}
	}
	if len(spread) == 0 {
		return page
	}
	hashes, missing := roomUsersCall.ask(ctx, h, spread)
	page.Missing = slices.Compact(slices.Sorted(slices.Values(append(page.Missing, missing...))))
	for i, o := range page.Items {
		if nodes[o.Room] > 1 {
			var users []uint64
			for _, node := range hashes {
				users = append(users, node[o.Room]...)
			}
			slices.Sort(users)
			page.Items[i].Users = len(slices.Compact(users))
		}
	}
	return page
}

func (h *Hub) localRooms(_ context.Context, q RoomQuery) (items []Occupancy, _ error) {
	h.eachRoom(max(q.Prefix, q.After+"\x00"), func(r *room) bool {
		if !strings.HasPrefix(r.name, q.Prefix) || q.Exact && r.name != q.Prefix {
			return false
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.members > 0 && !r.isCensus() {
			items = append(items, Occupancy{r.name, r.members, len(r.users)})
		}
		return len(items) <= q.Limit
	})
	return items, nil
}

func (h *Hub) localRoomUsers(_ context.Context, rooms []string) (map[string][]uint64, error) {
	hashes, hash := map[string][]uint64{}, fnv.New64a()
	for _, name := range rooms {
		r := h.find(name)
		if r == nil {
			continue
		}
		r.mu.Lock()
		users := slices.AppendSeq(make([]string, 0, len(r.users)), maps.Keys(r.users))
		r.mu.Unlock()
		for _, user := range users {
			hash.Reset()
			_, _ = hash.Write([]byte(user))
			hashes[name] = append(hashes[name], hash.Sum64())
		}
	}
	return hashes, nil
}

// ConnectionQuery selects connections, in the order of their ids. Each field
// that is set narrows it.
type ConnectionQuery struct {
	ID, User, Room, Node string
	After                string
	Limit                int
}

// Connection describes a client.
type Connection struct {
	ID, User, Node, Address string
	Rooms                   []string
	ConnectedAt             time.Time
	// Queued counts the bytes that wait to be sent to it.
	Queued int
}

var (
	connectionsCall = call[ConnectionQuery, []Connection]{"connections", callWait, (*Hub).localConnections}
	connectionID    = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{10}$`)
)

// Connections lists the cluster's clients.
func (h *Hub) Connections(ctx context.Context, q ConnectionQuery) (page Page[Connection], err error) {
	switch {
	case q.After != "" && !connectionID.MatchString(q.After):
		return page, BadRequest.Errorf(`"after" is not a connection's id`)
	case q.User != "" && names.CheckUser(q.User) != nil:
		return page, badRequest(names.CheckUser(q.User))
	case q.Room != "" && names.CheckRoom(q.Room) != nil:
		return page, badRequest(names.CheckRoom(q.Room))
	}
	q.Limit = pageSize(q.Limit)
	answers, missing := connectionsCall.ask(ctx, h, q)
	items := slices.SortedFunc(slices.Values(slices.Concat(answers...)), func(a, b Connection) int { return strings.Compare(a.ID, b.ID) })
	return cutPage(items, q.Limit, func(c Connection) string { return c.ID }, missing), nil
}

func (h *Hub) localConnections(ctx context.Context, q ConnectionQuery) ([]Connection, error) {
	if q.Node != "" && q.Node != h.bus.Name() {
		return nil, nil
	}
	var mu sync.Mutex // a visit that timed out may still be running
	var items []Connection
	describe := func(c *Client) bool {
		if q.Room != "" && c.seat(q.Room) == nil || q.User != "" && c.user != q.User {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		items = append(items, c.describe())
		return true
	}
	next, err := h.candidates(ctx, q)
	// Some have gone by the time that they are visited, and a short answer would end the list.
	for found := 0; found <= q.Limit && err == nil; {
		clients := next(q.Limit + 1 - found)
		if len(clients) == 0 {
			break
		}
		var n int
		n, err = h.visit(ctx, clients, describe)
		found += n
	}
	if err != nil {
		return nil, err
	}
	return items, nil
}

// candidates returns a function that gives the clients which may match, some at a time.
func (h *Hub) candidates(ctx context.Context, q ConnectionQuery) (next func(count int) []*Client, err error) {
	first := h.firstNumberAfter(q.After)
	var clients []*Client
	switch {
	case q.ID != "":
		clients = h.clientWithID(q.ID)
	case q.User != "":
		clients = h.clients.of(q.User)
	case q.Room != "":
		clients, err = h.clientsIn(ctx, q.Room)
	default:
		return func(count int) []*Client {
			some := h.clients.from(first, count)
			if len(some) > 0 {
				first = some[len(some)-1].number + 1
			}
			return some
		}, nil
	}
	clients = slices.DeleteFunc(clients, func(c *Client) bool { return c.number < first })
	return func(count int) (some []*Client) {
		count = min(count, len(clients))
		some, clients = clients[:count], clients[count:]
		return some
	}, err
}

// firstNumberAfter returns the lowest number whose id on this node sorts after id.
func (h *Hub) firstNumberAfter(id string) uint64 {
	return uint64(sort.Search(1<<40, func(number int) bool { return h.clientID(uint64(number)) > id }))
}

func (h *Hub) clientWithID(id string) []*Client {
	return slices.DeleteFunc(h.clients.from(h.firstNumberAfter(id)-1, 1), func(c *Client) bool { return c.ID() != id })
}

func (c *Client) describe() Connection {
	d := Connection{
		ID: c.ID(), User: c.user, Node: c.hub().bus.Name(), Address: c.member.Address(),
		ConnectedAt: time.UnixMilli(c.connectedAt), Queued: c.conn.Buffered(),
	}
	for _, s := range c.seats {
		if s.state != joining {
			d.Rooms = append(d.Rooms, s.lane.room.name)
		}
	}
	return d
}
