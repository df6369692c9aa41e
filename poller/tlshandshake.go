package poller

import (
	"bytes"
	"container/list"
	"iter"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// handshakeGrace is how long a handshake may run while others are waiting to start.
	handshakeGrace = 2 * time.Second
	// maxHandshakeWait is about how long a handshake may wait to start.
	maxHandshakeWait = 3 * time.Second
	// minSteps is how many steps a loop may have under way, however few the workers are.
	minSteps = 32
)

// handshake runs crypto/tls's handshake, which cannot stop halfway, as a coroutine. Each
// arrival of input resumes it for one step, which is an offloaded job. So the worker pool
// limits the CPU that handshakes use, and no worker ever waits for a peer.
type handshake struct {
	secure *tlsLayer

	// Owned by the loop.
	begun     bool
	stepping  bool
	arrived   []byte        // since the last step began
	entry     *list.Element // in the loop's list of waiting or of running handshakes
	startedAt time.Duration // when it moved to the running ones
	ticket    flow.Ticket   // for its wait to start

	// Owned by the step while there is one, like the wire.
	resume   func() (_ struct{}, unfinished bool)
	stop     func()
	output   bytes.Buffer
	finished bool
	err      error

	// owner decides who stops the coroutine when a close races with a step.
	owner atomic.Int32
}

// Values of handshake.owner.
const (
	ownedByLoop int32 = iota
	ownedByStep
	abandoned
)

func (h *handshake) begin() {
	c := h.secure.conn
	h.begun, h.arrived, c.held = true, append(c.held, h.arrived...), nil
	c.recount()
	c.Resume()
	h.advance()
}

func (h *handshake) received(p []byte) {
	h.arrived = append(h.arrived, p...)
	h.secure.conn.recount()
	h.advance()
}

// advance runs the next step, or queues the handshake to start. A peer that has sent nothing
// is not queued.
func (h *handshake) advance() {
	c := h.secure.conn
	switch {
	case !h.begun || h.stepping || len(h.arrived) == 0:
	case h.resume != nil:
		h.stepping, h.secure.wire.input, h.arrived = true, h.arrived, nil
		c.loop.handshakes.steps++
		c.Offload(h.step, h.stepped)
	case h.entry == nil:
		var admitted bool
		if h.ticket, admitted = c.loop.handshakes.admission.Enter(); !admitted {
			c.fail(ErrOverload)
			return
		}
		c.Pause()
		h.entry = c.loop.handshakes.waiting.PushBack(h)
		c.loop.admitHandshakes()
	}
}

func (h *handshake) start() {
	s := h.secure
	s.wire.output = &h.output
	h.resume, h.stop = iter.Pull(func(await func(struct{}) bool) {
		growStack()
		s.wire.await = await
		h.err = s.tls.Handshake()
		s.wire.await = nil
	})
	s.conn.Resume()
	h.advance()
}

// growStack gives a new coroutine the 16 KiB of stack that a handshake needs, while there is
// nothing on it to move. Growing three times from deep inside crypto/tls is a twentieth of the
// handshake's cost.
//
//go:noinline
func growStack() {
	var frame [10 << 10]byte
	runtime.KeepAlive(&frame)
}

// step runs on a worker.
func (h *handshake) step() {
	if !h.owner.CompareAndSwap(ownedByLoop, ownedByStep) {
		return
	}
	_, unfinished := h.resume()
	h.finished = !unfinished
	if !h.owner.CompareAndSwap(ownedByStep, ownedByLoop) {
		h.stop()
	}
}

func (h *handshake) stepped() {
	s, c := h.secure, h.secure.conn
	h.endStep()
	if h.output.Len() > 0 {
		_, _ = s.Write(h.output.Bytes())
		h.output = bytes.Buffer{}
	}
	switch {
	case !h.finished:
		h.advance()
	case h.err != nil:
		s.fail(h.err)
	default:
		h.leave()
		s.handshake, s.wire.output = nil, s
		c.markDirty() // for what was sent meanwhile
		s.received(append(s.wire.input, h.arrived...))
	}
	c.recount()
}

func (h *handshake) endStep() {
	if !h.stepping {
		return
	}
	l := h.secure.conn.loop
	h.stepping = false
	if l.handshakes.steps--; l.handshakes.waiting.Len() > 0 {
		l.Post(l.admitHandshakes)
	}
}

// abandon ends the coroutine, or has the running step do so.
func (h *handshake) abandon() {
	if h.owner.Swap(abandoned) == ownedByLoop && h.stop != nil {
		h.stop()
	}
	h.arrived = nil
	h.endStep()
	h.leave()
}

func (h *handshake) leave() {
	if h.entry == nil {
		return
	}
	l := h.secure.conn.loop
	l.handshakes.waiting.Remove(h.entry) // a list ignores an element of another
	l.handshakes.running.Remove(h.entry)
	if h.entry = nil; l.handshakes.waiting.Len() > 0 {
		l.Post(l.admitHandshakes)
	}
}

// handshakes are those of one loop, oldest first.
type handshakes struct {
	running, waiting list.List      // of *handshake
	retryScheduled   bool           // admitHandshakes will be called again
	steps            int            // that are running, or waiting for a worker
	admission        flow.Admission // decides who may join waiting
}

// admitHandshakes starts waiting handshakes. At Options.MaxHandshakes, it makes room by
// resetting those that have run for longer than handshakeGrace. Otherwise a few stalled
// handshakes would keep everyone else out.
//
// It starts none while the workers have enough to do. In their queue, new
// handshakes would delay those that are half done, and all other jobs.
func (l *Loop) admitHandshakes() {
	hs := &l.handshakes
	for hs.waiting.Len() > 0 && hs.steps < max(minSteps, 2*l.server.opts.Workers) {
		if hs.running.Len() >= l.server.opts.MaxHandshakes {
			oldest := hs.running.Front().Value.(*handshake)
			if l.now-oldest.startedAt < handshakeGrace {
				l.admitHandshakesAfter(oldest.startedAt + handshakeGrace - l.now)
				return
			}
			oldest.secure.conn.fail(ErrOverload)
		}
		h := hs.waiting.Remove(hs.waiting.Front()).(*handshake)
		h.entry, h.startedAt = hs.running.PushBack(h), l.now
		hs.admission.Serve(h.ticket)
		h.start()
	}
}

func (l *Loop) admitHandshakesAfter(after time.Duration) {
	if l.handshakes.retryScheduled {
		return
	}
	l.handshakes.retryScheduled = true
	time.AfterFunc(after, func() {
		l.Post(func() {
			l.handshakes.retryScheduled = false
			l.admitHandshakes()
		})
	})
}
