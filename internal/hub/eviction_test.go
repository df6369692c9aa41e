package hub_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// startSmallStore gives each stream 512 KiB. The room "inbox" keeps an hour, and all others ttl.
func startSmallStore(t *testing.T, ttl time.Duration) *hub.Hub {
	log := slog.New(slog.DiscardHandler)
	server, err := poller.New(poller.Options{Loops: 1, Logger: log})
	testkit.Check(t, err)
	b, err := bus.Open(bus.Options{Namespace: "test", DataDir: t.TempDir(), MaxData: 1 << 10, Logger: log, History: bus.History{Size: 10, TTL: time.Hour, MaxBytes: 8 << 20}})
	testkit.Check(t, err)
	h := hub.New(hub.Options{
		Bus: b, Server: server, MaxData: 1 << 10, MaxQueue: 1 << 20, Logger: log,
		Policy: func(string) event.Policy { return event.Policy{History: true} },
		Retention: func(room string) (limits store.Limits) {
			if room != "inbox" {
				limits.TTL = ttl
			}
			return limits
		},
	})
	t.Cleanup(func() {
		_ = server.Shutdown(t.Context())
		h.Close()
		b.Close()
	})
	h.Start()
	testkit.Check(t, h.Prepare(t.Context()))
	return h
}

// fillWithSmallRooms stores one message in "inbox", and then a stream's worth of
// rooms that are each too small to be singled out. It reports whether the first is left.
func fillWithSmallRooms(t *testing.T, h *hub.Hub) (inboxKept bool) {
	data := []byte(`"` + strings.Repeat("x", 400) + `"`)
	batch := []hub.Publication{{Room: "inbox", Data: data}}
	for i := 0; len(batch) < 1500; i++ {
		if room := fmt.Sprint("room", i); bus.Shard(room) == bus.Shard("inbox") {
			batch = append(batch, hub.Publication{Room: room, Data: data})
		}
	}
	for _, p := range batch {
		_, err := h.Publish(t.Context(), p)
		testkit.Check(t, err)
	}
	testkit.Eventually(t, "space to be made", func() bool { return h.HistoryStats().Trimmed+h.HistoryStats().EvictedOldest > 0 })
	page, err := h.History(t.Context(), history.Query{Room: "inbox"})
	testkit.Check(t, err)
	testkit.Equal(t, "truncated", page.Truncated, len(page.Messages) == 0)
	return len(page.Messages) == 1
}

func TestExpiredMessagesMakeWayForRetainedOnes(t *testing.T) {
	h := startSmallStore(t, time.Millisecond)
	testkit.Equal(t, "whether the inbox is kept", fillWithSmallRooms(t, h), true)
	testkit.Equal(t, "evictions", h.HistoryStats().Evicted+h.HistoryStats().EvictedOldest, 0)
}

func TestAStreamFullOfSmallRoomsLosesItsOldest(t *testing.T) {
	h := startSmallStore(t, time.Hour)
	testkit.Equal(t, "whether the inbox is kept", fillWithSmallRooms(t, h), false)
	testkit.Equal(t, "evictions from large rooms", h.HistoryStats().Evicted, 0)
}
