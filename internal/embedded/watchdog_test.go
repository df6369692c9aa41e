package embedded

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestAClientThatStaysBlockedIsADeadlock(t *testing.T) {
	s, err := Start(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}, slog.New(slog.DiscardHandler))
	testkit.Check(t, err)
	defer s.Close()
	s.watchdog.interval = checkInterval / 5

	var client sync.Mutex
	var calls atomic.Int32
	var supervising sync.WaitGroup
	defer supervising.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	supervising.Go(func() {
		s.Supervise(ctx, func() bool {
			client.Lock()
			defer client.Unlock()
			return calls.Add(1) > 0
		})
	})
	deadlocked := make(chan struct{})
	s.WatchForDeadlock(deadlocked)

	limit := maxStalledChecks * s.watchdog.interval
	testkit.Eventually(t, "more time than a stall may last", func() bool { return time.Duration(calls.Load())*checkInterval > limit })
	select {
	case <-deadlocked:
		t.Fatal("a server that answers was given up")
	default:
	}
	client.Lock()
	defer client.Unlock()
	testkit.Receive(t, "the deadlock to be noticed", deadlocked)
}
