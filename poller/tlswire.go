package poller

import (
	"io"
	"net"
	"net/netip"
	"time"
)

const recordHeaderSize = 5

// wire is the connection as crypto/tls sees it. It reads and writes memory, so it never waits
// for the network. It belongs to whichever goroutine may use the tls.Conn.
type wire struct {
	net.Conn // noSocket until the connection is detached

	input  []byte
	output io.Writer
	// await is set during the handshake, which cannot be resumed after an error.
	// It returns once there may be input, or false to give up.
	await func(struct{}) bool
	// catchUp is set once detached, and sends what the loop left unsent.
	catchUp func() error

	read, length int // of the current record
}

// Read never goes past the end of a record. The buffer that crypto/tls reads
// into does not shrink, and would otherwise grow to the size of a burst.
func (w *wire) Read(p []byte) (int, error) {
	if w.catchUp != nil {
		if err := w.catchUp(); err != nil {
			return 0, err
		}
		return w.Conn.Read(p)
	}
	for len(w.input) == 0 {
		if w.await == nil {
			return 0, errNoInput
		}
		if !w.await(struct{}{}) {
			return 0, net.ErrClosed
		}
	}
	n := 0
	for ; w.read < recordHeaderSize && n < min(len(p), len(w.input)); n++ {
		w.read, w.length = w.read+1, (w.length<<8|int(w.input[n]))&0xffff // its last two bytes
	}
	if w.read >= recordHeaderSize {
		body := min(min(len(p), len(w.input))-n, recordHeaderSize+w.length-w.read)
		if n, w.read = n+body, w.read+body; w.read == recordHeaderSize+w.length {
			w.read = 0
		}
	}
	w.input = w.input[copy(p, w.input[:n]):]
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	if w.catchUp == nil {
		return w.output.Write(p)
	}
	if err := w.catchUp(); err != nil {
		return 0, err
	}
	return w.Conn.Write(p)
}

// errNoInput is a temporary error, the only kind after which crypto/tls can read again.
var errNoInput net.Error = noInput{}

type noInput struct{}

func (noInput) Error() string   { return "no input yet" }
func (noInput) Timeout() bool   { return false }
func (noInput) Temporary() bool { return true }

// noSocket answers what crypto/tls and a tls.Config's callbacks ask besides I/O.
type noSocket struct {
	io.ReadWriter // never reached
	peer          netip.AddrPort
}

func (s noSocket) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(s.peer) }
func (noSocket) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (noSocket) Close() error                     { return nil }
func (noSocket) SetDeadline(time.Time) error      { return nil }
func (noSocket) SetReadDeadline(time.Time) error  { return nil }
func (noSocket) SetWriteDeadline(time.Time) error { return nil }
