package hub

import (
	"cmp"
	"context"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/presence"
)

// History calls done, perhaps before it returns. q must have passed its Check. A
// room without history has an empty one.
func (c *Client) History(q history.Query, done func(history.Page, error)) {
	if err := c.mayUse(q.Room); err != nil {
		done(history.Page{}, err)
		return
	}
	c.hub.readHistory(q, c.isOpen, whenPageFits(c, q.Room, func(page history.Page, err error) {
		current := true
		if len(page.Messages) > 0 {
			page, current = c.hub.history.Refresh(q.Room, page)
		}
		if current {
			done(page, err)
		} else {
			c.History(q, done)
		}
	}))
}

// History is [Client.History] for the backend.
func (h *Hub) History(ctx context.Context, q history.Query) (history.Page, error) {
	if err := q.Check(); err != nil {
		return history.Page{}, err
	}
	wanted := func() bool { return ctx.Err() == nil }
	return flow.Result(ctx, func(done func(history.Page, error)) { h.readHistory(q, wanted, done) })
}

func (h *Hub) readHistory(q history.Query, wanted func() bool, done func(history.Page, error)) {
	if h.Policy(q.Room).History {
		h.history.Page(q, h.opts.MaxQueue/2, wanted, done)
	} else {
		done(history.Page{}, nil)
	}
}

// Purge deletes a room's history and its slots' values. Cursors from before it no longer resume.
func (h *Hub) Purge(ctx context.Context, room string) error {
	if err := names.CheckRoom(room); err != nil {
		return event.AsBadRequest(err)
	}
	if err := h.PurgeSlots(ctx, room); err != nil || h.history == nil {
		return err
	}
	return h.history.Purge(ctx, room)
}

// StoredRooms lists the rooms that have history, in the order of their names.
func (h *Hub) StoredRooms(ctx context.Context, prefix, after string, limit int) (event.Page[string], error) {
	if err := h.CheckReady(); err != nil || h.history == nil {
		return event.Page[string]{}, err
	}
	return h.history.Rooms(ctx, prefix, after, limit)
}

// Present calls done, perhaps before it returns, with an answer that reflects
// every join and leave that any node had answered before the call.
func (c *Client) Present(q presence.Query, done func(presence.Page, error)) {
	h := c.hub
	err := c.mayUse(q.Room)
	if err == nil && !h.Policy(q.Room).Presence {
		err = event.Forbidden.Errorf("room %q does not show who is in it", q.Room)
	}
	if err != nil {
		done(presence.Page{}, err)
		return
	}
	h.Presence.List(q, h.opts.MaxQueue/2, whenPageFits(c, q.Room, done))
}

// Present is [Client.Present] for the backend, from which no policy hides it.
func (h *Hub) Present(ctx context.Context, q presence.Query) (presence.Page, error) {
	if err := names.CheckRoom(q.Room); err != nil {
		return presence.Page{}, event.AsBadRequest(err)
	}
	return flow.Result(ctx, func(done func(presence.Page, error)) { h.Presence.List(q, h.opts.MaxQueue/2, done) })
}

// whenPageFits adapts the callback for a page of a room, so that any goroutine may
// call it. It waits until the page is sure to fit the client's queue, and withholds
// it if the client has been banned meanwhile. A client has one such request at a time.
func whenPageFits[T any](c *Client, room string, done func(T, error)) func(T, error) {
	answer := func(page T, err error) {
		if err = cmp.Or(err, c.mayUse(room)); err != nil {
			page = *new(T)
		}
		done(page, err)
	}
	return onLoop(c, func(page T, err error) {
		if c.conn.Buffered() <= c.hub.opts.MaxQueue/4 {
			answer(page, err)
			return
		}
		c.pageWaits = true
		c.conn.WhenDrained(func() {
			c.pageWaits = false
			answer(page, err)
			c.resumeReplays()
		})
	})
}
