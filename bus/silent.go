package bus

import (
	"maps"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/bushooks"
)

// maxSilent bounds the silent nodes that are remembered, since one with a generated name never returns.
const maxSilent = 256

func init() {
	bushooks.Silent = func(bus any) map[string]time.Time {
		t := &bus.(*Bus).peers
		t.mu.Lock()
		defer t.mu.Unlock()
		return maps.Clone(t.silent)
	}
	bushooks.ForgetSilent = func(bus any, name string) {
		t := &bus.(*Bus).peers
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.silent, name)
	}
}

// noteSilence takes a peer that has just left the table, whose lock the caller holds.
func (t *peerTable) noteSilence(gone *peer) {
	for _, p := range t.nodes {
		if p.name == gone.name {
			return // it has restarted
		}
	}
	if t.silent[gone.name] = gone.heardAt; len(t.silent) > maxSilent {
		delete(t.silent, slices.MinFunc(slices.Collect(maps.Keys(t.silent)), func(a, b string) int { return t.silent[a].Compare(t.silent[b]) }))
	}
}
