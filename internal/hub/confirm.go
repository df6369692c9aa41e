package hub

import (
	"context"

	"github.com/roomcast/roomcast/internal/confirm"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

var errNoConfirmations = event.BadRequest.Errorf("confirmation needs history and --webhook-url, with message.unconfirmed among --webhook-events")

func (h *Hub) trackConfirmations() {
	if h.history != nil && h.opts.Unconfirmed != nil {
		h.confirmations = confirm.New(store.Of(h.bus), h.history, h.opts.Unconfirmed, h.opts.Logger)
		h.history.SetObserver(h.confirmations)
	}
}

// admitConfirmation refuses a backend's publication whose confirmation could not be kept track of.
func (h *Hub) admitConfirmation(ctx context.Context, p Publication) error {
	switch {
	case p.ConfirmWithin == 0:
		return nil
	case p.ConfirmWithin < confirm.MinWait || p.ConfirmWithin > confirm.MaxWait:
		return event.BadRequest.Errorf(`"confirm_ms" must be from %d to %d`, confirm.MinWait.Milliseconds(), confirm.MaxWait.Milliseconds())
	case h.confirmations == nil:
		return errNoConfirmations
	case !h.Stores(p) || p.Slot != "":
		return event.BadRequest.Errorf(`"confirm_ms" is only for a message that is stored in its room's history`)
	}
	return h.confirmations.Admit(ctx)
}

// afterConfirmationIsSaved delays the answer to the publisher of a message that wants a confirmation.
func (h *Hub) afterConfirmationIsSaved(room string, done func(string, error)) func(string, error) {
	return func(cursor string, err error) {
		if err != nil {
			done("", err)
			return
		}
		h.confirmations.Published(room, cursor, func(err error) { done(cursor, err) })
	}
}

// Confirm says that a member has seen a message. It calls done, perhaps before it returns.
func (c *Client) Confirm(room, cursor string, done func(struct{}, error)) {
	switch m := c.in(room); {
	case m == nil || !m.admitted():
		done(struct{}{}, event.Forbidden.Errorf("only a member of room %q may confirm its messages; join it first", room))
	case c.hub.confirmations == nil:
		done(struct{}{}, errNoConfirmations)
	default:
		answer := onLoop(c, done)
		c.hub.confirmations.Confirm(room, cursor, func(err error) { answer(struct{}{}, err) })
	}
}

// ConfirmationStats is zero on a node that takes no confirmations.
func (h *Hub) ConfirmationStats() confirm.Stats {
	if h.confirmations == nil {
		return confirm.Stats{}
	}
	return h.confirmations.Stats()
}
