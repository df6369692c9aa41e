package poller_test

import (
	"errors"
	"net"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

func TestAddressFamilies(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			address := net.JoinHostPort(host, "0")
			probe, err := net.Listen("tcp", address)
			if err != nil {
				t.Skip(err)
			}
			testkit.Check(t, probe.Close())
			testkit.EachModel(t, func(t *testing.T, model poller.Model) {
				client, p := newRig(t, poller.Options{Model: model}, address).connect(nil)
				expectEcho(t, client)
				if got, want := ask(p, p.RemoteAddr).String(), client.LocalAddr().String(); got != want {
					t.Errorf("RemoteAddr is %s, want %s", got, want)
				}
			})
		})
	}
}

func TestListenNamesWhatIsWrong(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		if _, err := r.Listen("127.0.0.1:0", nil); err == nil || !strings.Contains(err.Error(), "already listening") {
			t.Errorf("a second Listen returned %v", err)
		}
		second, err := poller.New(poller.Options{Model: r.Model()})
		testkit.Check(t, err)
		defer func() { testkit.Check(t, second.Shutdown(t.Context())) }()
		if _, err = second.Listen(r.address, nil); !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), r.address) {
			t.Errorf("listening on a port in use returned %v", err)
		}
		_, err = second.Listen("127.0.0.1:0", nil) // a failure does not use the server up
		testkit.Check(t, err)
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	for cause, opts := range map[string]poller.Options{
		`"kqueue"`:      {Model: "kqueue"},
		"-1 loops":      {Loops: -1},
		"-2 workers":    {Workers: -2},
		"after -1ns":    {StuckAfter: -1},
		"-3 buffered":   {MaxBuffered: -3},
		"-4 sockets":    {MaxSockets: -4},
		"-5 handshakes": {MaxHandshakes: -5},
	} {
		if _, err := poller.New(opts); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("New(%+v) returned %v, want it to name %s", opts, err, cause)
		}
	}
}

func TestModelNamesAreReadLeniently(t *testing.T) {
	for name, want := range map[poller.Model]poller.Model{"": poller.Reactors, " Single-POOL ": poller.SinglePool} {
		if got := newRig(t, poller.Options{Model: name}, "127.0.0.1:0").Model(); got != want {
			t.Errorf("%q chose %s, want %s", name, got, want)
		}
	}
}

func TestConnectionsSpreadEvenlyOverTheLoops(t *testing.T) {
	const count = 12
	eachRigWith(t, poller.Options{Loops: 3}, func(t *testing.T, r *rig) {
		loops := 3
		if r.Model() == poller.Single || r.Model() == poller.SinglePool {
			loops = 1
		}
		if len(r.Loops()) != loops {
			t.Fatalf("there are %d loops, want %d", len(r.Loops()), loops)
		}
		for range count {
			expectEcho(t, r.dial())
		}
		for i, l := range r.Loops() {
			if has := l.Load().Connections; l.Index() != i || has != count/loops {
				t.Errorf("loop %d has index %d and %d connections, want %d", i, l.Index(), has, count/loops)
			}
		}
	})
}

func TestOnlyBlockingSpendsGoroutinesOnIdleConnections(t *testing.T) {
	const count, slack = 200, 5
	eachRig(t, func(t *testing.T, r *rig) {
		before := runtime.NumGoroutine()
		for range count {
			expectEcho(t, r.dial())
		}
		want := 0
		if r.Model() == poller.Blocking {
			want = 2 * count
		}
		if added := runtime.NumGoroutine() - before; added < want-slack || added > want+slack {
			t.Errorf("%d connections added %d goroutines, want %d", count, added, want)
		}
	})
}

// Each poster waits for its task, so the loop keeps falling asleep just as the
// next one arrives, and a lost wake-up hangs the test.
func TestPostsKeepTheirOrderAndAlwaysWakeTheLoop(t *testing.T) {
	const posters, rounds = 3, 1000
	eachRig(t, func(t *testing.T, r *rig) {
		total := 0 // unguarded, so that the race detector sees any overlap
		var posting sync.WaitGroup
		for range posters {
			posting.Go(func() {
				ran := make(chan int, 2)
				for range rounds {
					r.Loops()[0].Post(func() { total++; ran <- 1 })
					r.Loops()[0].Post(func() { total++; ran <- 2 })
					if first, second := <-ran, <-ran; first > second {
						t.Error("a task overtook an earlier one")
					}
				}
			})
		}
		done := make(chan struct{})
		go func() { posting.Wait(); close(done) }()
		testkit.Receive(t, "all tasks", done)
		if total != 2*posters*rounds {
			t.Errorf("%d tasks ran, want %d", total, 2*posters*rounds)
		}
	})
}

func TestEndlessTasksDoNotStarveSockets(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		_, p := r.connect(nil)
		var again func()
		again = func() { p.Post(again) }
		again()
		expectEcho(t, r.dial())
	})
}
