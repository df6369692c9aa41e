package rooms

import (
	"context"

	"github.com/roomcast/roomcast/internal/names"
)

// Each node owns the truth about its own users. It counts their connections in
// a room, and announces only the first and the last. A node on which somebody
// wants to know who is there merges all of that into a roster; see roster.go.

// tabs is one user's connections to one room on this node.
type tabs struct {
	count int
	info  string // the first one's
}

func (r *room) arrive(user, info string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members++; r.members == 1 {
		r.users = map[string]tabs{}
		r.hub.countRoom(r, true)
	}
	t := r.users[user]
	if t.count++; t.count == 1 {
		t.info = info
		r.announce(change{user: user, info: info, present: true})
	}
	r.users[user] = t
}

func (r *room) depart(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.users[user]; t.count > 1 {
		t.count--
		r.users[user] = t
	} else {
		delete(r.users, user)
		r.announce(change{user: user})
	}
	if r.members--; r.members == 0 {
		r.users = nil
		r.hub.countRoom(r, false)
	}
}

// announce must be called under the lock, which keeps changes in line with snapshots.
func (r *room) announce(c change) {
	b := r.hub.bus
	if r.roster != nil {
		r.roster.apply(b.ID(), c)
	}
	if !b.Alone() {
		b.Announce(r.name, c.appendTo(nil))
	}
}

// answerSnapshot runs on the bus's receiver.
func (h *Hub) answerSnapshot(name []byte, reply func([]byte)) {
	// Holding the room, even an empty one, keeps a first arrival from being
	// announced ahead of a snapshot that lacks it.
	r := h.acquire(string(name))
	defer h.release(r)
	r.mu.Lock()
	defer r.mu.Unlock()
	var snapshot []byte
	for user, t := range r.users {
		snapshot = change{user: user, info: t.info, present: true}.appendTo(snapshot)
	}
	reply(snapshot)
}

// PresenceQuery asks for a page of a room's users, in the order of their ids.
type PresenceQuery struct {
	Room string
	// After is the previous page's Next.
	After string
	Limit int
}

// Present is a user in a room.
type Present struct {
	User string
	// Info is JSON, or empty.
	Info string
}

// PresencePage answers a [PresenceQuery]. Its items fit half of a client's queue.
type PresencePage struct {
	Page[Present]
	// Count is of all pages.
	Count int
}

// Presence calls done, perhaps before it returns, with an answer that reflects
// every join and leave that any node had answered before the call.
func (c *Client) Presence(q PresenceQuery, done func(PresencePage, error)) {
	err := c.mayUse(q.Room)
	if err == nil && !c.hub().Policy(q.Room).Presence {
		err = Forbidden.Errorf("room %q does not show who is in it", q.Room)
	}
	if err != nil {
		done(PresencePage{}, err)
		return
	}
	c.hub().presence(q, whenRoomy(c, done))
}

// Presence is [Client.Presence] for the backend, from which no policy hides it.
func (h *Hub) Presence(ctx context.Context, q PresenceQuery) (PresencePage, error) {
	if err := names.CheckRoom(q.Room); err != nil {
		return PresencePage{}, badRequest(err)
	}
	return await(ctx, func(done func(PresencePage, error)) { h.presence(q, done) })
}

func (h *Hub) presence(q PresenceQuery, done func(PresencePage, error)) {
	h.bus.Sync(func(missing []string, err error) {
		if err != nil {
			done(PresencePage{}, err)
			return
		}
		r := h.acquire(q.Room)
		answer := func() {
			r.mu.Lock()
			page := r.roster.page(q.After, pageSize(q.Limit), h.opts.MaxQueue/2)
			r.mu.Unlock()
			h.release(r)
			page.Missing = missing
			done(page, nil)
		}
		if r.whenRosterLoaded(answer) {
			answer()
		}
	})
}
