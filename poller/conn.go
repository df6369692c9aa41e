package poller

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"
)

// Handler receives one connection's events, on its loop. If a method panics,
// the panic is logged and that connection alone is closed.
type Handler interface {
	// OnData is given received bytes and returns how many it consumed. The
	// rest, at most 1 MiB, is offered again with the next bytes to arrive, or
	// when a pause ends. p is borrowed until it returns; it may overwrite the
	// part that it consumes.
	OnData(p []byte) (consumed int)
	// OnTimer is called when the time given to SetTimer has passed.
	OnTimer()
	// OnShutdown asks the handler to close the connection soon.
	OnShutdown()
	// OnClose is called once, last, and never from inside a method of Conn.
	// err is nil if Close or Detach completed, io.EOF if the peer finished
	// first, and otherwise says what broke.
	OnClose(err error)
}

type connState uint8

// States only advance.
const (
	open      connState = iota
	closing             // sending what is queued, discarding input
	lingering           // sent FIN, discarding input until the peer's
	ended               // on the way to being closed
	detached            // on the way to becoming a net.Conn
)

// Conn is a TCP connection. While idle it holds no buffer, and outside the
// Blocking model no goroutine. Once closed, its methods do nothing.
type Conn struct {
	loop    *Loop
	handler Handler
	out     outbox
	secure  *tlsLayer // nil without TLS

	// The order leaves no padding, and keeps what a send needs together.
	state        connState
	dirty        bool  // listed in loop.dirty
	stalled      bool  // the socket refused output, and the queue has not emptied since
	accounted    bool  // listed in loop.accounts
	resuming     bool  // proceed is posted
	peerDone     bool  // the peer sent FIN
	peerFirst    bool  // the peer's FIN is the reason for closing
	armed        uint8 // the reactor's epoll interest; the proactor's operations in flight
	fd           int32 // unused by the Blocking model
	pauses       int32
	drained      func()
	held         []byte // received and not consumed
	lastActiveAt time.Duration

	deadline   time.Duration
	timerIndex int32 // 1 + position in loop.timers; 0 when not set
	slot       int32
	job        *job
	stream     *stream // the Blocking model's socket and goroutines
}

// Loop returns the loop that owns c. Any goroutine may call it.
func (c *Conn) Loop() *Loop { return c.loop }

// RemoteAddr returns the peer's address, or the zero value once the peer has gone.
func (c *Conn) RemoteAddr() netip.AddrPort {
	if c.state >= ended {
		return netip.AddrPort{}
	}
	addr := c.loop.driver.remoteAddr(c)
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

// Post runs task on c's loop like a Handler method: not if c has been closed
// by then, and with a panic closing c. Any goroutine may call it.
func (c *Conn) Post(task func()) {
	c.loop.Post(func() {
		if c.state == open {
			c.guard(task)
		}
	})
}

// Close sends what is queued, then FIN, and discards input until the peer
// closes too; closing with input unread would reset the connection and lose
// the last bytes sent. After linger it gives up. Zero resets at once.
func (c *Conn) Close(linger time.Duration) {
	if linger <= 0 {
		c.end(nil, true)
		return
	}
	if c.state != open {
		return
	}
	c.SetTimer(linger)
	c.state, c.held, c.drained = closing, nil, nil
	c.cancelJobs()
	if c.secure != nil {
		c.secure.closeWrite()
	}
	c.recount()
	c.loop.driver.resume(c)
	if c.out.size == 0 {
		c.outputEmptied()
	}
}

// start is the first thing that runs for c on its loop.
func (c *Conn) start() {
	c.loop.assignSlot(c)
	c.lastActiveAt = c.loop.now
	err := c.loop.driver.attach(c)
	if err != nil {
		c.loop.server.opts.Logger.Warn("dropped a new connection", "cause", err)
		c.fail(err)
		return
	}
	c.guard(func() { c.handler = c.loop.server.open(c) })
	if c.handler == nil && c.state == open {
		c.fail(nil) // there is no handler to give an error to
	}
}

// guard runs a handler's code, and closes c if that panics.
func (c *Conn) guard(code func()) {
	defer c.closeOnPanic()
	code()
}

var errPanic = errors.New("the handler panicked")

// closeOnPanic must be deferred. If the handler closed c itself while the panic unwound, that
// close stays graceful.
func (c *Conn) closeOnPanic() {
	if cause := recover(); cause != nil {
		c.loop.logPanic(cause)
		if c.state == open {
			c.fail(fmt.Errorf("%w: %v", errPanic, cause))
		}
	}
}

func (c *Conn) fail(err error) { c.end(err, true) }

// finish ends c after both directions have closed in order.
func (c *Conn) finish() {
	if c.peerFirst {
		c.end(io.EOF, false)
	} else {
		c.end(nil, false)
	}
}

func (c *Conn) end(cause error, reset bool) {
	if c.state >= ended {
		return
	}
	c.scheduleDisposal(ended, func() error {
		c.loop.driver.closeSocket(c, reset)
		if c.secure != nil {
			return c.secure.closeCause(cause)
		}
		return cause
	})
}

// scheduleDisposal disposes of the socket in a later task, so that this happens neither within
// a batch of events that may still refer to c nor inside a handler's call.
func (c *Conn) scheduleDisposal(state connState, dispose func() error) {
	c.state = state
	c.loop.timers.remove(c)
	c.cancelJobs()
	if c.handshaking() {
		c.secure.handshake.abandon()
	}
	c.recount()
	c.loop.Post(func() {
		c.loop.driver.release(c, func() {
			defer c.loop.server.connections.Done()
			defer c.closeOnPanic()
			c.loop.freeSlot(c)
			err := dispose()
			c.loop.server.sockets.Add(-1)
			c.out, c.stalled, c.held, c.drained, c.secure = outbox{}, false, nil, nil, nil
			if c.handler != nil {
				c.handler.OnClose(err)
			}
		})
	})
}
