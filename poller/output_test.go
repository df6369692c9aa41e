package poller_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestPartialWritesResumeAtTheExactByte(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		p.stall()
		if left := ask(p, p.Buffered); left <= 0 || left >= flood {
			t.Fatalf("%d of %d bytes are buffered, want some", left, flood)
		}
		expectEcho(t, r.dial())
		p.do(func() { p.say("end") })
		expect(t, client, noise())
		expect(t, client, "end")
		p.await("the queue to empty", func() bool { return p.Buffered() == 0 && !p.Stalled() })
	})
}

func TestQueuedChunksKeepTheirOrder(t *testing.T) {
	for name, size := range map[string]func(*rand.Rand) int{
		"more than one call gathers": func(*rand.Rand) int { return 513 },
		"small enough to be packed":  func(random *rand.Rand) int { return 1 + random.IntN(512) },
		"mixed":                      func(random *rand.Rand) int { return random.IntN(1 << random.IntN(15)) },
	} {
		t.Run(name, func(t *testing.T) {
			eachRig(t, func(t *testing.T, r *rig) {
				client, p := r.connect(nil)
				random := rand.New(rand.NewPCG(1, 2))
				queue := func(rest []byte) {
					for len(rest) > 0 {
						n := min(size(random), len(rest))
						p.Send(rest[:n])
						rest = rest[n:]
					}
				}
				const first = flood * 3 / 4
				p.do(func() { queue(noise()[:first]) })
				p.await("the output to stall", p.Stalled)
				p.do(func() { queue(noise()[first:]) }) // behind a write in flight
				expect(t, client, noise())
			})
		})
	}
}

func dataSegmentsReceived(t *testing.T, client *net.TCPConn) uint32 {
	t.Helper()
	raw, err := client.SyscallConn()
	testkit.Check(t, err)
	var info *unix.TCPInfo
	controlErr := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	testkit.Check(t, errors.Join(controlErr, err))
	return info.Data_segs_in
}

func TestOneTurnsOutputLeavesInOneSegment(t *testing.T) {
	const tasks, size = 100, 10
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		p.do(func() { // tasks posted during a turn share the next
			for i := range tasks {
				p.Post(func() { p.Send(noise()[i*size:][:size]) })
			}
		})
		expect(t, client, noise()[:tasks*size])
		if segments := dataSegmentsReceived(t, client); segments != 1 {
			t.Errorf("the output came in %d segments, want 1", segments)
		}
	})
}

func TestOutputThatFitsNeverCountsAsStalled(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		for range 50 {
			p.do(func() { p.say("hello") })
			if ask(p, p.Stalled) {
				t.Fatal("stalled with room in the socket")
			}
			expect(t, client, "hello")
		}
	})
}

func TestWhenDrained(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		buffered := make(chan int, 2)
		report := func() { buffered <- p.Buffered() }
		if ask(p, func() int { p.WhenDrained(report); return len(buffered) }) != 0 {
			t.Error("the task ran inside WhenDrained")
		}
		testkit.Receive(t, "the task of an empty queue", buffered)

		p.stall()
		p.do(func() {
			p.WhenDrained(func() { t.Error("a replaced task ran") })
			p.WhenDrained(report)
		})
		expectNothing(t, "task", buffered)
		expect(t, client, noise())
		if left := testkit.Receive(t, "the task", buffered); left != 0 {
			t.Errorf("the task ran with %d bytes queued", left)
		}
		expectEcho(t, client)
		expectNothing(t, "second run", buffered)
	})
}

func TestFanOutOfASharedSliceAllocatesNothing(t *testing.T) {
	const members = 20
	message := noise()[:100]
	eachRig(t, func(t *testing.T, r *rig) {
		clients, peers := make([]*net.TCPConn, members), make([]*peer, members)
		for i := range members {
			clients[i], peers[i] = r.connect(nil)
		}
		for _, burst := range []int{1, 8} {
			if burst > 1 && raceDetector {
				break // under which sync.Pool drops items on purpose
			}
			fanOut := func() {
				for _, p := range peers {
					for range burst {
						p.Send(message)
					}
				}
			}
			inbox := make([]byte, burst*len(message))
			allocations := testing.AllocsPerRun(50, func() {
				r.Loops()[0].Post(fanOut)
				for _, client := range clients {
					_, err := io.ReadFull(client, inbox)
					if err != nil {
						t.Fatal(err)
					}
				}
			})
			if allocations != 0 {
				t.Errorf("%d messages to %d members cost %v allocations", burst, members, allocations)
			}
		}
	})
}
