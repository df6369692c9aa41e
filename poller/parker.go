package poller

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timeSlice is how long a busy loop runs before it lets other goroutines in.
const timeSlice = time.Millisecond

// parker makes a loop a good citizen of Go's scheduler. The loop never blocks
// in a system call, which would tie up a thread and wake the runtime's monitor.
// It sleeps on the runtime's own poller, which watches its epoll or io_uring
// descriptor.
type parker struct {
	events    *os.File
	eventsRaw syscall.RawConn
	poll      func(uintptr) bool // collects events without waiting, and reports whether it found any

	bell    *os.File // an eventfd, rung only to be woken by it
	bellRaw syscall.RawConn
	ring    func(uintptr) bool
	rung    bool

	restedAt time.Time
	slept    bool
}

// newParker takes over fd, even if it fails.
func newParker(fd int, poll func() bool) (*parker, error) {
	p := new(parker)
	var err error
	if p.events, p.eventsRaw, err = watchedFile(fd); err != nil {
		return nil, err
	}
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		p.bell, p.bellRaw, err = watchedFile(bell)
	}
	if err != nil {
		_ = p.events.Close()
		return nil, os.NewSyscallError("eventfd", err)
	}
	p.poll = func(uintptr) bool {
		found := poll()
		p.slept = p.slept || !found
		return found
	}
	p.ring = func(fd uintptr) bool {
		if p.rung = !p.rung; p.rung {
			ringEventfd(fd)
		}
		return !p.rung
	}
	return p, nil
}

// watchedFile registers fd with the runtime's poller.
func watchedFile(fd int) (*os.File, syscall.RawConn, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, nil, os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(uintptr(fd), "poller")
	raw, err := file.SyscallConn()
	if err == nil {
		err = file.SetReadDeadline(time.Time{}) // fails if the runtime did not take it
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, raw, nil
}

// wait polls, and with block sleeps until that finds something or wake is
// called. The runtime's watch is edge-triggered, so it may only sleep right
// after an empty poll, which is how RawConn.Read uses its callback.
func (p *parker) wait(block bool) {
	p.share()
	if !block {
		p.poll(0)
		return
	}
	p.slept = false
	if p.eventsRaw.Read(p.poll) != nil {
		// Woken. The turn that follows serves every wake that this erases.
		_ = p.events.SetReadDeadline(time.Time{})
		p.poll(0)
	}
	if p.slept {
		p.restedAt = time.Now()
	}
}

// wake uses an expired deadline, which readies the goroutine without a system call.
func (p *parker) wake() { _ = p.events.SetReadDeadline(time.Unix(1, 0)) }

// share sleeps for an instant once the time slice is used up. runtime.Gosched
// would not do: the scheduler only looks at the network when no goroutine is
// runnable, so those waiting on sockets would starve for 10 ms at a time.
func (p *parker) share() {
	if time.Since(p.restedAt) >= timeSlice {
		_ = p.bellRaw.Read(p.ring)
		p.restedAt = time.Now()
	}
}

func (p *parker) close() {
	_ = p.bell.Close()
	_ = p.events.Close()
}
