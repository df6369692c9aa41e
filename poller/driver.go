package poller

import (
	"net"
	"net/netip"
)

// driver is all that differs between I/O models. Each loop has its own. It
// reports back through Conn's received, sent, refused, inputEnded and end.
type driver interface {
	// wait collects I/O events. With block, it first sleeps until there is
	// one or wake is called.
	wait(block bool)
	// wake interrupts wait, now or the next time. Any goroutine may call it.
	wake()
	// dispatch acts on what wait collected.
	dispatch()
	// flush starts writing what is queued on the loop's dirty connections.
	flush()
	// close frees the driver once its loop has ended.
	close()

	// listen takes over the listener and accepts from it until stop returns.
	// Neither is called on the loop.
	listen(ln *net.TCPListener) (stop func(), err error)

	// attach starts reading from a new connection.
	attach(c *Conn) error
	// resume restarts reading, which a driver stops by itself when input
	// arrives that the connection does not want.
	resume(c *Conn)
	// offload runs the connection's first job where the model does slow work.
	offload(c *Conn)
	// release stops all I/O, and calls then on the loop once neither the
	// kernel nor a goroutine uses the socket or the queued bytes.
	release(c *Conn, then func())

	closeWrite(c *Conn) error
	remoteAddr(c *Conn) netip.AddrPort
	// closeSocket and netConn each dispose of a released socket.
	closeSocket(c *Conn, reset bool)
	netConn(c *Conn) (net.Conn, error)
}

func newDriver(model Model, l *Loop) (driver, error) {
	switch model {
	case Blocking:
		return newBlocking(l), nil
	case Proactor:
		return newProactor(l)
	default:
		return newReactor(l)
	}
}
