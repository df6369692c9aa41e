package poller_test

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestPeerCloses(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		testkit.Check(t, client.Close())
		p.expectClose(io.EOF)
		r.awaitConnections(0)
	})
}

func TestPeerResets(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for name, prepare := range map[string]func(*peer){
			"idle":               func(*peer) {},
			"stalled":            (*peer).stall,
			"stalled and paused": func(p *peer) { p.do(p.Pause); p.stall() },
			"closing":            func(p *peer) { p.stall(); p.do(func() { p.Close(never) }) },
		} {
			t.Log(name)
			client, p := r.connect(nil)
			prepare(p)
			reset(t, client)
			p.expectClose(syscall.ECONNRESET, syscall.EPIPE)
		}
	})
}

func TestResetDuringAPauseIsNoticedByItsEnd(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(func(p *peer) {
			p.Pause()
			p.onData = func(data []byte) int { return len(data) }
		})
		write(t, client, "held")
		expectEcho(t, r.dial())
		reset(t, client)
		p.do(p.Resume)
		p.expectClose(syscall.ECONNRESET)
	})
}

func TestCloseSendsWhatIsQueuedDespiteUnreadInput(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(func(p *peer) {
			p.Pause()
			p.onData = func([]byte) int { t.Error("OnData was called after Close"); return 0 }
		})
		write(t, client, string(noise()[:100<<10]))
		p.stall()
		p.do(func() {
			p.say("goodbye")
			p.Close(never)
			p.say("too late")
		})
		_, err := client.Write(noise()) // returns only if input is being discarded
		testkit.Check(t, err)
		expect(t, client, noise())
		expect(t, client, "goodbye")
		expectEOF(t, client)
		write(t, client, "still lingering")
		expectNothing(t, "OnClose", p.closed)
		testkit.Check(t, client.Close())
		p.expectClose(nil)
	})
}

func TestLingerEnds(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		silent, p := r.connect(func(p *peer) { p.Close(aWhile) })
		p.expectClose(os.ErrDeadlineExceeded)
		expectEOF(t, silent)

		behind, p := r.connect(nil)
		p.stall()
		p.do(func() { p.Close(aWhile) })
		p.expectClose(os.ErrDeadlineExceeded)
		expectReset(t, behind) // and not an EOF that passes for the whole output
	})
}

func TestCloseWithoutLingerResetsWithOperationsInFlight(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for name, prepare := range map[string]func(*peer){
			"idle":    func(*peer) {},
			"stalled": (*peer).stall,
			"closing": func(p *peer) { p.stall(); p.do(func() { p.Close(never) }) },
		} {
			client, p := r.connect(nil)
			prepare(p)
			if ask(p, func() bool { p.Close(0); p.Close(0); return p.over }) {
				t.Errorf("%s: OnClose was called inside Close", name)
			}
			p.expectClose(nil)
			expectReset(t, client)
			if ask(p, func() bool { return p.Buffered() > 0 || p.Stalled() }) {
				t.Errorf("%s: a closed connection has output", name)
			}
		}
	})
}

// The kernel hands out the lowest free descriptor, and the loop its last freed
// slot, so each connection here takes over from the one before.
func TestAClosedConnectionNeverReachesItsSuccessor(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		late := func() { t.Error("a closed connection ran a task") }
		client, old := r.connect(nil)
		for range 50 {
			write(t, client, "in flight")
			old.do(func() {
				old.say("unsent")
				old.SetTimer(0)
				old.Post(late)
				old.Close(0)
			})
			old.expectClose(nil)
			testkit.Check(t, client.Close())

			var next *peer
			client, next = r.connect(nil)
			old.Post(late)
			old.do(func() {
				old.say("secret")
				old.SetTimer(0)
				old.Pause()
				old.Resume()
				old.WhenDrained(late)
				old.Offload(late, late)
				old.Detach(func(net.Conn) { late() })
				old.Close(never)
				old.Close(0)
				if addr := old.RemoteAddr(); addr.IsValid() {
					t.Errorf("a closed connection has the address %v", addr)
				}
			})
			expectEcho(t, client)
			old = next
		}
	})
}
