package stage

import (
	"context"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// Streams is a [Gateway] whose clients have Server-Sent Events in place of a WebSocket.
type Streams struct{ Duplex bool }

// Prepare implements [Server].
func (s Streams) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	launch, err := Gateway{}.Prepare(ctx, t)
	return func(ctx context.Context, r *Running) error {
		err := launch(ctx, r)
		r.Target.Dialect = load.Events(s.Duplex)
		return err
	}, err
}
