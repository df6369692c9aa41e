package poller

import (
	"runtime/debug"
	"sync/atomic"
	"time"
)

// Loop is a serial executor that owns a share of a server's connections.
type Loop struct {
	index     int
	server    *Server
	driver    driver
	mailbox   mailbox
	connCount atomic.Int64 // connections assigned and not yet released
	meter     meter

	// Owned by the loop.
	now       time.Duration
	conns     []*Conn // by slot; nil where free
	freeSlots []int32
	dirty     []*Conn // have output that the driver has not been told of
	timers    timers
	stopped   bool
	accounts  map[*Conn]account

	// For TLS, and owned by the loop too.
	handshakes handshakes
	plaintext  []byte // what one read decrypts to
	record     []byte // small messages, joined to be encrypted together
}

func newLoop(s *Server, index int) (l *Loop, err error) {
	l = &Loop{index: index, server: s, accounts: map[*Conn]account{}}
	l.handshakes.admission.MaxWait = maxHandshakeWait
	l.driver, err = newDriver(s.opts.Model, l)
	return l, err
}

// Index returns the loop's position in [Server.Loops]. Any goroutine may call it.
func (l *Loop) Index() int { return l.index }

// Now returns the monotonic time at which the current turn began, counted
// from the server's start. It costs no system call.
func (l *Loop) Now() time.Duration { return l.now }

// Post runs task on the loop, after all tasks posted before it. Any goroutine
// may call it. It never blocks and never refuses, so the caller must bound how
// many of its tasks are waiting. Tasks posted once Shutdown has seen the last
// connection end may not run.
func (l *Loop) Post(task func()) {
	if asleep := l.mailbox.put(task); asleep {
		l.driver.wake()
	}
}

// call runs task on the loop and waits for it.
func (l *Loop) call(task func()) {
	done := make(chan struct{})
	l.Post(func() {
		defer close(done)
		task()
	})
	<-done
}

func (l *Loop) run() {
	for !l.stopped {
		l.driver.wait(l.mailbox.sleepIfEmpty())
		l.mailbox.markAwake()
		l.beginTurn()
		l.driver.dispatch()
		l.finishTurn()
	}
	l.mailbox.close()
	l.timers.stop()
	l.driver.close()
}

func (l *Loop) beginTurn() {
	l.now = l.server.clock()
	l.meter.begin(l.now)
}

// finishTurn flushes last, so that everything a turn produced for one socket
// leaves in one send.
func (l *Loop) finishTurn() {
	l.timers.fire(l.now)
	for _, task := range l.mailbox.take() {
		l.runTask(task)
	}
	l.driver.flush()
	l.timers.arm(l)
	l.meter.end(l.server.clock())
}

func (l *Loop) runTask(task func()) {
	defer func() {
		if cause := recover(); cause != nil {
			l.logPanic(cause)
		}
	}()
	task()
}

func (l *Loop) logPanic(cause any) {
	l.server.opts.Logger.Error("recovered from a panic", "loop", l.index, "cause", cause, "stack", string(debug.Stack()))
}

// drainDirty calls write for each connection with new output, including
// those that write itself makes dirty.
func (l *Loop) drainDirty(write func(*Conn)) {
	for i := 0; i < len(l.dirty); i++ {
		c := l.dirty[i]
		if c.secure != nil && c.state == open {
			c.secure.seal()
		}
		l.dirty[i], c.dirty = nil, false
		if c.stalled {
			c.recount()
		}
		if c.state <= closing && c.out.size > 0 {
			write(c)
		}
	}
	l.dirty = l.dirty[:0]
}

// assignSlot gives c a slot, which is the number by which the kernel's events refer to it. A
// slot is only freed once no event can still refer to it, so a reused descriptor can never be
// mistaken for its previous owner.
func (l *Loop) assignSlot(c *Conn) {
	if last := len(l.freeSlots) - 1; last >= 0 {
		c.slot, l.freeSlots = l.freeSlots[last], l.freeSlots[:last]
		l.conns[c.slot] = c
		return
	}
	c.slot, l.conns = int32(len(l.conns)), append(l.conns, c)
}

func (l *Loop) freeSlot(c *Conn) {
	l.conns[c.slot] = nil
	l.freeSlots = append(l.freeSlots, c.slot)
	l.connCount.Add(-1)
}

func (l *Loop) shutdown() {
	for _, c := range l.conns {
		if c != nil && c.state == open {
			c.guard(c.handler.OnShutdown)
		}
	}
}

func (l *Loop) abort(cause error) {
	for _, c := range l.conns {
		if c != nil && c.state < ended {
			l.server.aborted.Store(true)
			c.fail(cause)
		}
	}
}
