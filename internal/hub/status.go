package hub

import "github.com/roomcast/roomcast/internal/presence"

// statusTable has a map for each loop, which that loop owns. It keeps
// statuses out of [Client], since most connections never have one.
type statusTable []map[*Client]presence.Status

func (c *Client) status() presence.Status { return c.hub.statuses[c.conn.Loop().Index()][c] }

// SetStatus shows compact JSON, or none if it is empty, as the user's status in
// all of the client's present and future rooms that show statuses.
func (c *Client) SetStatus(value string) {
	if c.closed {
		return
	}
	table := &c.hub.statuses[c.conn.Loop().Index()]
	if *table == nil {
		*table = map[*Client]presence.Status{}
	}
	(*table)[c] = presence.Status{Value: value, At: c.hub.Presence.Now()}
	for _, m := range c.memberships {
		m.showStatus(m.admitted())
	}
}

func (c *Client) forgetStatus() { delete(c.hub.statuses[c.conn.Loop().Index()], c) }

func (m *membership) showsStatus() bool {
	shows := m.client.hub.opts.ShowsStatus
	return shows != nil && shows(m.room.name())
}

// showStatus gives the room the client's status if it is present and the rule allows that, and else takes it away.
func (m *membership) showStatus(present bool) {
	c := m.client
	status := c.status()
	if status.At == 0 {
		return
	}
	if !present || !m.showsStatus() {
		status = presence.Status{}
	}
	m.room.presence.SetStatus(c.user, c.number, status)
}

// Info returns that of the client's latest token.
func (c *Client) Info() string { return c.info }

// RoomCount includes the rooms that the client is still joining.
func (c *Client) RoomCount() int { return len(c.memberships) }

// changeInfo leaves the rooms that show no status with the info that they first showed.
func (c *Client) changeInfo(info string) {
	if info == c.info {
		return
	}
	c.info = info
	at := c.hub.Presence.Now()
	for _, m := range c.memberships {
		if m.admitted() && m.showsStatus() {
			m.room.presence.SetInfo(c.user, info, at)
		}
	}
}
