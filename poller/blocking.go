package poller

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	blockingReadSize = 4 << 10
	// A blocking write does not say that it waits, so one that outlasts
	// stallAfter counts as stalled. A stalled one reports its progress every
	// progressEvery.
	stallAfter    = 10 * time.Millisecond
	progressEvery = 250 * time.Millisecond
)

// blocking gives each connection a reader and a writer goroutine. The loop is
// then a mutex: whichever goroutine holds it takes a turn. The loop's own
// goroutine is left with timers and posted tasks, and holds the mutex except
// in wait.
type blocking struct {
	loop   *Loop
	mu     sync.Mutex
	wakeup chan struct{}
}

// stream is a connection's state in this model, guarded by blocking.mu.
type stream struct {
	conn       *net.TCPConn
	toRead     sync.Cond
	toWrite    sync.Cond
	job        *job // for the reader to run
	goroutines int
	released   func()
}

func newBlocking(l *Loop) driver {
	b := &blocking{loop: l, wakeup: make(chan struct{}, 1)}
	b.mu.Lock()
	return b
}

func (b *blocking) wait(block bool) {
	b.mu.Unlock()
	if block {
		<-b.wakeup
	}
	b.mu.Lock()
}

func (b *blocking) wake() {
	select {
	case b.wakeup <- struct{}{}:
	default:
	}
}

func (b *blocking) dispatch() {}

func (b *blocking) flush() {
	b.loop.drainDirty(func(c *Conn) { c.stream.toWrite.Signal() })
}

func (b *blocking) close() { b.mu.Unlock() }

// turn runs event as one turn of the loop, whose mutex the caller holds.
func (b *blocking) turn(event func()) {
	b.loop.beginTurn()
	event()
	b.loop.finishTurn()
}

func (b *blocking) attach(c *Conn) error {
	s := c.stream
	s.toRead.L, s.toWrite.L, s.goroutines = &b.mu, &b.mu, 2
	b.loop.server.running.Go(func() { b.serve(c, b.read) })
	b.loop.server.running.Go(func() { b.serve(c, b.write) })
	return nil
}

// serve runs one of c's goroutines. direction holds the mutex except while it waits.
func (b *blocking) serve(c *Conn, direction func(*Conn)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	direction(c)
	if c.stream.goroutines--; c.stream.goroutines == 0 {
		b.loop.Post(c.stream.released)
	}
}

func (b *blocking) read(c *Conn) {
	s, input := c.stream, make([]byte, blockingReadSize)
	for s.released == nil {
		if j := s.job; j != nil {
			s.job = nil
			_ = s.conn.SetReadDeadline(time.Time{})
			b.mu.Unlock()
			j.run()
			b.mu.Lock()
			continue
		}
		if !c.wantsInput() {
			s.toRead.Wait()
			continue
		}
		b.mu.Unlock()
		n, err := s.conn.Read(input)
		b.mu.Lock()
		b.turn(func() {
			switch {
			case err == nil:
				c.received(input[:n])
			case errors.Is(err, io.EOF):
				c.inputEnded()
			case !errors.Is(err, os.ErrDeadlineExceeded):
				c.fail(err)
			}
		})
	}
}

func (b *blocking) write(c *Conn) {
	s := c.stream
	var chunks [][]byte
	for s.released == nil {
		if c.out.size == 0 || c.state > closing {
			s.toWrite.Wait()
			continue
		}
		patience := stallAfter
		if c.stalled {
			patience = progressEvery
		}
		_ = s.conn.SetWriteDeadline(time.Now().Add(patience))
		chunks = c.out.gather(chunks[:0])
		buffers := net.Buffers(chunks)
		b.mu.Unlock()
		n, err := buffers.WriteTo(s.conn)
		b.mu.Lock()
		clear(chunks)
		b.loop.now = b.loop.server.clock()
		c.sent(int(n))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.stalled = true
		} else if err != nil {
			c.fail(err)
		}
	}
}

func (b *blocking) resume(c *Conn) { c.stream.toRead.Signal() }

func (b *blocking) offload(c *Conn) {
	c.stream.job = c.job
	c.stream.interruptReader()
}

func (s *stream) interruptReader() {
	_ = s.conn.SetReadDeadline(time.Unix(1, 0))
	s.toRead.Signal()
}

func (b *blocking) release(c *Conn, then func()) {
	s := c.stream
	s.released = then
	s.interruptReader()
	_ = s.conn.SetWriteDeadline(time.Unix(1, 0))
	s.toWrite.Signal()
}

func (b *blocking) closeWrite(c *Conn) error { return c.stream.conn.CloseWrite() }

func (b *blocking) remoteAddr(c *Conn) netip.AddrPort {
	return c.stream.conn.RemoteAddr().(*net.TCPAddr).AddrPort()
}

func (b *blocking) closeSocket(c *Conn, reset bool) {
	if reset {
		_ = c.stream.conn.SetLinger(0)
	}
	_ = c.stream.conn.Close()
}

func (b *blocking) netConn(c *Conn) (net.Conn, error) {
	return c.stream.conn, c.stream.conn.SetDeadline(time.Time{})
}

func (b *blocking) listen(ln *net.TCPListener) (stop func(), err error) {
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := ln.AcceptTCP()
			switch {
			case err == nil:
				b.loop.server.assign(&Conn{stream: &stream{conn: conn}})
			case errors.Is(err, net.ErrClosed):
				return
			default:
				b.loop.server.acceptFailed(err)
				time.Sleep(acceptPause)
			}
		}
	})
	return func() {
		_ = ln.Close()
		accepting.Wait()
	}, nil
}
