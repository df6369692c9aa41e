package client

import (
	"cmp"
	"context"
	"time"

	"github.com/roomcast/roomcast/internal/jsontext"
)

const (
	// One request joins at most maxJoinRooms, and costs one of the rate for every roomsPerCost.
	maxJoinRooms = 1000
	roomsPerCost = 10
	// joinOverhead is more than such a request takes besides its items.
	joinOverhead = 64
)

// JoinOptions say what a [Room] gives besides new messages.
type JoinOptions struct {
	// Last is how many of the newest stored messages come first.
	Last int
	// Since is a cursor, such as a saved [Room.Cursor]. The messages after it come first.
	// If some of them are no longer stored, a [KindGap] comes first, and Last applies instead.
	Since string
	// Unread is a cursor, after which [Room.Unread] counts the messages.
	Unread string
	// Presence gives [Room.Members] and its changes, starting with a [KindOnline] for each user.
	Presence bool
	// State gives [Room.State] and its changes, starting with a [KindState] for each slot.
	State bool
}

// Join enters a room, and returns once the members and state that opts ask for are loaded. The
// room gets every message that is published after that. Join waits while the client is offline
// or the gateway is unavailable, and calls that overlap share a request.
//
// A client can be in a room only once. Joining it again before [Room.Leave] is [ErrBadRequest].
func (c *Client) Join(ctx context.Context, room string, opts *JoinOptions) (*Room, error) {
	opts = cmp.Or(opts, &JoinOptions{})
	if err := cmp.Or(checkRoom(room, opts.Since, opts.Unread), ctx.Err()); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.rooms[room]
	switch {
	case c.ctx.Err() != nil:
		return nil, context.Cause(c.ctx)
	case r != nil && !r.unclaimed:
		return nil, ErrBadRequest.errorf("the client is already in room %q", room)
	case r != nil && *opts == JoinOptions{}:
		r.unclaimed = false
		return r, nil
	case r != nil:
		r.finish(nil)
	}
	r = &Room{client: c, name: room, opts: *opts, needsJoin: true}
	c.rooms[room] = r
	c.wakeJoins()
	for !r.joinedOnce || r.opts.Presence && !r.users.loaded || r.opts.State && !r.slots.loaded {
		if r.events.closed {
			return nil, cmp.Or(r.events.err, ErrClosed)
		} else if err := ctx.Err(); err != nil {
			r.leave(nil)
			return nil, err
		}
		progress := r.progress.wait()
		c.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return r, nil
}

// onAdded keeps the events of a room that the backend has added, for a Join that may follow.
func (c *Client) onAdded(push *frame) {
	if c.rooms[push.Room] == nil {
		delete(c.leaving, push.Room)
		c.rooms[push.Room] = &Room{client: c, name: push.Room, unclaimed: true, member: true, joinedOnce: true, cursor: push.Cursor, resumeFrom: push.Cursor}
	}
}

func (c *Client) wakeJoins() {
	select {
	case c.joinsDue <- struct{}{}:
	default:
	}
}

// keepRooms sends a connection's joins and leaves, one request at a time so that they keep
// their order. It calls restored whenever it has none left to send.
func (c *Client) keepRooms(link *conn, restored func()) {
	for link.ctx.Err() == nil {
		c.mu.Lock()
		left, batch := c.nextLeave(), joinBatch{}
		if left == "" {
			batch = c.nextJoins(&link.terms)
		}
		c.mu.Unlock()
		if left != "" {
			_, _ = link.persist(link.ctx, newRequest("leave", left)) // pushes from the room are ignored anyway
			continue
		} else if len(batch.rooms) > 0 {
			c.sendJoins(link, batch)
			continue
		}
		restored()
		var retry <-chan time.Time
		if !batch.retryAt.IsZero() {
			retry = time.After(time.Until(batch.retryAt))
		}
		select {
		case <-c.joinsDue:
		case <-retry:
		case <-link.ctx.Done():
		}
	}
}

func (c *Client) nextLeave() string {
	for room := range c.leaving {
		delete(c.leaving, room)
		return room
	}
	return ""
}

// joinBatch is the rooms of one request.
type joinBatch struct {
	rooms []*Room
	items []jsontext.Object // not ended
	// retryAt is when the first of the rooms that have to wait is due.
	retryAt time.Time
}

func (c *Client) nextJoins(t *terms) (batch joinBatch) {
	most, size, now := maxJoinRooms, joinOverhead, time.Now()
	if t.firstRelease() {
		most = 1
	} else if t.Rate > 0 {
		most = min(most, t.Rate*roomsPerCost)
	}
	for _, r := range c.rooms {
		switch {
		case !r.needsJoin:
		case r.joinAfter.After(now):
			if batch.retryAt.IsZero() || r.joinAfter.Before(batch.retryAt) {
				batch.retryAt = r.joinAfter
			}
		case t.firstRelease() && (r.opts.State && !r.slots.loaded || r.opts.Unread != "" && !r.joinedOnce):
			r.leave(errFirstRelease)
		default:
			item := r.joinItem()
			if size += len(item) + len("},"); len(batch.rooms) > 0 && (size > t.MaxMessage || len(batch.rooms) == most) {
				return batch
			}
			batch.rooms, batch.items = append(batch.rooms, r), append(batch.items, item)
		}
	}
	return batch
}

func (r *Room) joinItem() jsontext.Object {
	item := addFlag(addFlag(jsontext.Begin(nil).Text("room", r.name), "presence", r.opts.Presence), "state", r.opts.State)
	if r.joinedOnce {
		return item.Text("since", r.resumeFrom)
	}
	return addCount(item.Text("since", r.opts.Since).Text("unread", r.opts.Unread), "last", r.opts.Last)
}

func (c *Client) sendJoins(link *conn, batch joinBatch) {
	r := request{fields: batch.items[0], cost: (len(batch.rooms) + roomsPerCost - 1) / roomsPerCost}
	if len(batch.rooms) > 1 {
		r.fields = jsontext.List(jsontext.Begin(nil), "rooms", batch.items, func(to []byte, item jsontext.Object) []byte { return append(to, item.End()...) })
	}
	r.fields = r.fields.Text("op", "join")
	r.onReply = func(reply *frame) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, room := range batch.rooms {
			if i < len(reply.Results) {
				room.onJoinReply(link, &reply.Results[i])
			} else {
				room.onJoinReply(link, reply)
			}
		}
	}
	if _, err := link.call(link.ctx, r); err != nil && link.ctx.Err() == nil { // it is too large
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, room := range batch.rooms {
			room.leave(err)
		}
	}
}

// onJoinReply runs on the connection's reader, so that the pushes after the reply find the room ready.
func (r *Room) onJoinReply(link *conn, reply *frame) {
	switch {
	case r.events.closed:
	case reply.mayPassLater():
		r.joinAfter = time.Now().Add(reply.retryDelay(r.joinFailures))
		r.joinFailures++
	case reply.Code != "":
		if r.joinedOnce {
			r.events.push(Event{Kind: KindLeft, Room: r.name, Reason: string(reply.Code)})
		}
		if r.member {
			r.leave(reply.err())
		} else {
			r.finish(reply.err())
		}
	default:
		r.onJoined(link, reply)
	}
}

func (r *Room) onJoined(link *conn, reply *frame) {
	missed := !reply.Recovered && (r.joinedOnce || r.opts.Since != "")
	if !r.joinedOnce {
		r.truncated, r.unread = reply.Truncated, reply.Unread
		if r.cursor = reply.Cursor; missed {
			r.cursor = r.opts.Since // until the reader has seen the gap
		}
	}
	r.member, r.joinedOnce, r.needsJoin, r.joinFailures = true, true, false, 0
	// A reconnect may come while the reader is still behind. It then resumes later, from where it was.
	if r.behind = r.behind && !r.events.empty() || r.events.full(); !r.behind {
		if r.resumeFrom = reply.Cursor; missed {
			r.emit(Event{Kind: KindGap, Room: r.name, Cursor: reply.Cursor})
		}
	}
	if r.opts.State {
		r.slots.startLoading()
	}
	if r.opts.Presence {
		r.users.startLoading()
		load := r.users.loads
		link.running.Go(func() { r.loadUsers(link, load) })
	}
	r.progress.notify()
}
