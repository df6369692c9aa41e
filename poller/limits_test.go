package poller_test

import (
	"fmt"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// memory returns the bytes of live heap and of stacks.
func memory() int {
	runtime.GC()
	runtime.GC() // pools give up their items in the second
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}

func (r *rig) awaitBuffered(least, most int64) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprintf("%d to %d buffered bytes", least, most), func() bool {
		buffered := r.Stats().Buffered
		return least <= buffered && buffered <= most
	})
}

func TestAConnStaysInItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(poller.Conn{}); size > 160 {
		t.Errorf("a Conn has %d bytes, which every idle connection pays", size)
	}
}

func TestBufferedCountsWhatWaitsForAsLongAsItWaits(t *testing.T) {
	const size = 100 << 10
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		expectEcho(t, client)
		r.awaitBuffered(0, 0)

		p.stall()
		r.awaitBuffered(flood/4, flood)
		p.do(func() { p.Send(noise()) })
		r.awaitBuffered(flood+flood/4, 2*flood)
		expect(t, client, noise())
		expect(t, client, noise())
		r.awaitBuffered(0, 0)

		p.do(func() { p.onData = func([]byte) int { return 0 } })
		write(t, client, string(noise()[:size]))
		r.awaitBuffered(size, 2*size)
		p.do(func() { p.onData = p.echo; p.Pause(); p.Resume() })
		expect(t, client, noise()[:size])
		r.awaitBuffered(0, 0)

		for _, retained := range []int{size, 2 * size, 0, size} {
			p.do(func() { p.Retain(retained) })
			expectEcho(t, client)
			r.awaitBuffered(int64(retained), int64(retained))
		}
		p.stall()
		p.do(func() { p.Close(never) })
		r.awaitBuffered(flood/4, flood) // a closing connection still holds its output
		reset(t, client)
		r.awaitBuffered(0, 0)
	})
}

func TestMaxBufferedShedsTheWorstOfAnyLoop(t *testing.T) {
	const unit = 1 << 20
	eachRigWith(t, poller.Options{Loops: 3, MaxBuffered: 32 * unit}, func(t *testing.T, r *rig) {
		var clients []*net.TCPConn
		var peers []*peer
		for _, size := range []int{3, 20, 6, 2, 2} { // the last is one too many
			client, p := r.connect(func(p *peer) { p.Retain(size * unit) })
			clients, peers = append(clients, client), append(peers, p)
		}
		peers[1].expectClose(poller.ErrOverload)
		expectReset(t, clients[1])
		for _, client := range slices.Delete(clients, 1, 2) {
			expectEcho(t, client)
		}
		if stats := r.Stats(); stats.Shed != 1 || stats.Buffered != 13*unit {
			t.Errorf("got %+v, want one shed and %d bytes", stats, 13*unit)
		}
	})
}

func TestMaxBufferedBoundsPeersThatNeverReadAndMemoryReturns(t *testing.T) {
	const limit, hoarders, piece = 4 << 20, 12, 128 << 10
	eachRigWith(t, poller.Options{Loops: 2, MaxBuffered: limit}, func(t *testing.T, r *rig) {
		bystander := r.dial()
		expectEcho(t, bystander)
		news := noise()[:piece]
		before := memory()
		var peers []*peer
		for range hoarders {
			_, p := r.connect(nil)
			peers = append(peers, p)
		}
		for round := 0; r.Stats().Shed < hoarders; round++ {
			if round*piece > 8*flood {
				t.Fatalf("after %d bytes for each: %+v", round*piece, r.Stats())
			}
			for _, p := range peers {
				p.do(func() { p.Send(slices.Clone(news)) })
			}
			if buffered := r.Stats().Buffered; buffered > limit {
				t.Fatalf("%d bytes are buffered", buffered)
			}
			expectEcho(t, bystander)
		}
		for _, p := range peers {
			p.expectClose(poller.ErrOverload)
		}
		r.awaitBuffered(0, 0)
		if kept := memory() - before; kept > limit/8 {
			t.Errorf("%d bytes were not given back", kept)
		}
		runtime.KeepAlive(peers)
	})
}

func TestMaxSocketsPausesAcceptingUntilOneCloses(t *testing.T) {
	const limit, extra = 3, 5
	eachRigWith(t, poller.Options{Loops: 2, MaxSockets: limit}, func(t *testing.T, r *rig) {
		adopted := make(chan net.Conn, 1)
		r.connect(func(p *peer) { p.Detach(func(conn net.Conn) { adopted <- conn }) })
		detached := adopt(t, adopted)
		r.awaitConnections(0)
		var clients []*net.TCPConn
		for range limit - 1 + extra {
			clients = append(clients, r.dial())
		}
		testkit.Eventually(t, "the pause", func() bool { return r.Stats().AcceptPauses > 0 })
		time.Sleep(3 * aWhile) // past a retry
		if stats := r.Stats(); stats.Sockets != limit || r.connections() != limit-1 {
			t.Fatalf("got %+v with %d connections", stats, r.connections())
		}
		for range 2 {
			_ = detached.Close() // the second frees nothing
		}
		expectEcho(t, clients[limit-1])
		if sockets := r.Stats().Sockets; sockets != limit {
			t.Errorf("%d sockets are counted, want %d", sockets, limit)
		}
		for _, client := range clients {
			expectEcho(t, client)
			testkit.Check(t, client.Close())
		}
		testkit.Eventually(t, "no socket to be left", func() bool { return r.Stats().Sockets == 0 })
		if r.log.count("limit on open sockets") != 1 {
			t.Errorf("want one line with the cause, got:\n%s", r.log)
		}
	})
}

func TestTheProactorChangesItsWayOfAcceptingWithTheRoom(t *testing.T) {
	testkit.NeedModel(t, poller.Proactor)
	r := newRig(t, poller.Options{Model: poller.Proactor, Loops: 1, MaxSockets: poller.MultishotRoom + 2}, "127.0.0.1:0")
	for range 3 {
		var clients []*net.TCPConn
		for range 6 {
			clients = append(clients, r.dial())
			expectEcho(t, clients[len(clients)-1])
		}
		for _, client := range clients {
			reset(t, client)
		}
		for range 70 { // more than the single accepts in flight
			r.awaitConnections(0)
			client := r.dial()
			expectEcho(t, client)
			reset(t, client)
		}
	}
	if pauses := r.Stats().AcceptPauses; pauses != 0 {
		t.Errorf("it paused %d times with room to spare", pauses)
	}
}
