package gatewaytest

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

// SlowStore stands between a gateway and a NATS server, and acts like a slow
// disk: messages to be stored pass at a fixed rate, and all else at once.
type SlowStore struct {
	Address string
	// Passed counts the messages that have gone on to be stored.
	Passed atomic.Int64

	interval time.Duration
}

// StartSlowStore runs one until the test ends. Start it before its gateway.
func StartSlowStore(t testing.TB, server *NATS, perSecond int) *SlowStore {
	t.Helper()
	listener, err := net.Listen("tcp", Host()+":0")
	testkit.Check(t, err)
	s := &SlowStore{Address: listener.Addr().String(), interval: time.Second / time.Duration(perSecond)}
	var running sync.WaitGroup
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", server.Address())
			if err != nil {
				_ = near.Close()
				continue
			}
			held := make(chan heldWrite, 1<<16)
			running.Go(func() { _, _ = io.Copy(near, far); _ = near.Close() })
			running.Go(func() { s.release(held, far) })
			running.Go(func() { s.splitWrites(near, far, held); close(held); _ = far.Close() })
		}
	})
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	return s
}

type heldWrite struct {
	bytes []byte
	due   time.Time
}

// splitWrites reads a client's side of the NATS protocol, and holds back the writes to the
// store. Those are the publishes whose reply goes to a subject for acknowledgements.
func (s *SlowStore) splitWrites(near, far net.Conn, held chan<- heldWrite) {
	var due time.Time
	for input := bufio.NewReader(near); ; {
		command, err := input.ReadBytes('\n')
		if err != nil {
			return
		}
		fields := strings.Fields(string(command))
		if strings.HasSuffix(fields[0], "PUB") {
			size, _ := strconv.Atoi(fields[len(fields)-1])
			payload := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(input, payload); err != nil {
				return
			}
			if command = append(command, payload...); strings.Contains(fields[2], ".a.") {
				due = time.Now().Add(max(0, time.Until(due)) + s.interval)
				held <- heldWrite{command, due}
				continue
			}
		}
		_, _ = far.Write(command)
	}
}

func (s *SlowStore) release(held <-chan heldWrite, far net.Conn) {
	for write := range held {
		time.Sleep(time.Until(write.due))
		s.Passed.Add(1)
		if _, err := far.Write(write.bytes); err != nil {
			return
		}
	}
}
