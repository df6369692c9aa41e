package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are raw, to leave out the Go scheduler's bookkeeping. A failed or
// short send breaks the stream, and the generator then fails the run.

func send(fd int32, p []byte) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
}

func recv(fd int32, p []byte) int {
	n, _, _ := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n)
}

func accept(listener int) int {
	fd, _, _ := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, 0, 0, 0)
	return int(fd)
}

func wait(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	const forever = ^uintptr(0)
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), forever, 0, 0)
	return events[:max(0, int(n))]
}
