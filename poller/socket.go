package poller

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The hot calls never block, so they are made raw: the scheduler's bookkeeping
// around an ordinary system call costs a tenth of a send. Nor can they be
// interrupted, since only a call that sleeps returns EINTR.

const sendFlags = unix.MSG_NOSIGNAL

func recv(fd int32, p []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

func send(fd int32, p []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), sendFlags, 0, 0)
	return int(n), errno
}

func sendmsg(fd int32, message *unix.Msghdr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(message)), sendFlags)
	return int(n), errno
}

func accept(listener int) (int32, unix.Errno) {
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	return int32(fd), errno
}

func pollEpoll(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func ringEventfd(fd uintptr) {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&one)), uintptr(len(one)))
}

// peerGaveUp reports whether accept failed because of one connection, and not because of the
// listener. accept(2) passes on the network errors that are pending on the new socket.
func peerGaveUp(errno unix.Errno) bool {
	switch errno {
	case unix.ECONNABORTED, unix.EPROTO, unix.ENETDOWN, unix.ENETUNREACH, unix.EHOSTDOWN, unix.EHOSTUNREACH, unix.ENONET:
		return true
	}
	return false
}

// gathered describes several chunks to sendmsg.
type gathered struct {
	header unix.Msghdr
	iovecs []unix.Iovec
	chunks [][]byte
}

// describe points g at the front of o, and returns how many bytes that covers.
func (g *gathered) describe(o *outbox) (size int) {
	g.chunks = o.gather(g.chunks[:0])
	for _, chunk := range g.chunks {
		iovec := unix.Iovec{Base: &chunk[0]}
		iovec.SetLen(len(chunk))
		g.iovecs = append(g.iovecs, iovec)
		size += len(chunk)
	}
	g.header.Iov = &g.iovecs[0]
	g.header.SetIovlen(len(g.iovecs))
	return size
}

func (g *gathered) reset() {
	clear(g.chunks)
	clear(g.iovecs)
	g.iovecs = g.iovecs[:0]
}

// takeListener closes ln and returns its socket, which the runtime's poller
// then no longer watches.
func takeListener(ln *net.TCPListener) (fd int, err error) {
	defer func() { _ = ln.Close() }()
	raw, err := ln.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(original uintptr) {
		// Accepted sockets inherit the option, which saves a call for each.
		if err = unix.SetsockoptInt(int(original), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1); err == nil {
			fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	return fd, errors.Join(controlErr, os.NewSyscallError("preparing the listener", err))
}

// rawSockets is the part of a driver that the reactor and the proactor share.
type rawSockets struct{}

func (rawSockets) offload(c *Conn) {
	if workers := c.loop.server.workers; workers != nil {
		workers.submit(c.job)
	} else {
		c.Post(c.job.run)
	}
}

func (rawSockets) closeWrite(c *Conn) error {
	return os.NewSyscallError("shutdown", unix.Shutdown(int(c.fd), unix.SHUT_WR))
}

func (rawSockets) remoteAddr(c *Conn) netip.AddrPort {
	switch peer, _ := unix.Getpeername(int(c.fd)); peer := peer.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(peer.Addr), uint16(peer.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(peer.Addr), uint16(peer.Port))
	}
	return netip.AddrPort{}
}

func (rawSockets) closeSocket(c *Conn, reset bool) {
	if reset {
		_ = unix.SetsockoptLinger(int(c.fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	_ = unix.Close(int(c.fd))
}

func (rawSockets) netConn(c *Conn) (net.Conn, error) {
	file := os.NewFile(uintptr(c.fd), "tcp")
	defer func() { _ = file.Close() }()
	return net.FileConn(file)
}
