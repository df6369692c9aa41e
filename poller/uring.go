package poller

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The part of linux/io_uring.h that the proactor uses.
const (
	setupCQSize      = 1 << 3
	setupSubmitAll   = 1 << 7
	setupCoopTaskrun = 1 << 8
	setupTaskrunFlag = 1 << 9

	offsetSQEs = 0x10000000

	sqCQOverflow = 1 << 1
	sqTaskrun    = 1 << 2

	enterGetEvents = 1 << 0

	registerProbe      = 8
	registerBufferRing = 22

	opSendmsg = 9
	opAccept  = 13
	opCancel  = 14
	opSend    = 26
	opRecv    = 27
	opSendZC  = 47 // never submitted: probing for it detects multishot receive, which came in the same kernel

	sqeBufferSelect = 1 << 5
	acceptMultishot = 1 << 0
	recvMultishot   = 1 << 1
	cancelAll       = 1 << 0

	cqeBuffer      = 1 << 0
	cqeMore        = 1 << 1
	cqeBufferShift = 16
)

type uringParams struct {
	sqEntries, cqEntries, flags uint32
	_                           [7]uint32
	sq                          struct {
		head, tail, _, _, flags, _, array uint32
		_                                 [3]uint32
	}
	cq struct {
		head, tail, _, _, _, cqes uint32
		_                         [4]uint32
	}
}

// submission is struct io_uring_sqe.
type submission struct {
	opcode, flags uint8
	modifiers     uint16 // ioprio
	fd            int32
	_, addr       uint64
	length        uint32
	opFlags       uint32
	tag           uint64 // user_data
	_             [3]uint64
}

// completion is struct io_uring_cqe.
type completion struct {
	tag    uint64
	result int32
	flags  uint32
}

// providedBuffer is struct io_uring_buf. The first one's tail is the ring's.
type providedBuffer struct {
	addr   uint64
	length uint32
	id     uint16
	_      uint16
}

// All are powers of two.
const (
	submissionEntries = 256
	completionEntries = 4096
	bufferCount       = 256
	bufferSize        = 16 << 10
)

// uring is one io_uring with a ring of provided receive buffers. One goroutine
// uses it at a time, on whichever thread. That rules out DEFER_TASKRUN, which
// needs a fixed thread and does not wake the runtime's poller promptly.
type uring struct {
	fd       int
	mappings [][]byte

	sqHead, sqTail, sqFlags *atomic.Uint32
	submissions             []submission
	queued                  uint32 // the tail, including what the kernel has not been shown

	cqHead, cqTail *atomic.Uint32
	completions    []completion

	provided     []providedBuffer
	providedTail uint16
	buffers      []byte
}

func newUring() (_ *uring, err error) {
	params := uringParams{cqEntries: completionEntries, flags: setupCQSize | setupSubmitAll | setupCoopTaskrun | setupTaskrunFlag}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, submissionEntries, uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return nil, explain("io_uring_setup", errno)
	}
	u := &uring{fd: int(fd)}
	if err = u.checkKernel(); err == nil {
		err = u.mapQueues(&params)
	}
	if err == nil {
		err = u.provideBuffers()
	}
	if err != nil {
		u.unmap()
		_ = unix.Close(u.fd)
		return nil, err
	}
	return u, nil
}

var errOldKernel = errors.New("the kernel is older than Linux 6.0")

// explain says why one of the three io_uring calls failed. A filter may forbid
// each by itself.
func explain(call string, errno unix.Errno) error {
	switch errno {
	case unix.EPERM, unix.EACCES:
		return fmt.Errorf("a seccomp profile (Docker's default one, for example), a security module or the kernel.io_uring_disabled sysctl forbids it (%s: %w)", call, errno)
	case unix.ENOSYS:
		return fmt.Errorf("the kernel or the sandbox does not provide it (%s: %w)", call, errno)
	case unix.EINVAL:
		return fmt.Errorf("%w (%s: %w)", errOldKernel, call, errno)
	case unix.ENOMEM:
		return fmt.Errorf("too little memory may be locked, see ulimit -l (%s: %w)", call, errno)
	}
	return fmt.Errorf("%s failed: %w", call, errno)
}

func (u *uring) checkKernel() error {
	var probe struct {
		lastOp uint8
		_      [15]uint8
	}
	if err := u.register(registerProbe, unsafe.Pointer(&probe), 0); err != nil {
		return err
	}
	if probe.lastOp < opSendZC {
		return errOldKernel
	}
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(u.fd), 0, 0, 0, 0, 0); errno != 0 {
		return explain("io_uring_enter", errno)
	}
	return nil
}

func (u *uring) register(opcode uintptr, argument unsafe.Pointer, count uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(u.fd), opcode, uintptr(argument), count, 0, 0); errno != 0 {
		return explain("io_uring_register", errno)
	}
	return nil
}

func (u *uring) mmap(fd int, offset int64, size uintptr, flags int) (unsafe.Pointer, error) {
	memory, err := unix.Mmap(fd, offset, int(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, fmt.Errorf("mmap: %w", err)
	}
	u.mappings = append(u.mappings, memory)
	return unsafe.Pointer(&memory[0]), nil
}

func (u *uring) mapQueues(p *uringParams) error {
	const shared = unix.MAP_SHARED | unix.MAP_POPULATE
	size := max(uintptr(p.sq.array+4*p.sqEntries), uintptr(p.cq.cqes)+uintptr(p.cqEntries)*unsafe.Sizeof(completion{}))
	rings, err := u.mmap(u.fd, 0, size, shared)
	if err != nil {
		return err
	}
	entries, err := u.mmap(u.fd, offsetSQEs, submissionEntries*unsafe.Sizeof(submission{}), shared)
	if err != nil {
		return err
	}
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Add(rings, offset)) }
	u.sqHead, u.sqTail, u.sqFlags = word(p.sq.head), word(p.sq.tail), word(p.sq.flags)
	u.cqHead, u.cqTail = word(p.cq.head), word(p.cq.tail)
	u.submissions = unsafe.Slice((*submission)(entries), submissionEntries)
	u.completions = unsafe.Slice((*completion)(unsafe.Add(rings, p.cq.cqes)), completionEntries)
	for i := range uint32(submissionEntries) {
		word(p.sq.array + 4*i).Store(i)
	}
	return nil
}

func (u *uring) provideBuffers() error {
	const private = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	ring, err := u.mmap(-1, 0, bufferCount*unsafe.Sizeof(providedBuffer{}), private)
	if err != nil {
		return err
	}
	buffers, err := u.mmap(-1, 0, bufferCount*bufferSize, private)
	if err != nil {
		return err
	}
	u.provided = unsafe.Slice((*providedBuffer)(ring), bufferCount)
	u.buffers = unsafe.Slice((*byte)(buffers), bufferCount*bufferSize)
	for id := range uint16(bufferCount) {
		u.recycle(id)
	}
	registration := struct {
		ring    uint64
		entries uint32
		_       [7]uint32 // buffer group 0, no flags
	}{ring: uint64(uintptr(ring)), entries: bufferCount}
	return u.register(registerBufferRing, unsafe.Pointer(&registration), 1)
}

func (u *uring) buffer(id uint16) []byte {
	return u.buffers[int(id)*bufferSize:][:bufferSize:bufferSize]
}

// recycle gives a receive buffer back to the kernel.
func (u *uring) recycle(id uint16) {
	entry := &u.provided[u.providedTail%bufferCount]
	entry.addr, entry.length, entry.id = address(&u.buffer(id)[0]), bufferSize, id
	u.providedTail++
	// Go has no 16-bit atomics, so the tail is stored with the id before it.
	pair := [2]uint16{u.provided[0].id, u.providedTail}
	(*atomic.Uint32)(unsafe.Pointer(&u.provided[0].id)).Store(*(*uint32)(unsafe.Pointer(&pair)))
}

// address hides p from the collector. The caller keeps it reachable, and off
// the stack, until the operation completes; Go does not move heap objects.
func address[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }

func (u *uring) unsubmitted() uint32 { return u.queued - u.sqHead.Load() }

func (u *uring) full() bool { return u.unsubmitted() == submissionEntries }

// push queues an operation. The queue must not be full.
func (u *uring) push(s submission) {
	u.submissions[u.queued%submissionEntries] = s
	u.queued++
}

// enter submits what is queued, and has the kernel post any completions that
// it is holding back. It does not wait.
func (u *uring) enter() unix.Errno {
	count := u.unsubmitted()
	if count == 0 && u.sqFlags.Load()&(sqCQOverflow|sqTaskrun) == 0 {
		return 0
	}
	u.sqTail.Store(u.queued)
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(u.fd), uintptr(count), 0, enterGetEvents, 0, 0)
	return errno
}

// reap appends the posted completions to dst.
func (u *uring) reap(dst []completion) []completion {
	head, tail := u.cqHead.Load(), u.cqTail.Load()
	for ; head != tail; head++ {
		dst = append(dst, u.completions[head%completionEntries])
	}
	u.cqHead.Store(head)
	return dst
}

// unmap must not be called while an operation is in flight.
func (u *uring) unmap() {
	for _, memory := range u.mappings {
		_ = unix.Munmap(memory)
	}
}
