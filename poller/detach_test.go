package poller_test

import (
	"net"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

func adopt(t *testing.T, adopted <-chan net.Conn) net.Conn {
	t.Helper()
	conn := testkit.Receive(t, "the detached connection", adopted)
	t.Cleanup(func() { _ = conn.Close() })
	// A deadline would replace one that the poller wrongly left behind.
	rescue := time.AfterFunc(testkit.Patience, func() { _ = conn.Close() })
	t.Cleanup(func() { rescue.Stop() })
	return conn
}

func TestDetachReplaysUnconsumedInputWhileMoreArrives(t *testing.T) {
	const consumed, total = 3, 2 << 20
	eachRig(t, func(t *testing.T, r *rig) {
		adopted := make(chan net.Conn, 1)
		client, p := r.connect(func(p *peer) {
			p.onData = func(data []byte) int {
				if len(data) < 100<<10 {
					return 0
				}
				p.Detach(func(conn net.Conn) { adopted <- conn })
				return consumed
			}
		})
		written := make(chan error, 1)
		go func() {
			_, err := client.Write(noise()[:total])
			written <- err
		}()
		conn := adopt(t, adopted)
		p.expectClose(nil)
		expect(t, conn, noise()[consumed:total])
		testkit.Check(t, testkit.Receive(t, "the write", written))

		testkit.Check(t, r.Shutdown(expired())) // it is the server's no more
		write(t, conn, "reply")
		expect(t, client, "reply")
		testkit.Check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
		expectEOF(t, client)
	})
}

func TestDetachAnIdleConnection(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		adopted := make(chan net.Conn, 1)
		client, p := r.connect(nil)
		expectEcho(t, client)
		p.do(func() {
			p.say("dropped")
			p.Detach(func(conn net.Conn) { adopted <- conn })
		})
		conn := adopt(t, adopted)
		write(t, conn, "kept")
		expect(t, client, "kept")
		write(t, client, "last")
		testkit.Check(t, client.Close())
		expect(t, conn, "last")
		expectEOF(t, conn)
	})
}
