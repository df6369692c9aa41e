package control

import (
	"context"

	"github.com/roomcast/roomcast/internal/hub"
)

type terminateOrder struct {
	User, Dialect string
}

// Terminate closes the connections of one dialect that have signed in as a user.
func (c *Control) Terminate(ctx context.Context, user, dialect string) Outcome {
	return outcomeOf(c.calls.terminate.Ask(ctx, terminateOrder{user, dialect}))
}

func (c *Control) terminateHere(ctx context.Context, order terminateOrder) (int, error) {
	return c.hub.Visit(ctx, c.hub.ClientsOf(order.User), func(client *hub.Client) bool {
		meant := client.User() == order.User && client.Dialect() == order.Dialect
		if meant {
			client.Dismiss(kicked)
		}
		return meant
	})
}
