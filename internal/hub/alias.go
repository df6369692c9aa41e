package hub

import (
	"cmp"
	"slices"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/presence"
)

// In Pusher's protocol a connection gets its user late or never, and can be somebody else in
// each room. Such an alias is what presence shows and whom the room's messages are from, and
// whatever an operator does to that user reaches the connection too.

// aliasTable is apart from the memberships, so that those without an alias do not pay for it.
// The directory's lock guards it.
type aliasTable struct {
	of     map[*membership]event.Identity
	byUser map[string]map[*membership]struct{}
}

func (m *membership) setAlias(who event.Identity) {
	d := &m.client.hub.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.aliases.byUser[who.User] == nil {
		d.aliases.byUser[who.User] = map[*membership]struct{}{}
	}
	m.aliased, d.aliases.of[m], d.aliases.byUser[who.User][m] = true, who, struct{}{}
}

func (m *membership) dropAlias() {
	if !m.aliased {
		return
	}
	d := &m.client.hub.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	user := d.aliases.of[m].User
	if delete(d.aliases.byUser[user], m); len(d.aliases.byUser[user]) == 0 {
		delete(d.aliases.byUser, user)
	}
	delete(d.aliases.of, m)
	m.aliased = false
}

// addHolders adds the clients that have a user as an alias to some that are in order.
func (t *aliasTable) addHolders(clients []*Client, user string) []*Client {
	if t.byUser[user] == nil {
		return clients
	}
	for m := range t.byUser[user] {
		clients = append(clients, m.client)
	}
	slices.SortFunc(clients, func(a, b *Client) int { return cmp.Compare(a.number, b.number) })
	return slices.Compact(clients)
}

// identity returns who the member is in its room.
func (m *membership) identity() (user, info string) {
	c := m.client
	if !m.aliased {
		return c.user, c.info
	}
	d := &c.hub.clients
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.aliases.of[m].User, d.aliases.of[m].Info
}

// UserIn returns who the client is in a room.
func (c *Client) UserIn(room string) string {
	if m := c.in(room); m != nil {
		user, _ := m.identity()
		return user
	}
	return c.user
}

// Identity returns who the client is wherever it has no alias.
func (c *Client) Identity() event.Identity {
	return event.Identity{User: c.user, Info: c.info, IssuedAt: c.issuedAt}
}

// IsIn reports whether the client has joined a room.
func (c *Client) IsIn(room string) bool {
	m := c.in(room)
	return m != nil && m.admitted()
}

// Rename gives a client another user, also in the rooms that it is in. It leaves those that the
// user is banned from. Its error is an [event.Dismissal], after which the client must be closed.
func (c *Client) Rename(user, info string) error {
	h, former := c.hub, c.user
	h.clients.rename(c, user)
	c.info = info
	h.Presence.CountUser(user, true)
	h.Presence.CountUser(former, false)
	for _, m := range c.memberships {
		if m.admitted() && !m.aliased {
			m.enterPresence() // first, so that the room is never empty
			m.room.presence.Leave(former)
		}
	}
	for _, m := range slices.Clone(c.memberships) {
		if c.mayUse(m.room.name()) != nil {
			c.Remove(m.room.name(), "banned")
		}
	}
	return h.Bans.Check(c.Identity())
}

// JoinSigned is a join that the backend has vouched for, so that no rule takes it back.
func (c *Client) JoinSigned(room string, done func(Joined, error)) {
	c.join(Join{Room: room}, true, done)
}

// JoinAs is a request to become a member of a room under an alias, and to watch who is there.
type JoinAs struct {
	Room string
	// Who needs no IssuedAt. A client that is in the room already stays who it is.
	Who event.Identity
	// MaxUsers may be passed by those who arrive at the same moment.
	MaxUsers int
	// Admitted is called when deliveries begin, which is before the answer.
	Admitted func()
}

// JoinAs is like [Client.JoinSigned]. It answers with all who are in the room, the client included,
// and the client then gets exactly the later Online and Offline events, whatever the room's policy.
func (c *Client) JoinAs(request JoinAs, done func([]presence.Present, error)) {
	roster := c.hub.Presence.Open(request.Room)
	finish := func(users []presence.Present, err error) {
		roster.Unload()
		roster.Close()
		done(users, err)
	}
	join := func() {
		m, err := c.enterAs(request, roster)
		if err != nil {
			finish(nil, err)
			return
		}
		c.JoinSigned(request.Room, func(_ Joined, err error) {
			if err == nil {
				request.Admitted()
				m.listAndWatch(finish)
				return
			}
			c.Leave(request.Room)
			finish(nil, err)
		})
	}
	if roster.Load(func() { c.queue().After(join) }) {
		join()
	}
}

func (c *Client) enterAs(request JoinAs, roster *presence.Room) (*membership, error) {
	if c.closed {
		return nil, ErrClosed
	}
	m, err := c.enter(request.Room)
	if err != nil || m.admitted() {
		return m, err
	}
	// Listed first and checked second, it cannot slip past a ban that comes at the same time.
	m.setAlias(request.Who)
	err = c.hub.Bans.Check(event.Identity{User: request.Who.User, IssuedAt: c.issuedAt})
	if err == nil && !roster.HasPlaceFor(request.Who.User, request.MaxUsers) {
		err = event.LimitReached.Errorf("room %q has its limit of %d members", request.Room, request.MaxUsers)
	}
	if err != nil {
		m.end()
	}
	return m, err
}

// listAndWatch starts the member's presence events at the very point in the room's order at
// which the list was made.
func (m *membership) listAndWatch(done func([]presence.Present, error)) {
	c, r := m.client, m.room
	r.presence.Watch(r.members.Emit) // so that changes are emitted from the list on
	r.presence.Snapshot(func(users []presence.Present) {
		c.queue().Barrier(func() {
			defer r.presence.Unwatch()
			if !m.admitted() {
				done(nil, cmp.Or(c.mayUse(r.name()), event.Forbidden.Errorf("the server took the connection out of room %q", r.name())))
				return
			}
			m.watch(true)
			done(users, nil)
		})
	})
}
