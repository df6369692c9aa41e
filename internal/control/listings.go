package control

import (
	"context"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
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

// Rooms lists the cluster's rooms that have members.
func (c *Control) Rooms(ctx context.Context, q RoomQuery) event.Page[Occupancy] {
	q.Limit = event.PageSize(q.Limit)
	answers, missing := c.calls.rooms.Ask(ctx, q)
	return c.mergeRooms(ctx, answers, missing, q.Limit)
}

// StoredRooms lists the rooms that have history, whether or not they have members.
func (c *Control) StoredRooms(ctx context.Context, prefix, after string, limit int) (page event.Page[Occupancy], err error) {
	stored, err := c.hub.StoredRooms(ctx, prefix, after, limit)
	if err != nil || len(stored.Items) == 0 {
		return page, err
	}
	occupied := c.NamedRooms(ctx, stored.Items)
	page.Next, page.Missing = stored.Next, occupied.Missing
	for _, room := range stored.Items {
		item := Occupancy{Room: room}
		if len(occupied.Items) > 0 && occupied.Items[0].Room == room {
			item, occupied.Items = occupied.Items[0], occupied.Items[1:]
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

// NamedRooms lists those of some rooms that have members.
func (c *Control) NamedRooms(ctx context.Context, rooms []string) event.Page[Occupancy] {
	answers, missing := c.calls.namedRooms.Ask(ctx, slices.Compact(slices.Sorted(slices.Values(rooms))))
	return c.mergeRooms(ctx, answers, missing, len(rooms))
}

// mergeRooms adds up the nodes' counts.
func (c *Control) mergeRooms(ctx context.Context, answers [][]Occupancy, missing []string, limit int) event.Page[Occupancy] {
	merged, nodes := map[string]Occupancy{}, map[string]int{}
	for _, o := range slices.Concat(answers...) {
		sum := merged[o.Room]
		merged[o.Room] = Occupancy{o.Room, sum.Connections + o.Connections, sum.Users + o.Users}
		nodes[o.Room]++
	}
	items := slices.SortedFunc(maps.Values(merged), func(a, b Occupancy) int { return strings.Compare(a.Room, b.Room) })
	page := event.CutPage(items, limit, func(o Occupancy) string { return o.Room }, missing)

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
	hashes, missing := c.calls.roomUsers.Ask(ctx, spread)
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

func (c *Control) localRooms(_ context.Context, q RoomQuery) (items []Occupancy, _ error) {
	c.hub.Presence.EachOccupied(max(q.Prefix, q.After+"\x00"), func(room string, connections, users int) bool {
		if !strings.HasPrefix(room, q.Prefix) || q.Exact && room != q.Prefix {
			return false
		}
		items = append(items, Occupancy{room, connections, users})
		return len(items) <= q.Limit
	})
	return items, nil
}

func (c *Control) localNamedRooms(ctx context.Context, rooms []string) (items []Occupancy, _ error) {
	for _, room := range rooms {
		found, _ := c.localRooms(ctx, RoomQuery{Prefix: room, Exact: true})
		items = append(items, found...)
	}
	return items, nil
}

func (c *Control) localRoomUsers(_ context.Context, rooms []string) (map[string][]uint64, error) {
	hashes, hash := map[string][]uint64{}, fnv.New64a()
	for _, name := range rooms {
		for _, user := range c.hub.Presence.LocalUsers(name) {
			hash.Reset()
			_, _ = hash.Write([]byte(user))
			hashes[name] = append(hashes[name], hash.Sum64())
		}
	}
	return hashes, nil
}
