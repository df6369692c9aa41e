package stage

import (
	"context"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// Dialects is a [Gateway] with Pusher's protocol on, whose clients and backend speak either that
// or Roomcast's own. In the second case, the backend's messages are volatile.
type Dialects struct{ Pusher bool }

// Prepare implements [Server].
func (d Dialects) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	secret := newSecret()
	args := []string{"--pusher-app-id", load.PusherAppID, "--pusher-key", load.PusherKey, "--pusher-secret", secret, "--pusher-client-events"}
	launch, err := Gateway{Args: args}.Prepare(ctx, t)
	return func(ctx context.Context, r *Running) error {
		err := launch(ctx, r)
		if r.Target.Dialect = load.Volatile(); d.Pusher {
			r.Target.Dialect, r.Target.APIPorts = load.Pusher(secret), r.Target.Ports
		}
		return err
	}, err
}
