package poller

import (
	"bytes"
	"errors"
	"math/bits"
	"time"
)

const (
	// maxUnconsumed bounds what a handler that is not paused may leave behind.
	maxUnconsumed = 1 << 20
	// halfCloseLinger is how long a peer that has finished sending gets to
	// read the rest of its output.
	halfCloseLinger = 10 * time.Second
)

var errUnconsumed = errors.New("the handler left more than 1 MiB of input unconsumed")

// Pause stops OnData until a matching Resume. Unread input then fills the
// kernel's buffer, which pushes back on the peer. Pauses nest. What was already
// on its way is held: one read's worth, or with the Proactor at most 8 MiB. A
// peer that leaves meanwhile may go unnoticed until Resume or Send.
func (c *Conn) Pause() { c.pauses++ }

// Resume undoes one Pause. OnData is called later, never from inside Resume.
func (c *Conn) Resume() {
	if c.pauses == 0 {
		panic("poller: Resume without Pause")
	}
	if c.pauses--; c.pauses == 0 {
		c.proceedLater()
	}
}

// Paused reports whether a Pause or an Offload is holding input back.
func (c *Conn) Paused() bool { return c.pauses > 0 }

// Silence returns how long the peer has shown no sign of life, by sending or
// by making room for stalled output. It is zero while only a pause on our side
// keeps the peer from being heard.
func (c *Conn) Silence() time.Duration {
	if c.cannotHearPeer() {
		return 0
	}
	return max(c.loop.now-c.lastActiveAt, 0)
}

// cannotHearPeer reports whether our own pause keeps the peer from showing that it is alive.
func (c *Conn) cannotHearPeer() bool { return (c.pauses > 0 || c.resuming) && !c.stalled }

// wantsInput tells the driver whether to read. It stays false until held input
// has been offered again, or a handler that pauses often would fall ever
// further behind.
func (c *Conn) wantsInput() bool {
	if c.state == open {
		return c.pauses == 0 && !c.resuming && !c.peerDone
	}
	return c.state < ended && !c.peerDone
}

// received takes borrowed bytes from the driver, wanted or not.
func (c *Conn) received(p []byte) {
	if c.state != open && c.state != detached {
		return
	}
	c.lastActiveAt = c.loop.now
	if c.secure != nil {
		c.secure.received(p)
	} else {
		c.deliver(p)
	}
}

// deliver offers borrowed plaintext to the handler, or holds it.
func (c *Conn) deliver(p []byte) {
	switch {
	case !c.wantsInput():
		c.held = append(c.held, p...)
	case len(c.held) > 0:
		c.offerHeld(append(c.held, p...))
	default:
		c.held = bytes.Clone(c.offer(p))
	}
	c.recount()
}

// offerHeld offers held input to the handler. It copies the remainder whenever that has shrunk
// by half, so that a small remainder cannot keep a large buffer alive.
func (c *Conn) offerHeld(held []byte) {
	if c.held = c.offer(held); bits.Len(uint(len(c.held))) < bits.Len(uint(len(held))) {
		c.held = bytes.Clone(c.held)
	}
}

// offer passes p to the handler, and returns the part that must be kept, or nil.
func (c *Conn) offer(p []byte) []byte {
	defer c.closeOnPanic()
	rest := p[c.handler.OnData(p):]
	if len(rest) > maxUnconsumed && c.wantsInput() {
		c.fail(errUnconsumed)
	}
	if len(rest) == 0 || c.state != open && c.state != detached {
		return nil
	}
	return rest
}

// inputEnded takes the peer's FIN from the driver.
func (c *Conn) inputEnded() {
	c.peerDone = true
	switch c.state {
	case open:
		c.Post(c.closeIfAnswered)
	case lingering:
		c.finish()
	}
}

// closeIfAnswered closes c after the peer's FIN, unless input is still waiting to be handled.
func (c *Conn) closeIfAnswered() {
	if c.pauses == 0 && !c.resuming {
		c.peerFirst = true
		c.Close(halfCloseLinger)
	}
}

func (c *Conn) proceedLater() {
	if !c.resuming {
		c.resuming = true
		c.Post(c.proceed)
	}
}

func (c *Conn) proceed() {
	c.resuming = false
	if c.pauses > 0 {
		return
	}
	c.lastActiveAt = c.loop.now
	if len(c.held) > 0 {
		c.offerHeld(c.held)
		c.recount()
	}
	if c.reportResume(); c.peerDone {
		c.Post(c.closeIfAnswered)
	} else if c.wantsInput() {
		c.loop.driver.resume(c)
	}
}
