package poller

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timeSlice is how long a busy loop, or the worker pool, runs before it lets other goroutines in.
const timeSlice = time.Millisecond

// yielder lets goroutines that wait on sockets run beside one that is always busy.
// runtime.Gosched would not do: the scheduler only looks at the network when no goroutine is
// runnable, so they would starve for 10 ms at a time. It is for one goroutine at a time.
type yielder struct {
	file      *os.File // an eventfd that yield signals and then waits for
	raw       syscall.RawConn
	signal    func(uintptr) bool
	signalled bool
	restedAt  time.Time
}

func newYielder() (*yielder, error) {
	y := new(yielder)
	eventfd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		y.file, y.raw, err = watchedFile(eventfd)
	}
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	y.signal = func(fd uintptr) bool {
		if y.signalled = !y.signalled; y.signalled {
			ringEventfd(fd)
		}
		return !y.signalled
	}
	return y, nil
}

// yield sleeps for an instant once the time slice is used up.
func (y *yielder) yield() {
	if time.Since(y.restedAt) >= timeSlice {
		_ = y.raw.Read(y.signal)
		y.restedAt = time.Now()
	}
}

func (y *yielder) close() { _ = y.file.Close() }
