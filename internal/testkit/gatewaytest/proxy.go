package gatewaytest

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

// Proxy passes TCP connections on, and can fail as a network does. Any goroutine
// may call its methods.
type Proxy struct {
	Address string

	mu       sync.Mutex
	conns    map[net.Conn]struct{}
	refusing bool
	dropping bool
	pause    time.Duration // for each byte
	delay    time.Duration // for each read
}

// StartProxy runs one until the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", Host()+":0")
	testkit.Check(t, err)
	p := &Proxy{Address: listener.Addr().String(), conns: map[net.Conn]struct{}{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			p.adopt(near, far)
			running.Go(func() { p.pass(near, far) })
			running.Go(func() { p.pass(far, near) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

func (p *Proxy) adopt(conns ...net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range conns {
		if p.conns[conn] = struct{}{}; p.refusing {
			_ = conn.Close()
		}
	}
}

func (p *Proxy) pass(from, to net.Conn) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		p.mu.Lock()
		dropping, pause, delay := p.dropping, p.pause, p.delay
		p.mu.Unlock()
		time.Sleep(delay + pause*time.Duration(n))
		if err == nil && !dropping {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			break
		}
	}
	_, _ = from.Close(), to.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, from)
}

func (p *Proxy) set(refusing, dropping, closing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if closing || p.dropping { // a stream that has lost bytes cannot go on
		for conn := range p.conns {
			_ = conn.Close()
		}
	}
	p.refusing, p.dropping = refusing, dropping
}

// Cut closes all connections, and refuses new ones.
func (p *Proxy) Cut() { p.set(true, false, true) }

// Swallow keeps connections open and loses all that is sent on them.
func (p *Proxy) Swallow() { p.set(true, true, false) }

// Mend ends Cut and Swallow.
func (p *Proxy) Mend() { p.set(false, false, false) }

// Throttle limits each connection to some bytes a second, each way. Zero lifts the limit.
func (p *Proxy) Throttle(rate int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pause = 0; rate > 0 {
		p.pause = time.Second / time.Duration(rate)
	}
}

// Delay holds back what passes, each way, as distance does.
func (p *Proxy) Delay(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = delay
}
