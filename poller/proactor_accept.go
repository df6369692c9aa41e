package poller

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// multishotRoom is how far below Options.MaxSockets the server must be to use a multishot
// accept, because that accepts whatever comes until it is cancelled or has filled the
// completion queue. Closer to the limit, each accept is submitted separately.
const multishotRoom = 2 * completionEntries

func (p *proactor) listen(ln *net.TCPListener) (stop func(), err error) {
	fd, err := takeListener(ln)
	if err != nil {
		return nil, err
	}
	p.loop.call(func() {
		p.listener = fd
		p.armAccept()
	})
	return func() {
		stopped := make(chan struct{})
		p.loop.Post(func() {
			if p.listener = -1; p.accepts > 0 {
				p.acceptStopped = stopped
				p.cancelAccepts()
			} else {
				close(stopped)
			}
		})
		<-stopped
		// The kernel may hold the socket a little longer, and with it the port.
		_ = unix.Shutdown(fd, unix.SHUT_RD)
		_ = unix.Close(fd)
	}, nil
}

// armAccept keeps as many accepts in flight as there is room for.
func (p *proactor) armAccept() {
	switch room := p.loop.server.socketsLeft(); {
	case p.listener < 0 || p.acceptPaused:
	case p.multishot:
		if room < multishotRoom {
			p.cancelAccepts()
		}
	case room >= multishotRoom:
		if p.accepts == 0 {
			p.multishot = true
			p.submitAccept(acceptMultishot)
		}
	case room <= 0:
		p.pauseAccepting(errSocketLimit)
	default:
		for p.accepts < min(room, acceptsPerTurn) {
			p.submitAccept(0)
		}
	}
}

func (p *proactor) submitAccept(modifiers uint16) {
	p.accepts++
	p.submit(submission{opcode: opAccept, modifiers: modifiers, fd: int32(p.listener), opFlags: unix.SOCK_CLOEXEC, tag: tag(accepting, 0)})
}

func (p *proactor) cancelAccepts() {
	p.submit(submission{opcode: opCancel, addr: tag(accepting, 0), opFlags: cancelAll, tag: tag(cancelling, 0)})
}

func (p *proactor) acceptDone(done completion) {
	if done.result >= 0 {
		p.loop.server.assign(&Conn{fd: done.result})
	}
	if done.flags&cqeMore == 0 {
		p.accepts, p.multishot = p.accepts-1, false
	}
	switch {
	case p.acceptStopped != nil:
		if p.accepts == 0 {
			close(p.acceptStopped)
		}
	case done.result >= 0 || done.interrupted() || peerGaveUp(done.errno()):
		p.armAccept()
	case !p.acceptPaused:
		p.pauseAccepting(done.errno())
	}
}

func (p *proactor) pauseAccepting(cause error) {
	p.acceptPaused = true
	p.loop.server.acceptFailed(cause)
	time.AfterFunc(acceptPause, func() {
		p.loop.Post(func() {
			p.acceptPaused = false
			p.armAccept()
		})
	})
}
