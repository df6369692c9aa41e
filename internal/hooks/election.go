package hooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/presence"
)

// runElection makes this node the announcer whenever it has run longer than every other live
// node. For a moment two nodes may both think that they are the announcer. Only one that
// reaches the store can act, and at worst an event is reported twice.
func (w *Webhooks) runElection(ctx context.Context, tracker *presence.Tracker, grace time.Duration) {
	own := fmt.Sprintf("%016x-%016x", time.Now().UnixNano(), w.bus.ID())
	tracker.AddCandidate(own)
	var mu sync.Mutex
	candidates := map[string]struct{}{own: {}}
	stop, err := tracker.Follow(ctx, presence.Candidates, func(name string, present bool) {
		mu.Lock()
		defer mu.Unlock()
		if present {
			candidates[name] = struct{}{}
		} else {
			delete(candidates, name)
		}
	})
	if err != nil {
		return // ctx has ended
	}
	defer stop()
	elected := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Min(slices.Collect(maps.Keys(candidates))) == own
	}
	for ctx.Err() == nil {
		if elected() {
			if err := w.announce(ctx, tracker, grace, elected); err != nil && ctx.Err() == nil {
				w.log.Debug("stopped announcing users and rooms for now", "cause", err)
			}
		}
		flow.Sleep(ctx, announceInterval)
	}
}
