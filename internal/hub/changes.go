package hub

import (
	"cmp"
	"context"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/store"
)

// CheckChange says what is wrong with the form of an edit or a delete.
func (h *Hub) CheckChange(c history.Change) error {
	switch err := names.CheckRoom(c.Room); {
	case err != nil:
		return event.AsBadRequest(err)
	case c.Target == "":
		return event.BadRequest.Errorf(`"target" is missing`)
	case c.Delete:
		return nil
	}
	return h.CheckData(c.Data, c.Binary)
}

func (h *Hub) mayChange(c history.Change) error {
	if !h.Policy(c.Room).History {
		return c.NotFound()
	}
	return cmp.Or(h.CheckReady(), store.Of(h.bus).CheckUpgraded("edits and deletes"))
}

// Change edits or deletes any message for the backend, and returns the change's own
// cursor. It checks c itself. If ctx ends first, the outcome is unknown.
func (h *Hub) Change(ctx context.Context, c history.Change) (cursor string, err error) {
	if err := h.CheckChange(c); err != nil {
		return "", err
	}
	e, err := h.change(ctx, c)
	if err != nil {
		return "", err
	}
	return e.Cursor, nil
}

func (h *Hub) change(ctx context.Context, c history.Change) (*event.Event, error) {
	if err := h.mayChange(c); err != nil {
		return nil, err
	}
	if whenOpen := h.congestion(Publication{Room: c.Room}, true); whenOpen != nil {
		patience, cancel := context.WithTimeout(ctx, maxPublishWait)
		defer cancel()
		if flow.Await(patience, whenOpen) != nil {
			return nil, errOverloaded
		}
	}
	return h.history.Change(ctx, c)
}

// Change is [Hub.Change] for a message of the client's user. change must have passed
// [Hub.CheckChange], and its data is retained. A client has one such request at a time.
func (c *Client) Change(change history.Change, done func(cursor string, err error)) {
	if err := c.mayUse(change.Room); err != nil {
		done("", err)
		return
	}
	h, finish := c.hub, onLoop(c, done)
	change.Author = c.UserIn(change.Room)
	go func() {
		switch e, err := h.change(h.ctx, change); {
		case err != nil:
			finish("", err)
		case h.opts.Changed == nil:
			finish(e.Cursor, nil)
		default:
			h.opts.Changed(e, change.Author, func(err error) { finish(e.Cursor, err) })
		}
	}()
}

// FindOwn calls done, perhaps before it returns, with the refusal that [Client.Change] would meet just now, or nil.
func (c *Client) FindOwn(change history.Change, done func(error)) {
	h := c.hub
	if err := cmp.Or(c.mayUse(change.Room), h.mayChange(change)); err != nil {
		done(err)
		return
	}
	change.Author = c.UserIn(change.Room)
	go func() {
		err := h.history.FindTarget(h.ctx, change)
		c.conn.Post(func() { done(err) })
	}()
}

// EraseUser deletes all that a user has stored in any room, and counts the messages that were in history.
func (h *Hub) EraseUser(ctx context.Context, user string) (messages int, err error) {
	if err := cmp.Or(event.AsBadRequest(names.CheckUser(user)), h.CheckReady(), store.Of(h.bus).CheckUpgraded("deletes")); err != nil {
		return 0, err
	}
	if err := h.EraseSlots(ctx, user); err != nil || h.history == nil {
		return 0, err
	}
	// The copies go first, so that none becomes a webhook after history has redacted the queue,
	// and again afterwards, since a trim may have made one meanwhile.
	if err := h.eraseAwaitedCopies(ctx, user); err != nil {
		return 0, err
	}
	if messages, err = h.history.EraseUser(ctx, user); err != nil {
		return 0, err
	}
	return messages, h.eraseAwaitedCopies(ctx, user)
}

func (h *Hub) eraseAwaitedCopies(ctx context.Context, user string) error {
	if h.confirmations == nil {
		return nil
	}
	return h.confirmations.EraseUser(ctx, user)
}

// Outdated is [history.History.Outdated].
func (h *Hub) Outdated(ctx context.Context, t event.Text, exact bool) (bool, error) {
	if h.history == nil {
		return false, nil
	}
	return h.history.Outdated(ctx, t, exact)
}

// ChangeStats never waits.
func (h *Hub) ChangeStats() history.ChangeStats {
	if h.history == nil {
		return history.ChangeStats{}
	}
	return h.history.ChangeStats()
}
