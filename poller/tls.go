package poller

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// ErrTLS is wrapped by the error given to OnClose when a handshake failed or
// was broken off, or a record was not acceptable.
var ErrTLS = errors.New("TLS failed")

var errKeyUpdateFlood = errors.New("the peer keeps asking for new keys without reading them")

const (
	// recordSize is the most plaintext that one record holds.
	recordSize = 16 << 10
	// alertLinger is how long a peer gets to read why TLS failed.
	alertLinger = 2 * time.Second
	// maxUnreadReplies limits the records that crypto/tls sends by itself in answer to a peer that
	// is not reading. No handler sees those records, so no handler could limit them.
	maxUnreadReplies = 1024
	// keyUpdateSize is the size of one such record (RFC 8446, section 4.6.3).
	keyUpdateSize = 27
)

// A sealBlock holds the records of a usual turn, so that sending allocates nothing.
type sealBlock [4 << 10]byte

var sealBlocks = sync.Pool{New: func() any { return new(sealBlock) }}

// tlsLayer is a connection's TLS. It sits between the driver and the rest of Conn: Conn.out
// holds encrypted records, and Conn.held holds plaintext.
type tlsLayer struct {
	conn      *Conn
	tls       *tls.Conn
	wire      wire
	handshake *handshake // nil once the handshake is over and the loop may use tls
	failure   error

	plain         outbox     // sealed at the end of the turn
	block         *sealBlock // nil while Conn.out is empty
	blockUsed     int
	unreadReplies int
}

// StartTLS makes c the server's end of a TLS connection. Input that the handler
// has not consumed begins the handshake; from then on the handler receives and
// sends plaintext. The handshake computes where [Conn.Offload] does, and leaves
// no goroutine behind. The handler's timer keeps running, and should bound it.
func (c *Conn) StartTLS(config *tls.Config) {
	if c.state != open {
		return
	}
	if c.secure != nil {
		panic("poller: StartTLS called twice")
	}
	s := &tlsLayer{conn: c}
	s.wire.Conn = noSocket{peer: c.RemoteAddr()}
	s.tls = tls.Server(&s.wire, config)
	s.handshake = &handshake{secure: s}
	c.secure = s
	c.Pause() // until what OnData leaves has been taken for the handshake
	c.Post(s.handshake.begin)
}

func (c *Conn) handshaking() bool { return c.secure != nil && c.secure.handshake != nil }

// received decrypts every whole record in p, paused or not, so that no input
// can wait inside crypto/tls for an event that never comes.
func (s *tlsLayer) received(p []byte) {
	if s.handshake != nil {
		s.handshake.received(p)
		return
	}
	c := s.conn
	queued := c.out.size
	text, err := s.open(p)
	if c.stalled && c.out.size > queued {
		if s.unreadReplies += (c.out.size - queued) / keyUpdateSize; s.unreadReplies > maxUnreadReplies {
			err = errKeyUpdateFlood
		}
	}
	if len(text) > 0 {
		c.deliver(text)
	}
	switch {
	case errors.Is(err, errNoInput):
	case errors.Is(err, io.EOF):
		c.inputEnded()
	default:
		s.fail(err)
	}
}

// open decrypts records into the loop's buffer. It returns the plaintext, and the error that
// stopped it from reading more.
func (s *tlsLayer) open(records []byte) (text []byte, err error) {
	l := s.conn.loop
	s.wire.input = records
	for text = l.plaintext[:0]; err == nil; {
		var n int
		text = slices.Grow(text, recordSize)
		n, err = s.tls.Read(text[len(text):cap(text)])
		text = text[:len(text)+n]
	}
	s.wire.input, l.plaintext = nil, text
	return text, err
}

// seal encrypts what was sent, in as few records as it fits.
func (s *tlsLayer) seal() {
	if s.handshake != nil {
		return
	}
	l := s.conn.loop
	for s.plain.size > 0 {
		record := s.plain.first
		if s.plain.rest == nil || len(record) >= recordSize {
			s.plain.advance(len(record))
		} else {
			l.record = s.plain.take(l.record[:0], recordSize)
			record = l.record
		}
		if _, err := s.tls.Write(record); err != nil {
			s.plain = outbox{}
			s.fail(err)
		}
	}
}

// Write queues a copy of what crypto/tls has encrypted.
func (s *tlsLayer) Write(records []byte) (int, error) {
	if s.block == nil {
		s.block, s.blockUsed = sealBlocks.Get().(*sealBlock), 0
	}
	if room := s.block[s.blockUsed:]; len(records) <= len(room) {
		s.blockUsed += copy(room, records)
		s.conn.out.push(room[:len(records)])
	} else {
		s.conn.out.push(bytes.Clone(records))
	}
	s.conn.markDirty()
	return len(records), nil
}

// recordsSent is called when Conn.out has become empty.
func (s *tlsLayer) recordsSent() {
	if s.block != nil {
		sealBlocks.Put(s.block)
	}
	s.block, s.unreadReplies = nil, 0
}

// closeWrite ends the output with close_notify, if the handshake got that far.
func (s *tlsLayer) closeWrite() {
	if s.handshake != nil {
		s.plain = outbox{}
		s.handshake.abandon()
		return
	}
	if s.seal(); s.failure == nil {
		_ = s.tls.CloseWrite() // the wire takes every write
	}
}

// fail closes gracefully, so that the peer gets the alert that says why.
func (s *tlsLayer) fail(err error) {
	if s.failure == nil && s.conn.state == open {
		s.failure = fmt.Errorf("%w: %w", ErrTLS, err)
		s.conn.Close(alertLinger)
	}
}

// closeCause returns the error for OnClose. A client that rejects the certificate often resets
// the connection before its alert has been read.
func (s *tlsLayer) closeCause(cause error) error {
	if s.failure == nil && s.handshake != nil && cause != nil {
		return fmt.Errorf("%w: the handshake was broken off: %w", ErrTLS, cause)
	}
	return cmp.Or(s.failure, cause)
}

// moveTo puts crypto/tls on a real socket. Queued records are sent there too, since the peer
// could not decrypt anything after a missing record.
func (s *tlsLayer) moveTo(socket net.Conn) *tls.Conn {
	out := &s.conn.out
	unsent := out.take(nil, out.size)
	s.wire.Conn = socket
	s.wire.catchUp = sync.OnceValue(func() (err error) {
		if len(unsent) > 0 {
			_, err = socket.Write(unsent)
		}
		return err
	})
	return s.tls
}

type replayTLSConn struct{ *replayConn }

// ConnectionState is where net/http looks to fill in Request.TLS.
func (r replayTLSConn) ConnectionState() tls.ConnectionState {
	return r.Conn.(*tls.Conn).ConnectionState()
}
