package load

import (
	"crypto/tls"
	"iter"
	"net"
)

// tlsLayer runs crypto/tls, which wants to block, as a coroutine that the
// client resumes whenever the socket has bytes for it.
type tlsLayer struct {
	net.Conn // nil: crypto/tls calls only Read and Write here
	owner    *conn
	session  *tls.Conn
	input    []byte
	suspend  func(struct{}) bool
	resume   func() (struct{}, bool)
	stop     func()
}

func startTLS(k *conn, config *tls.Config) *tlsLayer {
	t := &tlsLayer{owner: k}
	t.session = tls.Client(t, config)
	t.resume, t.stop = iter.Pull(t.run)
	t.resume()
	return t
}

func (t *tlsLayer) run(suspend func(struct{}) bool) {
	t.suspend = suspend
	err := t.session.Handshake()
	if err == nil {
		t.owner.requestUpgrade()
	}
	for plain := make([]byte, 4<<10); err == nil; {
		var n int
		n, err = t.session.Read(plain)
		t.owner.received(plain[:n])
	}
	if t.suspend != nil {
		t.owner.fail("TLS: %w", err)
	}
}

// receive returns once all of p has been used.
func (t *tlsLayer) receive(p []byte) {
	t.input = p
	t.resume()
}

func (t *tlsLayer) Read(p []byte) (int, error) {
	for len(t.input) == 0 {
		if !t.suspend(struct{}{}) {
			t.suspend = nil // stopped on purpose
			return 0, net.ErrClosed
		}
	}
	n := copy(p, t.input)
	t.input = t.input[n:]
	return n, nil
}

func (t *tlsLayer) Write(p []byte) (int, error) {
	t.owner.transmit(p)
	return len(p), nil
}
