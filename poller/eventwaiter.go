package poller

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// eventWaiter is how a loop waits for I/O events without getting in the way of Go's scheduler.
// The loop never blocks in a system call, which would tie up a thread and wake the runtime's
// monitor. Instead it sleeps on the runtime's own poller, which watches the loop's epoll or
// io_uring descriptor.
type eventWaiter struct {
	*yielder
	events    *os.File
	eventsRaw syscall.RawConn
	poll      func(uintptr) bool // collects events without waiting, and reports whether it found any
	slept     bool
}

// newEventWaiter takes ownership of fd, even if it fails.
func newEventWaiter(fd int, poll func() bool) (*eventWaiter, error) {
	w := new(eventWaiter)
	var err error
	if w.events, w.eventsRaw, err = watchedFile(fd); err != nil {
		return nil, err
	}
	if w.yielder, err = newYielder(); err != nil {
		_ = w.events.Close()
		return nil, err
	}
	w.poll = func(uintptr) bool {
		found := poll()
		w.slept = w.slept || !found
		return found
	}
	return w, nil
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
func (w *eventWaiter) wait(block bool) {
	w.yield()
	if !block {
		w.poll(0)
		return
	}
	w.slept = false
	if w.eventsRaw.Read(w.poll) != nil {
		// wake was called. The next turn also serves any further wake that clearing the deadline
		// erases.
		_ = w.events.SetReadDeadline(time.Time{})
		w.poll(0)
	}
	if w.slept {
		w.restedAt = time.Now()
	}
}

// wake uses an expired deadline, which readies the goroutine without a system call.
func (w *eventWaiter) wake() { _ = w.events.SetReadDeadline(time.Unix(1, 0)) }

func (w *eventWaiter) close() {
	w.yielder.close()
	_ = w.events.Close()
}
