package control

import (
	"context"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/hub"
)

// drainStep is the longest time between two closes, so that a few clients go quickly.
const drainStep = 10 * time.Millisecond

// Drain refuses new clients for good, and dismisses the present ones evenly
// over at most a given time, so that they do not all arrive elsewhere at once.
func (c *Control) Drain(ctx context.Context, over time.Duration) {
	c.hub.StopAdmitting()
	began, total := time.Now(), c.hub.Stats().Connections
	over = min(over, time.Duration(total)*drainStep)
	for next, dismissed := uint64(0), 0; ctx.Err() == nil; {
		due := hub.VisitsPerTurn
		if elapsed := time.Since(began); elapsed < over {
			due = min(due, int(float64(total)*float64(elapsed)/float64(over))+1-dismissed)
		}
		if due <= 0 {
			flow.Sleep(ctx, drainStep)
			continue
		}
		clients := c.hub.ClientsFrom(next, due)
		if len(clients) == 0 {
			return
		}
		_, _ = c.hub.Visit(ctx, clients, func(client *hub.Client) bool {
			client.Dismiss(hub.Drained)
			return true
		})
		next, dismissed = clients[len(clients)-1].Number()+1, dismissed+len(clients)
	}
}

// DrainAsked receives when some node's [Control.AskToDrain] names this one. The hub
// already refuses new clients by then; calling Drain is up to the receiver.
func (c *Control) DrainAsked() <-chan struct{} { return c.drainAsked }

func (c *Control) drainHere(_ context.Context, node string) (bool, error) {
	if node != c.opts.Bus.Name() {
		return false, nil
	}
	c.hub.StopAdmitting()
	flow.Signal(c.drainAsked)
	return true, nil
}

// AskToDrain returns once the named node has begun.
func (c *Control) AskToDrain(ctx context.Context, node string) error {
	switch found, missing := c.calls.drain.Ask(ctx, node); {
	case slices.Contains(found, true):
		return nil
	case slices.Contains(missing, node):
		return event.Unavailable.Errorf("node %q did not answer", node)
	}
	return event.NotFound.Errorf("there is no node named %q", node)
}
