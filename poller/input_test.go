package poller_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// lines makes an OnData that consumes whole lines until the connection pauses.
func lines(p *peer, handle func(line string)) func([]byte) int {
	return func(data []byte) (consumed int) {
		for !p.Paused() {
			line, _, whole := bytes.Cut(data[consumed:], []byte("\n"))
			if !whole {
				break
			}
			consumed += len(line) + 1
			handle(string(line))
		}
		return consumed
	}
}

// writeUntilBlocked writes noise, over and over, until the connection takes no
// more, and returns how much it took.
func writeUntilBlocked(t *testing.T, client net.Conn) (written int) {
	t.Helper()
	for written < 16*flood {
		testkit.Check(t, client.SetWriteDeadline(time.Now().Add(aWhile)))
		n, err := client.Write(noise()[written%flood:])
		written += n
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		if n == 0 && written > 0 {
			testkit.Check(t, client.SetWriteDeadline(time.Now().Add(testkit.Patience)))
			return written
		}
	}
	t.Fatalf("wrote %d bytes and nothing pushed back", written)
	return written
}

func TestInputSplitAtEveryByte(t *testing.T) {
	const text = "one\ntwo\n\nthree\n"
	eachRig(t, func(t *testing.T, r *rig) {
		offered := make(chan struct{}, 4*len(text))
		client, _ := r.connect(func(p *peer) {
			consume := lines(p, func(line string) { p.say("<" + line + ">") })
			p.onData = func(data []byte) int {
				offered <- struct{}{}
				return consume(data)
			}
		})
		for split := 1; split < len(text); split++ {
			for _, part := range []string{text[:split], text[split:]} {
				write(t, client, part)
				testkit.Receive(t, "OnData", offered)
			}
			expect(t, client, "<one><two><><three>")
		}
	})
}

func TestUnconsumedInputSurvivesOtherConnectionsReads(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, _ := r.connect(func(p *peer) { p.onData = lines(p, p.say) })
		write(t, client, "first\nsec")
		expect(t, client, "first")
		other := r.dial()
		for range 300 { // enough to go round the proactor's buffers
			write(t, other, "something else")
			expect(t, other, "something else")
		}
		write(t, client, "ond\n")
		expect(t, client, "second")
	})
}

func TestUnconsumedInputHasALimit(t *testing.T) {
	const limit = 1 << 20
	eachRig(t, func(t *testing.T, r *rig) {
		offered := 0
		client, p := r.connect(func(p *peer) {
			p.onData = func(data []byte) int { offered = len(data); return 0 }
		})
		write(t, client, string(noise()[:limit]))
		p.await("all input to be offered", func() bool { return offered == limit })
		expectNothing(t, "OnClose", p.closed)
		write(t, client, "!")
		if err := testkit.Receive(t, "OnClose", p.closed); err == nil || !strings.Contains(err.Error(), "unconsumed") {
			t.Fatalf("OnClose(%v), want the cause", err)
		}
		expectReset(t, client)
	})
}

func TestPausePushesBackAndLosesNothing(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		var received, largest int
		client, p := r.connect(func(p *peer) {
			p.Pause()
			p.onData = func(data []byte) int {
				if p.Paused() {
					t.Error("OnData was called during a pause")
				}
				largest = max(largest, len(data))
				data = data[:min(len(data), flood-received%flood)]
				if !bytes.HasPrefix(noise()[received%flood:], data) {
					t.Errorf("wrong bytes after %d", received)
				}
				if received += len(data); received%flood == 0 {
					p.Pause() // to be offered the rest
					p.Resume()
				}
				return len(data)
			}
		})
		written := 0
		for range 2 { // the second time with a receive window that has grown
			sent := writeUntilBlocked(t, client)
			expectEcho(t, r.dial())
			p.do(p.Resume)
			rest := (flood - sent%flood) % flood
			_, err := client.Write(noise()[flood-rest:])
			testkit.Check(t, err)
			written += sent + rest
			p.await("all input", func() bool { return received == written })
			p.do(p.Pause)
		}
		limit := 64 << 10
		if r.Model() == poller.Proactor {
			limit = 8 << 20
		}
		if held := ask(p, func() int { return largest }); held > limit {
			t.Errorf("%d bytes were held, want at most %d", held, limit)
		}
	})
}

func TestPausesNestAndResumeOffersHeldInputLater(t *testing.T) {
	const depth = 1 << 16
	eachRig(t, func(t *testing.T, r *rig) {
		got := make(chan string, 2)
		client, p := r.connect(func(p *peer) {
			p.onData = lines(p, func(line string) {
				got <- line
				for range depth {
					p.Pause()
				}
			})
		})
		write(t, client, "a\nb\n")
		testkit.Receive(t, "the first line", got)
		p.do(func() {
			for range depth - 1 {
				p.Resume()
			}
		})
		expectNothing(t, "line", got)
		if ask(p, func() int { p.Resume(); return len(got) }) != 0 {
			t.Error("OnData was called inside Resume")
		}
		if line := testkit.Receive(t, "the held line", got); line != "b" {
			t.Errorf("got %q, want b", line)
		}
	})
}

// More input is waiting at once than the proactor has buffers for, on more
// connections than a turn or a submission queue takes.
func TestManyBusyConnections(t *testing.T) {
	const count, size = 300, 40 << 10
	eachRig(t, func(t *testing.T, r *rig) {
		clients := make([]net.Conn, count)
		for i := range clients {
			clients[i] = r.dial()
		}
		r.awaitConnections(count)
		gate, open := newGate(t)
		r.Loops()[0].Post(func() { <-gate })
		for i, client := range clients {
			_, err := client.Write(noise()[i:][:size])
			testkit.Check(t, err)
		}
		open()
		for i, client := range clients {
			expect(t, client, noise()[i:][:size])
		}
	})
}

func TestFloodsDoNotStarveABystander(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		var floods sync.WaitGroup
		t.Cleanup(floods.Wait) // after the clients have closed
		for range 12 {
			client, _ := r.connect(func(p *peer) { p.onData = func(data []byte) int { return len(data) } })
			floods.Go(func() {
				for err := error(nil); err == nil; {
					_, err = client.Write(noise()[:256<<10])
				}
			})
		}
		bystander := r.dial()
		for range 5 {
			expectEcho(t, bystander)
		}
	})
}

func TestHalfCloseIsAnsweredInFull(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(func(p *peer) { p.onData = lines(p, func(string) { p.Send(noise()) }) })
		write(t, client, "get\nincomplete")
		testkit.Check(t, client.CloseWrite())
		expect(t, client, noise())
		expectEOF(t, client)
		p.expectClose(io.EOF)
	})
}

func TestHalfCloseWaitsForHeldRequests(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(func(p *peer) {
			p.Pause()
			p.onData = lines(p, func(line string) { p.Offload(func() {}, func() { p.say(line) }) })
		})
		write(t, client, "a\nb\nc\n")
		testkit.Check(t, client.CloseWrite())
		expectNothing(t, "OnClose", p.closed)
		p.do(p.Resume)
		expect(t, client, "abc")
		expectEOF(t, client)
		p.expectClose(io.EOF)
	})
}
