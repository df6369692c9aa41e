package poller

import (
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Limits on the work of one turn, so that no single socket starves the rest.
const (
	eventsPerTurn  = 256
	acceptsPerTurn = 64
	readSize       = 64 << 10 // one read for each ready socket
)

const listenerSlot = -1

// reactor drives sockets by level-triggered epoll: the kernel says that one is
// ready, and the loop does the I/O. Single, SinglePool and Reactors differ only
// in which loop listens, and in whether there are workers.
type reactor struct {
	rawSockets
	*eventWaiter
	loop     *Loop
	epoll    int
	listener int // -1 unless this loop accepts
	events   [eventsPerTurn]unix.EpollEvent
	ready    []unix.EpollEvent
	input    []byte // shared by all of the loop's connections
	output   gathered
	writes   uint
}

func newReactor(l *Loop) (driver, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	r := &reactor{loop: l, epoll: epoll, listener: -1, input: make([]byte, readSize)}
	r.eventWaiter, err = newEventWaiter(epoll, func() bool {
		r.ready = r.events[:pollEpoll(epoll, r.events[:])]
		return len(r.ready) > 0
	})
	return r, err
}

func (r *reactor) dispatch() {
	for _, event := range r.ready {
		if event.Fd == listenerSlot {
			r.acceptBatch()
		} else if c := r.loop.conns[event.Fd]; c.state < ended {
			r.serve(c, event.Events)
		}
	}
}

func (r *reactor) serve(c *Conn, events uint32) {
	if events&unix.EPOLLOUT != 0 {
		c.markDirty()
	}
	switch {
	case events == unix.EPOLLOUT:
	case c.wantsInput():
		r.read(c)
	case events&(unix.EPOLLERR|unix.EPOLLHUP) != 0:
		c.fail(unix.ECONNRESET)
	default:
		// Most pauses end before more input comes, so interest is only
		// withdrawn once some has.
		r.watch(c, c.armed&^unix.EPOLLIN)
	}
}

func (r *reactor) read(c *Conn) {
	switch n, errno := recv(c.fd, r.input); {
	case errno == unix.EAGAIN:
	case errno != 0:
		c.fail(errno)
	case n == 0:
		c.inputEnded()
	default:
		c.received(r.input[:n])
	}
}

func (r *reactor) flush() {
	r.loop.drainDirty(func(c *Conn) {
		r.write(c)
		if r.writes++; r.writes%16 == 0 {
			r.yield()
		}
	})
}

func (r *reactor) write(c *Conn) {
	for c.out.size > 0 {
		offered, n, errno := r.sendOnce(c)
		if errno != 0 && errno != unix.EAGAIN {
			c.fail(errno)
			return
		}
		if errno == 0 {
			c.sent(n)
		}
		if errno != 0 || n < offered {
			c.refused()
			r.watch(c, c.armed|unix.EPOLLOUT)
			return
		}
	}
	r.watch(c, c.armed&^unix.EPOLLOUT)
}

func (r *reactor) sendOnce(c *Conn) (offered, n int, errno unix.Errno) {
	if c.out.rest == nil {
		n, errno = send(c.fd, c.out.first)
		return len(c.out.first), n, errno
	}
	defer r.output.reset()
	offered = r.output.describe(&c.out)
	n, errno = sendmsg(c.fd, &r.output.header)
	return offered, n, errno
}

func (r *reactor) attach(c *Conn) error {
	c.armed = unix.EPOLLIN
	return r.control(unix.EPOLL_CTL_ADD, int(c.fd), c.slot, unix.EPOLLIN)
}

func (r *reactor) resume(c *Conn) {
	if c.wantsInput() {
		r.watch(c, c.armed|unix.EPOLLIN)
	}
}

func (r *reactor) watch(c *Conn, interest uint8) {
	if interest == c.armed {
		return
	}
	c.armed = interest
	if err := r.control(unix.EPOLL_CTL_MOD, int(c.fd), c.slot, uint32(interest)); err != nil {
		c.fail(err)
	}
}

// release removes c from epoll explicitly. Closing would not be enough: epoll keeps watching a
// socket while any copy of its descriptor is open, as after Detach or during a fork.
func (r *reactor) release(c *Conn, then func()) {
	_ = r.control(unix.EPOLL_CTL_DEL, int(c.fd), c.slot, 0)
	then()
}

func (r *reactor) control(operation, fd int, slot int32, interest uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(r.epoll, operation, fd, &unix.EpollEvent{Events: interest, Fd: slot}))
}

func (r *reactor) listen(ln *net.TCPListener) (stop func(), err error) {
	fd, err := takeListener(ln)
	if err != nil {
		return nil, err
	}
	r.loop.call(func() {
		if err = r.control(unix.EPOLL_CTL_ADD, fd, listenerSlot, unix.EPOLLIN); err == nil {
			r.listener = fd
		}
	})
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return func() {
		r.loop.call(func() {
			_ = r.control(unix.EPOLL_CTL_DEL, fd, listenerSlot, 0)
			_ = unix.Close(fd)
			r.listener = -1
		})
	}, nil
}

func (r *reactor) acceptBatch() {
	for range acceptsPerTurn {
		if r.loop.server.socketsLeft() <= 0 {
			r.pauseAccepting(errSocketLimit)
			return
		}
		switch fd, errno := accept(r.listener); {
		case errno == 0:
			r.loop.server.assign(&Conn{fd: fd})
		case errno == unix.EAGAIN:
			return
		case !peerGaveUp(errno):
			r.pauseAccepting(errno)
			return
		}
	}
}

func (r *reactor) pauseAccepting(cause error) {
	r.loop.server.acceptFailed(cause)
	r.watchListener(0)
	time.AfterFunc(acceptPause, func() {
		r.loop.Post(func() { r.watchListener(unix.EPOLLIN) })
	})
}

func (r *reactor) watchListener(interest uint32) {
	if r.listener >= 0 {
		_ = r.control(unix.EPOLL_CTL_MOD, r.listener, listenerSlot, interest) // needs no memory, so cannot fail
	}
}
