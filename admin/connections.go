package admin

import (
	"cmp"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/rooms"
)

type connection struct {
	ID          string    `json:"id"`
	User        string    `json:"user"`
	Dialect     string    `json:"dialect"`
	Node        string    `json:"node"`
	Rooms       []string  `json:"rooms"`
	Address     string    `json:"address"`
	ConnectedAt time.Time `json:"connected_at"`
	AgeMS       int64     `json:"age_ms"`
	QueuedBytes int       `json:"queued_bytes"`
}

func connectionOf(c rooms.Connection) connection {
	return connection{
		ID: c.ID, User: c.User, Dialect: cmp.Or(c.Dialect, hub.Native), Node: c.Node, Rooms: append([]string{}, c.Rooms...), Address: c.Address,
		// Another node's clock may be ahead.
		ConnectedAt: c.ConnectedAt.UTC(), AgeMS: max(0, time.Since(c.ConnectedAt).Milliseconds()), QueuedBytes: c.Queued,
	}
}

func (a *api) listConnections(c *call) (any, error) {
	page, err := a.Hub.Connections(c.workContext(), rooms.ConnectionQuery{
		User: c.query.Get("user"), Room: c.query.Get("room"), Node: c.query.Get("node"), After: c.query.Get("after"), Limit: c.limit,
	})
	return listOf(page, connectionOf), err
}

func (a *api) showConnection(c *call) (any, error) {
	page, err := a.Hub.Connections(c.workContext(), rooms.ConnectionQuery{ID: c.id})
	switch {
	case err != nil:
		return nil, err
	case len(page.Items) == 0:
		return nil, noConnection(c.id, page.Missing)
	}
	return connectionOf(page.Items[0]), nil
}

func (a *api) kickConnection(c *call) (any, error) {
	kicked := a.Hub.Kick(c.workContext(), c.id)
	if kicked.Connections == 0 {
		return nil, noConnection(c.id, kicked.Missing)
	}
	return outcomeOf(kicked, nil)
}

// noConnection returns "not found" only if every node has answered.
func noConnection(id string, missing []string) error {
	if len(missing) > 0 {
		return rooms.Unavailable.Errorf("connection %q may be on a node that did not answer: %s", id, strings.Join(missing, ", "))
	}
	return rooms.NotFound.Errorf("there is no connection %q", id)
}
