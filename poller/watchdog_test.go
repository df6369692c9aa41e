package poller_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

const stuckAfter = 20 * time.Millisecond

var watched = poller.Options{Loops: 2, StuckAfter: stuckAfter}

// block holds l up, and returns once the watchdog has said so.
func (r *rig) block(l *poller.Loop) (release func()) {
	r.t.Helper()
	gate, release := newGate(r.t)
	begun := make(chan struct{})
	l.Post(func() { close(begun); <-gate })
	testkit.Receive(r.t, "the task to begin", begun)
	testkit.Eventually(r.t, "the watchdog", func() bool { return r.stuckLines(l) == 1 })
	return release
}

// stuckLines counts the reports on l that no recovery has followed. On a busy
// machine any loop may be late now and then.
func (r *rig) stuckLines(l *poller.Loop) int {
	log := r.log.String()
	count := func(message string) int {
		return strings.Count(log, fmt.Sprintf(`%s" loop=%d `, message, l.Index()))
	}
	return count("loop is stuck") - count("loop is running again")
}

func TestAStuckLoopIsLoggedOnceAndShowsInItsLoad(t *testing.T) {
	eachRigWith(t, watched, func(t *testing.T, r *rig) {
		_, p := r.connect(nil)
		l := p.Loop()
		release := r.block(l)
		testkit.Eventually(t, "the figures of a stuck loop", func() bool {
			load := l.Load()
			return load.Connections == 1 && load.Busy > 0.9 && load.Busy <= 1 && load.Lag > 3*stuckAfter && load.BusyTotal > 3*stuckAfter
		})
		if lines := r.stuckLines(l); lines != 1 {
			t.Errorf("it was logged %d times", lines)
		}
		release()
		testkit.Eventually(t, "the figures of an idle loop", func() bool {
			load := l.Load()
			return r.stuckLines(l) == 0 && load.Busy < 0.1 && load.Lag < stuckAfter && load.BusyTotal > 3*stuckAfter
		})
	})
}

func TestTheAcceptingLoopIsWatchedToo(t *testing.T) {
	eachRigWith(t, watched, func(t *testing.T, r *rig) {
		r.block(r.Acceptor())()
		testkit.Eventually(t, "the recovery", func() bool { return r.stuckLines(r.Acceptor()) == 0 })
	})
}

func TestASlowShutdownLeavesNoLoopLookingStuck(t *testing.T) {
	eachRigWith(t, watched, func(t *testing.T, r *rig) {
		client, _ := r.connect(nil)
		result := r.shutdown(context.Background())
		expectEOF(t, client)
		expectNothing(t, "end of Shutdown", result)
		testkit.Check(t, client.Close())
		testkit.Check(t, testkit.Receive(t, "the shutdown", result))
		for _, l := range r.Loops() {
			if r.stuckLines(l) != 0 {
				t.Errorf("loop %d was given up as stuck:\n%s", l.Index(), r.log)
			}
		}
	})
}

// BusyTotal feeds a counter, for which any step back means a restart.
func TestBusyTotalNeverRunsBackwards(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		_, p := r.connect(nil)
		var again func()
		again = func() { p.Post(again) }
		again()
		var last time.Duration
		for start := time.Now(); time.Since(start) < aWhile; {
			total := p.Loop().Load().BusyTotal
			if total < last {
				t.Fatalf("it went from %v to %v", last, total)
			}
			last = total
		}
	})
}
