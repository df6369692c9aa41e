package load

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// conn is one connection, through all its layers.
type conn struct {
	client *Client
	user   int
	port   int

	fd     int // -1 unless open
	unsent []byte
	tls    *tlsLayer

	upgraded   bool
	partial    []byte // an incomplete response or frame
	fragments  []byte
	compressed bool // the message being received

	isUplink bool
	key      string // of a duplex stream
	batches  int    // that it has posted

	socketID         string
	greeted          bool
	joinEarly        bool // as soon as it is greeted
	joining          int  // joins that await their reply
	watches          bool
	callsSlowHandler bool
	member
}

func (k *conn) fail(format string, args ...any) {
	k.client.fail(fmt.Errorf("connection %d: %w", k.user, fmt.Errorf(format, args...)))
}

func (k *conn) dial() {
	if err := k.openSocket(); err != nil {
		k.fail("dialling: %w", err)
	} else if config := k.client.target.TLS; config != nil {
		k.tls = startTLS(k, config)
	} else if k.client.target.Dialect.events {
		k.requestStream()
	} else {
		k.requestUpgrade()
	}
}

// openSocket spreads sources over 127.0.1.0/24, so that ports never run out
// and the kernel's search for a free one stays short.
func (k *conn) openSocket() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	k.fd, k.client.byDescriptor[int32(fd)] = fd, k
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		// Closing then resets, and leaves no TIME_WAIT sockets to burden the next run.
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 1, byte(1 + k.user%250)}}),
	); err != nil {
		return err
	}
	err = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: k.port})
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return unix.EpollCtl(k.client.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (k *conn) reset() {
	if k.tls != nil {
		k.tls.stop()
	}
	if k.fd >= 0 {
		unix.Close(k.fd)
		k.fd = -1
	}
}

func (k *conn) watch(events uint32) {
	if err := unix.EpollCtl(k.client.epoll, unix.EPOLL_CTL_MOD, k.fd, &unix.EpollEvent{Events: events, Fd: int32(k.fd)}); err != nil {
		k.fail("epoll_ctl: %w", err)
	}
}

// transmit sends p, and keeps what the socket does not take.
func (k *conn) transmit(p []byte) {
	if len(k.unsent) == 0 {
		if p = p[k.write(p):]; len(p) > 0 {
			k.watch(unix.EPOLLIN | unix.EPOLLOUT)
		}
	}
	k.unsent = append(k.unsent, p...)
}

func (k *conn) flush() {
	if k.unsent = k.unsent[k.write(k.unsent):]; len(k.unsent) == 0 {
		k.watch(unix.EPOLLIN)
	}
}

// write and read use raw calls, which never block here, because the generator
// has to outrun the server.
func (k *conn) write(p []byte) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(k.fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	if errno == 0 {
		return int(n)
	}
	if errno != unix.EAGAIN {
		k.fail("sending: %w", errno)
	}
	return 0
}

func (k *conn) read() {
	input := k.client.input
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(k.fd), uintptr(unsafe.Pointer(&input[0])), uintptr(len(input)), 0, 0, 0)
	switch {
	case errno == unix.EAGAIN:
	case errno != 0:
		k.fail("receiving: %w", errno)
	case n == 0:
		k.fail("the server hung up")
	case k.tls != nil:
		k.client.wireBytes += int(n)
		k.tls.receive(input[:n])
	default:
		k.client.wireBytes += int(n)
		k.received(input[:n])
	}
}
