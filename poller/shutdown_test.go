package poller_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// eachModelWithoutLeaks runs test, which must shut its servers down itself.
func eachModelWithoutLeaks(t *testing.T, test func(t *testing.T, opts poller.Options)) {
	t.Helper()
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		leaks := testkit.WatchLeaks()
		t.Cleanup(func() { testkit.Check(t, leaks()) })
		test(t, poller.Options{Model: model, Loops: 2})
	})
}

func TestShutdownLetsConnectionsFinish(t *testing.T) {
	eachModelWithoutLeaks(t, func(t *testing.T, opts poller.Options) {
		r := newRig(t, opts, "127.0.0.1:0")
		client, p := r.connect(func(p *peer) {
			p.onShutdown = func() { p.Offload(func() {}, func() { p.say("bye"); p.Close(never) }) }
		})
		p.stall()
		first, second := r.shutdown(context.Background()), r.shutdown(context.Background())
		expect(t, client, noise())
		expect(t, client, "bye")
		expectEOF(t, client)
		if len(first)+len(second) > 0 {
			t.Error("Shutdown returned with a connection left")
		}
		for _, l := range r.Loops() { // an empty one too, on which others may depend
			ran := make(chan struct{})
			l.Post(func() { close(ran) })
			testkit.Receive(t, "a task posted during the shutdown", ran)
		}
		testkit.Check(t, client.Close())
		testkit.Check(t, testkit.Receive(t, "one shutdown", first))
		testkit.Check(t, testkit.Receive(t, "the other shutdown", second))
		if len(p.closed) != 1 {
			t.Error("Shutdown returned before OnClose")
		}
		p.Loop().Post(func() { t.Error("a task ran after the shutdown") })
		if _, err := r.Listen("127.0.0.1:0", nil); err == nil {
			t.Error("Listen worked after Shutdown")
		}
	})
}

func TestShutdownResetsWhoeverIsLeft(t *testing.T) {
	eachModelWithoutLeaks(t, func(t *testing.T, opts poller.Options) {
		for _, patience := range []context.Context{expired(), timeout(t)} {
			r := newRig(t, opts, "127.0.0.1:0")
			deaf, ignoring := r.connect(func(p *peer) { p.onShutdown = func() {} })
			slow, stalled := r.connect(nil)
			stalled.stall()
			if err := r.Shutdown(patience); err == nil || !errors.Is(err, patience.Err()) {
				t.Errorf("Shutdown returned %v, want %v", err, patience.Err())
			}
			ignoring.expectClose(patience.Err())
			stalled.expectClose(patience.Err())
			expectReset(t, deaf)
			expectReset(t, slow)
			testkit.Check(t, r.Shutdown(patience))
		}
	})
}

func timeout(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), aWhile)
	t.Cleanup(cancel)
	return ctx
}

func TestAnExpiredContextIsNoErrorIfNobodyIsReset(t *testing.T) {
	eachModelWithoutLeaks(t, func(t *testing.T, opts poller.Options) {
		unused, err := poller.New(opts)
		testkit.Check(t, err)
		testkit.Check(t, unused.Shutdown(expired()))

		r := newRig(t, opts, "127.0.0.1:0")
		r.connect(func(p *peer) { p.onShutdown = func() { p.Close(0) } })
		testkit.Check(t, r.Shutdown(expired()))
	})
}

func TestShutdownFreesThePortAtOnce(t *testing.T) {
	eachModelWithoutLeaks(t, func(t *testing.T, opts poller.Options) {
		address := "127.0.0.1:0"
		for range 10 {
			r := newRig(t, opts, address)
			address = r.address
			testkit.Check(t, r.Shutdown(context.Background()))
		}
	})
}

func TestConnectionsThatArriveDuringShutdownAreToldToo(t *testing.T) {
	eachModelWithoutLeaks(t, func(t *testing.T, opts poller.Options) {
		server, err := poller.New(opts)
		testkit.Check(t, err)
		var opened, told, closed atomic.Int64
		bound, err := server.Listen("127.0.0.1:0", func(c *poller.Conn) poller.Handler {
			opened.Add(1)
			p := newPeer(t, c)
			p.onShutdown = func() { told.Add(1); c.Close(0) }
			p.onClose = func() { closed.Add(1) }
			return p
		})
		testkit.Check(t, err)
		gate, open := newGate(t)
		var dialers sync.WaitGroup
		for range 4 {
			dialers.Go(func() {
				var clients []net.Conn
				for range 200 {
					client, err := (&net.Dialer{Timeout: 4 * aWhile}).Dial("tcp", bound.String())
					if err != nil && opened.Load() >= 20 {
						break
					} else if err == nil {
						clients = append(clients, client)
					}
				}
				<-gate
				for _, client := range clients {
					_ = client.Close()
				}
			})
		}
		testkit.Eventually(t, "some connections", func() bool { return opened.Load() >= 20 })
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
		defer cancel()
		if err := server.Shutdown(ctx); err != nil || told.Load() != opened.Load() || closed.Load() != opened.Load() {
			t.Errorf("%d opened, %d were told and %d closed; Shutdown returned %v", opened.Load(), told.Load(), closed.Load(), err)
		}
		open()
		dialers.Wait()
	})
}
