package poller_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// tlsRig is a rig whose scripted connections speak TLS.
type tlsRig struct {
	*rig
	testkit.Certificate
}

func eachTLSRig(t *testing.T, opts poller.Options, test func(t *testing.T, r tlsRig)) {
	t.Helper()
	opts.Loops = 1
	eachRigWith(t, opts, func(t *testing.T, r *rig) { test(t, tlsRig{r, testkit.NewCertificate(t)}) })
}

// tap lies below a client's TLS, and lets a test rewrite or hold back what it writes.
type tap struct {
	*net.TCPConn
	write func([]byte) (int, error)
}

func (t *tap) Write(p []byte) (int, error) { return t.write(p) }

// hold collects what is written until release, which sends it in one piece.
func (t *tap) hold() (held *bytes.Buffer, release func() error) {
	held = new(bytes.Buffer)
	t.write = held.Write
	return held, func() error {
		t.write = t.TCPConn.Write
		_, err := t.Write(held.Bytes())
		return err
	}
}

// connectTLS leaves the client's handshake to its first use.
func (r tlsRig) connectTLS(setup func(*peer)) (*tls.Conn, *tap, *peer) {
	r.t.Helper()
	socket, p := r.connect(func(p *peer) {
		if p.StartTLS(r.Certificate.Server); setup != nil {
			setup(p)
		}
	})
	below := &tap{TCPConn: socket, write: socket.Write}
	return tls.Client(below, r.Client), below, p
}

func TestTLSSurvivesAnySplit(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			for _, piece := range []int{1, 7, 1 << 20} {
				r.Client.MaxVersion = version
				client, below, p := r.connectTLS(func(p *peer) { p.say("sent during the handshake") })
				below.write = func(data []byte) (int, error) {
					for part := range slices.Chunk(data, piece) {
						if _, err := below.TCPConn.Write(part); err != nil {
							return 0, err
						}
						p.do(func() {}) // so that the loop mostly reads each by itself
					}
					return len(data), nil
				}
				expect(t, client, "sent during the handshake")
				message := string(noise()[:min(300*piece, 100<<10)])
				write(t, client, message)
				expect(t, client, message)
				if got := client.ConnectionState().Version; got != version {
					t.Fatalf("the version is %x, want %x", got, version)
				}
			}
		}
	})
}

func TestTLSDrainsEveryRecordOfARead(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		client, below, p := r.connectTLS(nil)
		// The client's Finished, fifty records and close_notify share one packet.
		var release func() error
		below.write = func(hello []byte) (int, error) {
			_, release = below.hold()
			return below.TCPConn.Write(hello)
		}
		for range 50 {
			write(t, client, "record")
		}
		testkit.Check(t, errors.Join(client.CloseWrite(), below.SetWriteDeadline(time.Time{}), release()))
		expect(t, client, strings.Repeat("record", 50))
		expectEOF(t, client)
		p.expectClose(io.EOF)
	})
}

func TestTLSBeginsWithUnconsumedInput(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		const command = "STARTTLS\n"
		socket, _ := r.connect(func(p *peer) {
			p.onData = func(data []byte) int {
				if len(data) <= len(command) {
					return 0
				}
				p.StartTLS(r.Certificate.Server)
				p.onData = p.echo
				return len(command)
			}
		})
		write(t, socket, command)
		expectEcho(t, tls.Client(socket, r.Client))
	})
}

func TestTLSKeepsTheMeaningOfTheQueue(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		client, _, p := r.connectTLS(nil)
		expectEcho(t, client)
		p.await("the echo to leave", func() bool { return p.Buffered() == 0 })
		drained := make(chan int, 1)
		p.do(func() {
			for chunk := range slices.Chunk(noise(), 5000) {
				p.Send(chunk)
			}
			if p.Buffered() != flood || p.Stalled() {
				t.Errorf("before the flush: %d bytes buffered, stalled %t", p.Buffered(), p.Stalled())
			}
			p.WhenDrained(func() { drained <- p.Buffered() })
		})
		p.await("the output to stall", p.Stalled)
		r.awaitBuffered(flood/4, flood)
		expectNothing(t, "task", drained)
		expect(t, client, noise())
		if left := testkit.Receive(t, "the task", drained); left != 0 || ask(p, p.Stalled) {
			t.Errorf("the task ran with %d bytes queued, or the output is still stalled", left)
		}
		r.awaitBuffered(0, 0)

		p.stall()
		p.do(func() { p.say("last words"); p.Close(never) })
		expect(t, client, noise())
		expect(t, client, "last words")
		expectEOF(t, client)
		testkit.Check(t, client.NetConn().Close())
		p.expectClose(nil)
	})
}

func TestTLSPauseHoldsInputAndLosesNothing(t *testing.T) {
	const size = 2 << 20
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		client, _, p := r.connectTLS(nil)
		expectEcho(t, client)
		calls := make(chan int, 1)
		p.do(func() {
			p.Pause()
			p.onData = func(data []byte) int { calls <- len(data); return 0 }
		})
		written := make(chan error, 1)
		go func() {
			_, err := client.Write(noise()[:size])
			written <- err
		}()
		expectNothing(t, "OnData", calls)
		p.do(func() { p.onData = p.echo; p.Resume() })
		expect(t, client, noise()[:size])
		testkit.Check(t, testkit.Receive(t, "the write", written))
	})
}

func TestTLSFailuresEndWithAnAlert(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		expectAlert := func(client *tls.Conn, p *peer, alert string) {
			t.Helper()
			if _, err := client.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), alert) {
				t.Errorf("the client got %v, want %q", err, alert)
			}
			testkit.Check(t, client.NetConn().Close())
			p.expectClose(poller.ErrTLS)
		}
		client, below, p := r.connectTLS(nil)
		expectEcho(t, client)
		held, release := below.hold()
		write(t, client, "damaged")
		held.Bytes()[held.Len()-1] ^= 1
		testkit.Check(t, release())
		expectAlert(client, p, "bad record MAC")

		r.Client.MinVersion, r.Client.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		client, _, p = r.connectTLS(nil)
		expectAlert(client, p, "protocol version not supported")

		_, below, p = r.connectTLS(nil)
		write(t, below, "GET / HTTP/1.1\r\n\r\n")
		expectEOF(t, below)
		testkit.Check(t, below.Close())
		p.expectClose(poller.ErrTLS)
	})
}

func TestDetachGivesTheDecryptedConnection(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		adopted := make(chan net.Conn, 1)
		client, below, p := r.connectTLS(nil)
		expectEcho(t, client)
		p.stall() // these records must not be lost, or no later one could be read
		p.do(func() {
			p.onData = func([]byte) int {
				p.Detach(func(conn net.Conn) { adopted <- conn })
				return len("taken ")
			}
		})
		held, _ := below.hold()
		write(t, client, "taken kept ")
		write(t, client, "torn")
		write(t, below.TCPConn, string(held.Next(held.Len()-3)))
		conn := adopt(t, adopted)
		p.expectClose(nil)
		write(t, below.TCPConn, held.String())
		below.write = below.TCPConn.Write

		served := make(chan error, 1)
		go func() {
			_, err := io.Copy(conn, conn)
			served <- errors.Join(err, conn.(interface{ CloseWrite() error }).CloseWrite())
		}()
		expect(t, client, noise())
		expect(t, client, "kept torn")
		expectEcho(t, client)
		testkit.Check(t, client.CloseWrite())
		expectEOF(t, client)
		testkit.Check(t, testkit.Receive(t, "the copy", served))
	})
}

func TestAnIdleTLSConnectionIsSmallAndHasNoGoroutine(t *testing.T) {
	const count, limit, slack = 100, 12000, 5
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		connect := func() {
			client, _, _ := r.connectTLS(nil)
			// A burst of small records must not leave a large buffer behind.
			for range 40 {
				write(t, client, string(noise()[:500]))
			}
			expect(t, client, bytes.Repeat(noise()[:500], 40))
		} // only the client's socket stays reachable
		connect()
		goroutines, before := runtime.NumGoroutine(), memory()
		for range count {
			connect()
		}
		each, added := (memory()-before)/count, runtime.NumGoroutine()-goroutines
		t.Logf("%d bytes of heap and stack each", each)
		if r.Model() == poller.Blocking {
			added -= 2 * count
		} else if each > limit {
			t.Errorf("an idle connection takes %d bytes, want at most %d", each, limit)
		}
		if added > slack {
			t.Errorf("the handshakes left %d goroutines", added)
		}
	})
}

func TestATLSFanOutAllocatesNothing(t *testing.T) {
	if raceDetector {
		t.Skip("sync.Pool drops items on purpose")
	}
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		client, below, p := r.connectTLS(nil)
		expectEcho(t, client)
		const message, recordOverhead = 100, 22
		send := func() { p.Send(noise()[:message]); p.Send(noise()[:message]) }
		record := make([]byte, 2*message+recordOverhead) // one for both
		if allocations := testing.AllocsPerRun(100, func() {
			p.Loop().Post(send)
			if _, err := io.ReadFull(below.TCPConn, record); err != nil || int(record[4])+5 != len(record) {
				t.Fatalf("read the header %x: %v", record[:5], err)
			}
		}); allocations != 0 {
			t.Errorf("a delivery costs %v allocations", allocations)
		}
	})
}
