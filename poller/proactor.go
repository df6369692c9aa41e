package poller

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// Kinds of operation. A completion's tag holds one of these and the connection's slot.
// Conn.armed holds the set of those that are in flight.
const (
	receiving uint8 = 1 << iota
	sending
	cancelling // in Conn.armed: the receive has been asked to stop
	accepting
)

func tag(kind uint8, slot int32) uint64 { return uint64(slot)<<8 | uint64(kind) }

func (c completion) kind() uint8 { return uint8(c.tag) }
func (c completion) slot() int32 { return int32(c.tag >> 8) }

func (c completion) errno() unix.Errno { return unix.Errno(max(-c.result, 0)) }

// interrupted reports whether the operation merely needs submitting again.
// Besides the loop's own cancellations, the kernel cancels whatever a thread
// submitted when that thread exits.
func (c completion) interrupted() bool {
	errno := c.errno()
	return errno == unix.ECANCELED || errno == unix.ENOBUFS || errno == unix.EINTR || errno == unix.EAGAIN
}

// proactor drives sockets by io_uring: the kernel does the I/O and reports that
// it is done. Each connection has one multishot receive, which takes a buffer
// only when data comes, and at most one send in flight.
type proactor struct {
	rawSockets
	*eventWaiter
	loop *Loop
	ring *uring

	reaped    []completion
	pending   []completion // those that run handlers, left for dispatch
	overflow  []submission // those that the ring had no room for
	justSent  []*Conn      // have a send that was not yet submitted
	gathers   map[*Conn]*gathered
	releasing map[*Conn]func()

	listener      int           // -1 unless this loop accepts
	accepts       int           // in flight
	multishot     bool          // the one accept in flight is a multishot accept
	acceptPaused  bool          // accepting is paused for acceptPause
	acceptStopped chan struct{} // closed when accepting has ended for good
}

var gathers = sync.Pool{New: func() any { return new(gathered) }}

func newProactor(l *Loop) (driver, error) {
	ring, err := newUring()
	if err != nil {
		return nil, fmt.Errorf("the %s I/O model needs io_uring, but %w; use the %s model instead", Proactor, err, Reactors)
	}
	p := &proactor{loop: l, ring: ring, listener: -1, gathers: map[*Conn]*gathered{}, releasing: map[*Conn]func(){}}
	p.eventWaiter, err = newEventWaiter(ring.fd, func() bool {
		p.exchange()
		return len(p.pending) > 0 || len(l.dirty) > 0 || len(p.overflow) > 0 || ring.unsubmitted() > 0
	})
	if err != nil {
		ring.unmap()
	}
	return p, err
}

func (p *proactor) close() {
	p.eventWaiter.close()
	p.ring.unmap()
}

// submit queues an operation for the next exchange.
func (p *proactor) submit(s submission) {
	if len(p.overflow) > 0 || p.ring.full() {
		p.overflow = append(p.overflow, s)
	} else {
		p.ring.push(s)
	}
}

// exchange submits all queued operations, with one system call for each full ring, and
// collects completions. If the kernel is short of memory, the operations that it did not take
// are submitted again in the next turn.
func (p *proactor) exchange() {
	for moved := 0; ; {
		errno := p.ring.enter()
		p.collect()
		if errno != 0 || moved == len(p.overflow) {
			p.overflow = p.overflow[:copy(p.overflow, p.overflow[moved:])]
			break
		}
		for ; moved < len(p.overflow) && !p.ring.full(); moved++ {
			p.ring.push(p.overflow[moved])
		}
	}
	if len(p.overflow) > 0 || p.ring.unsubmitted() > 0 {
		return
	}
	// A send for which the socket had room has completed by now.
	for _, c := range p.justSent {
		if c.armed&sending != 0 {
			c.refused()
		}
	}
	clear(p.justSent)
	p.justSent = p.justSent[:0]
}

// collect handles finished sends at once, so that a fan-out cannot overrun the completion
// queue and no handler mistakes a finished send for a stalled one.
func (p *proactor) collect() {
	p.reaped = p.ring.reap(p.reaped[:0])
	for _, done := range p.reaped {
		switch done.kind() {
		case sending:
			p.sendDone(p.loop.conns[done.slot()], done)
		case receiving, accepting:
			p.pending = append(p.pending, done)
		}
	}
}

func (p *proactor) dispatch() {
	for _, done := range p.pending {
		if done.kind() == accepting {
			p.acceptDone(done)
		} else {
			p.receiveDone(p.loop.conns[done.slot()], done)
		}
	}
	p.pending = p.pending[:0]
}

func (p *proactor) flush() {
	p.loop.drainDirty(func(c *Conn) {
		if p.send(c); p.ring.full() {
			p.exchange()
			p.yield()
		}
	})
	p.exchange()
}

// send relies on the outbox to keep the bytes reachable until sendDone.
func (p *proactor) send(c *Conn) {
	if c.armed&sending != 0 {
		return
	}
	c.armed |= sending
	s := submission{fd: c.fd, opFlags: sendFlags, tag: tag(sending, c.slot)}
	if c.out.rest == nil {
		s.opcode, s.addr, s.length = opSend, address(&c.out.first[0]), uint32(min(len(c.out.first), 1<<30))
	} else {
		g := gathers.Get().(*gathered)
		g.describe(&c.out)
		p.gathers[c] = g
		s.opcode, s.addr, s.length = opSendmsg, address(&g.header), 1
	}
	p.submit(s)
	p.justSent = append(p.justSent, c)
}

func (p *proactor) sendDone(c *Conn, done completion) {
	c.armed &^= sending
	if g := p.gathers[c]; g != nil {
		delete(p.gathers, c)
		g.reset()
		gathers.Put(g)
	}
	switch {
	case c.state >= ended:
		c.out.advance(max(int(done.result), 0)) // a detached TLS connection sends the rest
		p.finishRelease(c)
	case done.result < 0 && !done.interrupted():
		c.fail(done.errno())
	default:
		if c.sent(max(int(done.result), 0)); c.out.size > 0 {
			c.markDirty()
		}
	}
}

func (p *proactor) attach(c *Conn) error {
	p.resume(c)
	return nil
}

func (p *proactor) resume(c *Conn) {
	if c.armed&receiving == 0 && c.wantsInput() {
		c.armed |= receiving
		p.submit(submission{opcode: opRecv, flags: sqeBufferSelect, modifiers: recvMultishot, fd: c.fd, tag: tag(receiving, c.slot)})
	}
}

func (p *proactor) receiveDone(c *Conn, done completion) {
	if done.flags&cqeMore == 0 {
		c.armed &^= receiving | cancelling
	}
	if done.result > 0 && !c.wantsInput() {
		// Most pauses end before more input comes, so the receive is only
		// cancelled once some has. What it delivers until then is held.
		p.cancelReceive(c)
	}
	id := uint16(done.flags >> cqeBufferShift)
	switch {
	case done.result > 0:
		c.received(p.ring.buffer(id)[:done.result])
	case done.result == 0:
		c.inputEnded()
	case !done.interrupted():
		c.fail(done.errno())
	}
	if done.flags&cqeBuffer != 0 {
		p.ring.recycle(id)
	}
	if c.state >= ended {
		p.finishRelease(c)
	} else {
		p.resume(c)
	}
}

func (p *proactor) cancelReceive(c *Conn) {
	if c.armed&(receiving|cancelling) == receiving {
		c.armed |= cancelling
		p.cancel(tag(receiving, c.slot))
	}
}

// cancel cannot hit a later operation with the same tag, because submissions
// are taken in order.
func (p *proactor) cancel(target uint64) {
	p.submit(submission{opcode: opCancel, addr: target, tag: tag(cancelling, 0)})
}

// release has to wait for c's operations to end. Closing a descriptor does not end them, and
// the connection stays open for as long as they last.
func (p *proactor) release(c *Conn, then func()) {
	p.cancelReceive(c)
	if c.armed&sending != 0 {
		p.cancel(tag(sending, c.slot))
	}
	p.releasing[c] = then
	p.finishRelease(c)
}

func (p *proactor) finishRelease(c *Conn) {
	if then := p.releasing[c]; then != nil && c.armed&(receiving|sending) == 0 {
		delete(p.releasing, c)
		p.loop.Post(then)
	}
}
