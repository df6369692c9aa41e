package poller_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// occupy offloads a job that lasts until finish is called, and waits for it to begin.
func (p *peer) occupy(done func()) (finish func()) {
	p.t.Helper()
	gate, finish := newGate(p.t)
	begun := make(chan struct{})
	p.Post(func() { p.Offload(func() { close(begun); <-gate }, done) })
	testkit.Receive(p.t, "the job to begin", begun)
	return finish
}

func TestOffloadKeepsEachConnectionsOrder(t *testing.T) {
	var requests, answers strings.Builder
	for i := range 200 {
		fmt.Fprintln(&requests, i)
		fmt.Fprint(&answers, i, ";")
	}
	eachRig(t, func(t *testing.T, r *rig) {
		var checks []func()
		for range 4 {
			client, _ := r.connect(func(p *peer) {
				p.onData = lines(p, func(line string) {
					if strings.HasSuffix(line, "7") { // a quick request must not overtake
						p.say(line + ";")
						return
					}
					p.Offload(func() { line += ";" }, func() { p.say(line) })
				})
			})
			write(t, client, requests.String())
			checks = append(checks, func() { expect(t, client, answers.String()) })
		}
		for _, check := range checks {
			check()
		}
	})
}

func TestJobsOfOneConnectionRunOneAtATime(t *testing.T) {
	const alphabet = "abcdefghijklmnopqrstuvwxyz"
	eachRig(t, func(t *testing.T, r *rig) {
		var steps []byte // unguarded, so that the race detector sees any overlap
		client, p := r.connect(func(p *peer) {
			for _, letter := range []byte(alphabet) {
				var soFar []byte
				p.Offload(func() { steps = append(steps, letter); soFar = steps }, func() { p.Send(soFar[len(soFar)-1:]) })
			}
		})
		expect(t, client, alphabet)
		expectEcho(t, client)
		if order := ask(p, func() string { return string(steps) }); order != alphabet {
			t.Errorf("the jobs ran in the order %s", order)
		}
	})
}

func TestWhereWorkRuns(t *testing.T) {
	const pool = "poller.startWorkers"
	places := map[poller.Model]string{
		poller.Blocking:   "poller.(*blocking).work",
		poller.Single:     "poller.(*Loop).run",
		poller.SinglePool: pool,
		poller.Reactors:   pool,
		poller.Proactor:   pool,
	}
	eachRig(t, func(t *testing.T, r *rig) {
		stacks := make(chan []byte, 1)
		r.connect(func(p *peer) {
			stack := make([]byte, 16<<10)
			p.Offload(func() { stack = stack[:runtime.Stack(stack, false)] }, func() { stacks <- stack })
		})
		if stack := testkit.Receive(t, "the job", stacks); !bytes.Contains(stack, []byte(places[r.Model()])) {
			t.Errorf("the work did not run under %s:\n%s", places[r.Model()], stack)
		}
	})
}

func TestASlowJobStallsBystandersOnlyOnSingle(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		heard := make(chan struct{}, 1)
		bystander, _ := r.connect(func(p *peer) {
			p.onData = func(data []byte) int { heard <- struct{}{}; return len(data) }
		})
		client, p := r.connect(nil)
		finish := p.occupy(func() { p.say("done") })
		write(t, bystander, "!")
		if r.Model() == poller.Single {
			expectNothing(t, "service", heard)
			finish()
		}
		testkit.Receive(t, "the bystander to be served", heard)
		finish()
		expect(t, client, "done")
	})
}

// The bystander's wait is counted in jobs, so that a slow machine cannot make it longer.
func TestBusyWorkersShareOneCoreWithTheLoops(t *testing.T) {
	const busyPeers, echoes, jobTime = 200, 20, 500 * time.Microsecond
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	eachRig(t, func(t *testing.T, r *rig) {
		if r.Model() == poller.Blocking || r.Model() == poller.Single {
			return // they have no pool
		}
		var jobs atomic.Int64
		compute := func() {
			for began := time.Now(); time.Since(began) < jobTime; {
			}
			jobs.Add(1)
		}
		bystander, _ := r.connect(nil)
		busy := make([]*peer, busyPeers)
		for i := range busy {
			_, busy[i] = r.connect(nil)
		}
		for _, p := range busy {
			var again func()
			again = func() { p.Offload(compute, again) }
			p.Post(again)
		}
		expectEcho(t, bystander)
		before := jobs.Load()
		for range echoes {
			expectEcho(t, bystander)
		}
		if each := (jobs.Load() - before) / echoes; each > busyPeers/2 {
			t.Errorf("an echo waited for %d jobs, with %d in the queue", each, busyPeers)
		}
	})
}

func TestBusyWorkersPushBackOnTheSender(t *testing.T) {
	eachRigWith(t, poller.Options{Loops: 1, Workers: 1}, func(t *testing.T, r *rig) {
		var submitted atomic.Int64
		gate, open := newGate(t)
		consumed := 0
		client, p := r.connect(func(p *peer) {
			p.onData = func(data []byte) int {
				submitted.Add(1)
				p.Offload(func() { <-gate }, func() {})
				consumed += len(data)
				return len(data)
			}
		})
		_, hog := r.connect(nil)
		finish := hog.occupy(func() {})
		written := writeUntilBlocked(t, client)
		if n := submitted.Load(); n > 1 {
			t.Errorf("%d jobs of one connection are waiting", n)
		}
		finish()
		open()
		p.await("all input", func() bool { return consumed == written })
	})
}

func TestClosingDropsJobsThatHaveNotBegun(t *testing.T) {
	eachRigWith(t, poller.Options{Loops: 1, Workers: 1}, func(t *testing.T, r *rig) {
		dropped := func() { t.Error("a job of a closed connection ran") }
		_, hog := r.connect(nil)
		lingerer, graceful := r.connect(nil)
		_, abrupt := r.connect(nil)
		finish := func() {}
		if r.Model() != poller.Single {
			finish = hog.occupy(func() {})
		}
		hog.do(func() {
			for _, p := range []*peer{graceful, abrupt} {
				p.Offload(dropped, dropped)
				p.Offload(dropped, dropped)
			}
			graceful.Close(never)
			abrupt.Close(0)
		})
		abrupt.expectClose(nil)
		finish()
		hog.occupy(func() {})() // by now the only worker would have run the dropped jobs
		expectEOF(t, lingerer)
		testkit.Check(t, lingerer.Close())
		graceful.expectClose(nil)
	})
}

// Work that waits for something which OnClose cancels would otherwise never end.
func TestOnCloseDoesNotWaitForRunningWork(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		finish := p.occupy(func() {
			if r.Model() != poller.Single {
				t.Error("done was called after the close")
			}
		})
		p.Post(func() { p.Close(0) })
		if r.Model() == poller.Single {
			finish() // the work is on the loop, which can do nothing else
		}
		p.expectClose(nil)
		expectReset(t, client)
		if r.Model() != poller.Single {
			result := r.shutdown(expired())
			expectNothing(t, "end of Shutdown while work runs", result)
			finish()
			testkit.Check(t, testkit.Receive(t, "the shutdown", result))
		}
	})
}
