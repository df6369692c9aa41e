package embedded

import (
	"errors"
	"sync/atomic"
	"time"
)

// maxStalledChecks is how many checks in a row may find no progress. NATS itself waits for up to
// 12 s while it turns JetStream off.
const maxStalledChecks = 20

// ErrDeadlocked is the reason for ending the process after [Server.WatchForDeadlock].
var ErrDeadlocked = errors.New("the embedded NATS server has deadlocked, which a full disk can cause; no acknowledged message is lost, but the gateway must be started again")

// WatchForDeadlock closes deadlocked if Supervise or Close gets stuck in the server. NATS 2.15 takes
// a stream's lock twice if a write fails during a purge. It then cannot shut down, and a client that
// reads the stream blocks for good. No other server may open its files, so the process has to end.
func (s *Server) WatchForDeadlock(deadlocked chan<- struct{}) {
	s.watchdog.reset()
	go s.watchdog.run(deadlocked)
}

// watchdog counts checks and not time, so that a process that has been suspended does not seem to be stuck.
type watchdog struct {
	interval   time.Duration
	checksLeft atomic.Int64
	stopped    chan struct{}
}

func newWatchdog(interval time.Duration) *watchdog {
	return &watchdog{interval: interval, stopped: make(chan struct{})}
}

// reset reports progress.
func (w *watchdog) reset() { w.allow(0) }

// allow is reset before a step that may take some more time.
func (w *watchdog) allow(more time.Duration) {
	w.checksLeft.Store(maxStalledChecks + int64(more/w.interval))
}

func (w *watchdog) run(expired chan<- struct{}) {
	for w.checksLeft.Add(-1) >= 0 {
		select {
		case <-w.stopped:
			return
		case <-time.After(w.interval):
		}
	}
	close(expired)
}
