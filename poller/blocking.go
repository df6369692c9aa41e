package poller

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const blockingReadSize = 4 << 10

// blocking gives each connection a reader and a writer goroutine. In this model the loop is a
// mutex: whichever goroutine holds it runs a turn. The loop's own goroutine runs only timers
// and posted tasks, and holds the mutex except in wait.
type blocking struct {
	loop   *Loop
	mu     sync.Mutex
	wakeup chan struct{}
}

// stream is a connection's state in this model, guarded by blocking.mu.
type stream struct {
	conn     *net.TCPConn
	toRead   sync.Cond
	toWrite  sync.Cond
	job      *job // for the reader to run
	users    int  // goroutines that may be using conn
	released func()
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
	s.toRead.L, s.toWrite.L, s.users = &b.mu, &b.mu, 2
	b.loop.server.running.Go(func() { b.serve(c, b.read) })
	b.loop.server.running.Go(func() { b.serve(c, b.write) })
	return nil
}

// serve runs c's reader or writer goroutine. direction holds the mutex except while it waits.
func (b *blocking) serve(c *Conn, direction func(*Conn)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	direction(c)
	if c.stream.users--; c.stream.users == 0 {
		b.loop.Post(c.stream.released)
	}
}

func (b *blocking) read(c *Conn) {
	s, input := c.stream, make([]byte, blockingReadSize)
	for s.released == nil {
		if s.job != nil {
			b.work(c)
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

// work runs the waiting job on the reader goroutine. Meanwhile the reader does not count as a
// user of the socket, so that closing need not wait for the job.
func (b *blocking) work(c *Conn) {
	s, j := c.stream, c.stream.job
	s.job = nil
	_ = s.conn.SetReadDeadline(time.Time{})
	if c.state != open {
		return
	}
	s.users--
	b.mu.Unlock()
	j.run()
	b.mu.Lock()
	if s.users++; s.users == 1 {
		s.released = func() {} // the writer has exited, and has already posted the callback
	}
}

// write blocks as net.Conn's Write does, but also reports when the kernel first refuses bytes
// and whenever it takes more, which Write would hide.
func (b *blocking) write(c *Conn) {
	var (
		output  gathered
		stalled bool
		n       int
		errno   unix.Errno
	)
	attempt := func(fd uintptr) (done bool) {
		n, errno = sendmsg(int32(fd), &output.header)
		return errno != unix.EAGAIN || !stalled
	}
	s := c.stream
	raw, _ := s.conn.SyscallConn() // fails only for a nil connection
	for s.released == nil {
		if c.out.size == 0 || c.state > closing {
			s.toWrite.Wait()
			continue
		}
		offered := output.describe(&c.out)
		stalled = c.stalled
		b.mu.Unlock()
		err := raw.Write(attempt)
		b.mu.Lock()
		output.reset()
		switch {
		case err != nil:
			c.fail(err)
		case errno == unix.EAGAIN:
			c.refused()
		case errno != 0:
			c.fail(errno)
		default:
			if c.sent(n); n < offered {
				c.refused()
			}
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
	quit := make(chan struct{})
	accepting.Go(func() {
		for err := b.acceptAll(ln); !errors.Is(err, net.ErrClosed); err = b.acceptAll(ln) {
			b.loop.server.acceptFailed(err)
			select {
			case <-quit:
				return
			case <-time.After(acceptPause):
			}
		}
	})
	return func() {
		close(quit)
		_ = ln.Close()
		accepting.Wait()
	}, nil
}

// acceptAll accepts until that fails, and returns the error.
func (b *blocking) acceptAll(ln *net.TCPListener) error {
	for b.loop.server.socketsLeft() > 0 {
		conn, err := ln.AcceptTCP()
		if err != nil {
			return err
		}
		b.loop.server.assign(&Conn{stream: &stream{conn: conn}})
	}
	return errSocketLimit
}
