package poller_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

const panicLine = "recovered from a panic"

func boom() { panic("boom") }

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	provocations := map[string]func(*peer, net.Conn){
		"OnData": func(p *peer, client net.Conn) {
			p.do(func() { p.onData = func([]byte) int { boom(); return 0 } })
			write(p.t, client, "!")
		},
		"OnData after a pause": func(p *peer, client net.Conn) {
			p.do(func() {
				p.onData = func([]byte) int {
					p.onData = func([]byte) int { boom(); return 0 }
					p.Offload(func() {}, func() {})
					return 0
				}
			})
			write(p.t, client, "!")
		},
		"OnTimer":     func(p *peer, _ net.Conn) { p.do(func() { p.onTimer = boom; p.SetTimer(0) }) },
		"Post":        func(p *peer, _ net.Conn) { p.Post(boom) },
		"WhenDrained": func(p *peer, _ net.Conn) { p.do(func() { p.say("!"); p.WhenDrained(boom) }) },
		"work":        func(p *peer, _ net.Conn) { p.do(func() { p.Offload(boom, func() { p.t.Error("done ran") }) }) },
		"done":        func(p *peer, _ net.Conn) { p.do(func() { p.Offload(func() {}, boom) }) },
		"Resume":      func(p *peer, _ net.Conn) { p.Post(p.Resume) },
	}
	eachRigWith(t, poller.Options{Loops: 1, Workers: 1}, func(t *testing.T, r *rig) {
		bystander := r.dial()
		expectEcho(t, bystander)
		for name, provoke := range provocations {
			t.Log(name)
			logged := r.log.count(panicLine)
			client, p := r.connect(nil)
			provoke(p, client)
			if err := testkit.Receive(t, "OnClose", p.closed); err == nil || !strings.Contains(err.Error(), "panicked") {
				t.Errorf("%s: OnClose(%v), want the panic", name, err)
			}
			expectReset(t, client)
			expectEcho(t, bystander)
			if lines := r.log.count(panicLine) - logged; lines != 1 {
				t.Errorf("%s: the panic was logged %d times", name, lines)
			}
		}
	})
}

func TestAConnectionWithoutAHandlerIsReset(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for _, ending := range []func(){boom, func() {}} {
			gate, open := newGate(t) // so that the reset cannot fail the dial
			r.scripts <- func(c *poller.Conn) poller.Handler {
				<-gate
				c.SetTimer(0)
				ending()
				return nil
			}
			client := r.dial()
			open()
			expectReset(t, client)
			r.awaitConnections(0)
		}
		expectEcho(t, r.dial())
	})
}

func TestOpenMayRefuseWithLastWords(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.scripts <- func(c *poller.Conn) poller.Handler {
			c.Send([]byte("full"))
			c.Close(never)
			return nil
		}
		client := r.dial()
		write(t, client, "hello")
		expect(t, client, "full")
		expectEOF(t, client)
	})
}

func TestAHandlerThatClosesWhileUnwindingClosesGracefully(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		p.Post(func() {
			defer func() { p.say("sorry"); p.Close(never) }()
			boom()
		})
		expect(t, client, "sorry")
		expectEOF(t, client)
	})
}

func TestAPanicInAdoptClosesTheSocket(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		p.do(func() { p.Detach(func(net.Conn) { boom() }) })
		if testkit.Receive(t, "OnClose", p.closed) == nil {
			t.Error("OnClose(nil), want the panic")
		}
		expectEOF(t, client)
	})
}

func TestPanicsInTasksAndLastCallsSpareTheRest(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.connect(func(p *peer) { p.onShutdown, p.onClose = boom, boom })
		client, p := r.connect(nil)
		p.Loop().Post(boom)
		expectEcho(t, client)
		result := r.shutdown(context.Background())
		expectEOF(t, client)
		testkit.Check(t, client.Close())
		testkit.Check(t, testkit.Receive(t, "the shutdown", result))
		if lines := r.log.count(panicLine); lines != 3 {
			t.Errorf("%d panics were logged, want 3", lines)
		}
	})
}
