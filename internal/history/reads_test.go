package history

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestAReadIsSkippedOnceAllWhoAskedHaveGone(t *testing.T) {
	var r storeReads
	r.init()
	defer r.stop()
	testkit.Check(t, r.slots.Acquire(r.ctx, maxStoreReads))
	var gone atomic.Bool
	leaves, stays := r.whileWanted(func() bool { return !gone.Load() }), r.whileWanted(func() bool { return true })
	var reads atomic.Int32
	var asking sync.WaitGroup
	for key, askers := range map[string][]context.Context{"skipped": {leaves, leaves}, "shared": {leaves, stays}, "the node's own": {r.ctx}} {
		for i, asker := range askers {
			asking.Go(func() {
				_, err := shareRead(asker, &r, r.run, key, func(context.Context) (int32, error) { return reads.Add(1), nil })
				if (err != nil) != (key == "skipped") {
					t.Errorf("the read %q ended with %v", key, err)
				}
			})
			testkit.Eventually(t, "the asker to wait", func() bool {
				r.mu.Lock()
				defer r.mu.Unlock()
				return r.flights[key] != nil && len(r.flights[key].askers) > i
			})
		}
	}
	gone.Store(true)
	r.slots.Release(maxStoreReads)
	if asking.Wait(); reads.Load() != 2 {
		t.Fatalf("%d reads were made", reads.Load())
	}
}
