package poller

// Send queues p and allocates nothing. Whatever is queued during one turn of
// the loop leaves together at its end. p is retained and must not change
// again; many connections may share it. The queue has no limit of its own:
// the caller sets one with Buffered and Stalled.
func (c *Conn) Send(p []byte) {
	if c.state != open || len(p) == 0 {
		return
	}
	if c.secure != nil {
		c.secure.plain.push(p)
	} else {
		c.out.push(p)
	}
	c.markDirty()
}

// Buffered returns the number of queued bytes that the kernel has not taken.
// With TLS, those of earlier turns are counted as encrypted.
func (c *Conn) Buffered() int {
	if c.secure != nil {
		return c.out.size + c.secure.plain.size
	}
	return c.out.size
}

// Stalled reports whether the kernel has refused some of the queued bytes,
// which tells a peer that is behind from a queue that has yet to be flushed.
func (c *Conn) Stalled() bool { return c.stalled }

// WhenDrained runs task as [Conn.Post] does, once the queue is empty. It
// replaces a task that is still waiting.
func (c *Conn) WhenDrained(task func()) {
	if c.Buffered() == 0 {
		c.Post(task)
	} else {
		c.drained = task
	}
}

func (c *Conn) markDirty() {
	if !c.dirty {
		c.dirty = true
		c.loop.dirty = append(c.loop.dirty, c)
	}
}

// refused is called by the driver when the kernel has no room for more output.
func (c *Conn) refused() {
	if c.cannotHearPeer() {
		c.lastActiveAt = c.loop.server.clock() // the time spent paused does not count as the peer's silence
	}
	c.stalled = true
	c.recount()
}

// sent is called by the driver when the kernel has taken n more bytes. It runs no handler
// code, so drivers may call it in the middle of a flush.
func (c *Conn) sent(n int) {
	if c.stalled && n > 0 {
		c.lastActiveAt = c.loop.server.clock() // this may be between turns
	}
	if c.out.advance(n); c.out.size == 0 && c.secure != nil {
		c.secure.recordsSent()
	}
	if c.Buffered() == 0 {
		c.stalled = false
		c.outputEmptied()
	}
	if c.accounted {
		c.recount()
	}
}

func (c *Conn) outputEmptied() {
	switch {
	case c.state == open && c.drained != nil:
		c.Post(c.drained)
		c.drained = nil
	case c.state == closing && c.peerDone:
		c.finish()
	case c.state == closing:
		c.state = lingering
		if err := c.loop.driver.closeWrite(c); err != nil {
			c.fail(err)
		}
	}
}
