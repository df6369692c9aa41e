package poller

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
)

// Detach takes c off its loop and passes it to adopt, on the loop, as a
// net.Conn whose first bytes are those that the handler did not consume. After
// [Conn.StartTLS] it is the decrypted connection. Output still queued may be
// dropped. If detaching fails, only OnClose is called.
func (c *Conn) Detach(adopt func(net.Conn)) {
	if c.state != open {
		return
	}
	if c.handshaking() {
		c.fail(errors.New("it was to be detached"))
		return
	}
	c.scheduleDisposal(detached, func() error {
		socket, err := c.loop.driver.netConn(c)
		if err != nil {
			return err
		}
		conn := c.replayOn(socket)
		err = errPanic
		c.guard(func() {
			adopt(conn)
			err = nil
		})
		if err != nil {
			_ = socket.Close() // first, since closing TLS would write
			_ = conn.Close()
		}
		return err
	})
}

func (c *Conn) replayOn(socket net.Conn) net.Conn {
	sockets := &c.loop.server.sockets
	sockets.Add(1) // counted separately from c, whose own count is about to end
	r := &replayConn{Conn: socket, uncount: sync.OnceFunc(func() { sockets.Add(-1) })}
	if c.secure != nil {
		r.Conn = c.secure.moveTo(socket)
	}
	r.input = io.MultiReader(bytes.NewReader(c.held), r.Conn)
	if c.secure != nil {
		return replayTLSConn{r}
	}
	return r
}

// replayConn is a detached connection. Any goroutine may use it.
type replayConn struct {
	net.Conn
	input   io.Reader
	uncount func()
}

func (r *replayConn) Read(p []byte) (int, error) { return r.input.Read(p) }

func (r *replayConn) Close() error {
	defer r.uncount()
	return r.Conn.Close()
}

// CloseWrite lets net/http end a response gracefully while a body is unread.
func (r *replayConn) CloseWrite() error {
	return r.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
