package rooms

import (
	"context"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

// drainStep is the longest time between two closes, so that a few clients go quickly.
const drainStep = 10 * time.Millisecond

var drained = Dismissal{Draining, "this node is draining; connect again"}

// Drain refuses new clients for good, and dismisses the present ones evenly
// over at most a given time, so that they do not all arrive elsewhere at once.
func (h *Hub) Drain(ctx context.Context, over time.Duration) {
	h.draining.Store(true)
	began, total := time.Now(), h.clients.count()
	over = min(over, time.Duration(total)*drainStep)
	for next, dismissed := uint64(0), 0; ctx.Err() == nil; {
		due := visitsPerTurn
		if elapsed := time.Since(began); elapsed < over {
			due = min(due, int(float64(total)*float64(elapsed)/float64(over))+1-dismissed)
		}
		if due <= 0 {
			flow.Sleep(ctx, drainStep)
			continue
		}
		clients := h.clients.from(next, due)
		if len(clients) == 0 {
			return
		}
		// They are not closed here: a member may want to finish its requests first.
		_, _ = h.visit(ctx, clients, func(c *Client) bool {
			c.Flush()
			c.member.Dismiss(drained)
			return true
		})
		next, dismissed = clients[len(clients)-1].number+1, dismissed+len(clients)
	}
}

// DrainAsked receives when some node's [Hub.AskToDrain] names this one. The hub
// already refuses new clients by then; calling Drain is up to the receiver.
func (h *Hub) DrainAsked() <-chan struct{} { return h.drainAsked }

var drainCall = call[string, bool]{"drain", callWait, func(h *Hub, _ context.Context, node string) (bool, error) {
	if node != h.bus.Name() {
		return false, nil
	}
	h.draining.Store(true)
	flow.Signal(h.drainAsked)
	return true, nil
}}

// AskToDrain returns once the named node has begun.
func (h *Hub) AskToDrain(ctx context.Context, node string) error {
	switch found, missing := drainCall.ask(ctx, h, node); {
	case slices.Contains(found, true):
		return nil
	case slices.Contains(missing, node):
		return Unavailable.Errorf("node %q did not answer", node)
	}
	return NotFound.Errorf("there is no node named %q", node)
}
