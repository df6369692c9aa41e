package admin

import (
	"encoding/json"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/rooms"
)

type room struct {
	Room        string `json:"room"`
	Connections int    `json:"connections"`
	Users       int    `json:"users"`
}

func (a *api) listRooms(c *call) (any, error) {
	stored, err := c.flag("stored")
	if err != nil {
		return nil, err
	}
	var page rooms.Page[rooms.Occupancy]
	if prefix, after := c.query.Get("prefix"), c.query.Get("after"); stored {
		page, err = (*control.Control)(a.Hub).StoredRooms(c.workContext(), prefix, after, c.limit)
	} else {
		page = a.Hub.Rooms(c.workContext(), rooms.RoomQuery{Prefix: prefix, After: after, Limit: c.limit})
	}
	return listOf(page, func(o rooms.Occupancy) room { return room(o) }), err
}

// showRoom never answers "not found". Rooms do not have to be created, so an unused one is
// just empty.
func (a *api) showRoom(c *call) (any, error) {
	page := a.Hub.Rooms(c.workContext(), rooms.RoomQuery{Prefix: c.room, Exact: true})
	found := room{Room: c.room}
	if len(page.Items) > 0 {
		found = room(page.Items[0])
	}
	return struct {
		room
		missingNodes
	}{found, missingNodes{page.Missing}}, nil
}

type member struct {
	User   string          `json:"user"`
	Info   json.RawMessage `json:"info,omitempty"`
	Status json.RawMessage `json:"status,omitempty"`
}

func (a *api) listMembers(c *call) (any, error) {
	page, err := a.Hub.Presence(c.workContext(), rooms.PresenceQuery{Room: c.room, After: c.query.Get("after"), Limit: c.limit})
	return struct {
		Count int `json:"count"`
		list[member]
	}{page.Count, listOf(page.Page, func(p rooms.Present) member {
		return member{p.User, json.RawMessage(p.Info), json.RawMessage(p.Status)}
	})}, err
}

func (a *api) addMember(c *call) (any, error) {
	return outcomeOf(a.Hub.AddMember(c.workContext(), c.room, c.user))
}

func (a *api) removeMember(c *call) (any, error) {
	return outcomeOf(a.Hub.RemoveMember(c.workContext(), c.room, c.user))
}
