package wsconn

import (
	"errors"
	"time"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/poller"
)

// How long a peer gets to read what is queued for it and hang up.
const (
	closeLinger   = 15 * time.Second
	refusalLinger = 2 * time.Second
)

// Handler receives one WebSocket's events, on its loop. If a method panics,
// that connection alone is closed, with [InternalError].
type Handler interface {
	// OnMessage is given a whole message, which is borrowed until it returns.
	OnMessage(kind Kind, payload []byte)
	// OnTimer is called when the time given to [Conn.SetTimer] has passed.
	OnTimer()
	// OnShutdown asks the handler to close the connection soon.
	OnShutdown()
	// OnClose is called once, last, and never from inside a method of Conn.
	// code is that of the first close frame, from either side.
	OnClose(code Code)
}

type state uint8

const (
	handshaking state = iota
	open
	closed
)

// Conn is a WebSocket. Its methods are for its loop only, and do nothing once
// it is closed.
type Conn struct {
	transport  *poller.Conn
	settings   *settings
	sentAt     time.Duration // of the last message
	state      state
	compresses bool
	secured    bool // the transport has been told to speak TLS
	reused     bool // it was kept alive after an earlier request, so it may end without another
	code       Code
	headSeen   uint16 // bytes of an unfinished request that have been searched

	handler  Handler
	parser   parser
	pingedAt time.Duration // zero unless an answer is awaited
	due      time.Duration // for the rest of a message or frame; zero unless one has begun
	alarm    time.Duration // the handler's timer; zero when not set
}

// Transport returns the connection underneath, to pause it, offload work or
// watch its queue. Sending, closing and the timer must go through c.
func (c *Conn) Transport() *poller.Conn { return c.transport }

// Send queues a copy of one message, compressed if that was agreed. Text must
// be valid UTF-8.
func (c *Conn) Send(kind Kind, payload []byte) {
	if c.compresses {
		c.SendFrames(AppendCompressedFrame(nil, kind, payload))
	} else {
		c.SendFrames(AppendFrame(nil, kind, payload))
	}
}

// SendFrames queues one or more results of [AppendFrame] without copying or
// allocating. frames is retained and must not change again.
func (c *Conn) SendFrames(frames []byte) {
	c.sentAt = c.now()
	c.queue(frames)
}

// queue enforces MaxQueue only when the socket has refused output. Bytes that have not been
// offered to the kernel yet do not show that the peer is slow.
func (c *Conn) queue(frames []byte) {
	switch t := c.transport; {
	case c.state != open:
	case t.Stalled() && t.Buffered()+len(frames) > c.settings.MaxQueue:
		c.closeAtLimit("queue_full", c.settings.SlowCode, "too slow: the queue of unsent messages is full")
	default:
		t.Send(frames)
	}
}

// Close sends what is queued and then a close frame. The peer has 15 s to read
// them. reason is cut to 123 bytes.
func (c *Conn) Close(code Code, reason string) {
	if c.state != open {
		return
	}
	c.state, c.code, c.parser = closed, code, parser{}
	c.transport.Send(closeFrame(code, reason))
	c.transport.Close(closeLinger)
	c.transport.Loop().Post(c.reportClose)
}

// reject closes the connection for a frame or message that cannot be accepted.
func (c *Conn) reject(bad *violation) {
	if handler, explains := c.handler.(wshooks.TooLargeHandler); explains && bad.code == MessageTooBig {
		handler.OnTooLarge()
	}
	c.Close(bad.code, bad.reason)
}

func (c *Conn) handlerAcceptsBinary() bool {
	handler, decides := c.handler.(wshooks.BinaryHandler)
	return decides && handler.AcceptsBinary()
}

func (c *Conn) closeAtLimit(cause string, code Code, reason string) {
	if c.state == open {
		c.Close(code, reason)
		c.settings.OnLimit(cause)
	}
}

func (c *Conn) reportClose() {
	if handler := c.handler; handler != nil {
		c.handler = nil
		handler.OnClose(c.code)
	}
}

func (c *Conn) now() time.Duration { return c.transport.Loop().Now() }

// events is the poller.Handler of a Conn. It is a separate type to keep these methods out of
// Conn's exported API.
type events Conn

func (e *events) OnData(p []byte) (consumed int) {
	c := (*Conn)(e)
	defer c.closeOnPanic()
	if c.state == handshaking {
		if consumed = c.handshake(p); c.state == closed {
			return consumed // the connection may be another protocol's now
		}
	}
	for inflated := 0; c.state == open && !c.transport.Paused(); {
		if inflated >= inflatePerTurn {
			c.transport.Pause()
			c.transport.Resume() // which offers the rest in a later turn
			break
		}
		u, size, bad := c.parser.next(p[consumed:], c.settings, c.compresses)
		if bad == errTextOnly && c.handlerAcceptsBinary() {
			c.settings = c.settings.withBinary
			continue
		}
		if bad != nil {
			c.reject(bad)
		}
		if size == 0 {
			if c.due == 0 && (c.parser.partial != nil || consumed < len(p)) {
				c.due = c.now() + c.settings.MessageTimeout
				c.armTimer()
			}
			break
		}
		if consumed += size; c.parser.partial == nil {
			c.due = 0
		}
		if u.compressed {
			inflated += c.handleCompressed(u)
		} else {
			c.handle(u)
		}
	}
	c.transport.Retain(c.parser.retained())
	return consumed
}

func (c *Conn) handle(u unit) {
	switch u.opcode {
	case ws.OpText, ws.OpBinary:
		c.handler.OnMessage(Kind(u.opcode), u.payload)
	case ws.OpPing:
		c.queue(appendFrame(nil, ws.OpPong, u.payload))
	case ws.OpClose:
		if code, bad := parseClose(u.payload); bad != nil {
			c.Close(bad.code, bad.reason)
		} else {
			c.Close(code, "")
		}
	}
}

func (e *events) OnTimer() {
	c := (*Conn)(e)
	defer c.closeOnPanic()
	c.tick()
}

func (e *events) OnShutdown() {
	c := (*Conn)(e)
	defer c.closeOnPanic()
	if c.state == open {
		c.handler.OnShutdown()
	} else {
		c.transport.Close(0)
	}
}

func (e *events) OnClose(err error) {
	c := (*Conn)(e)
	switch overload := errors.Is(err, poller.ErrOverload); {
	case c.state == open && overload:
		c.settings.OnLimit("overload")
	case c.state != handshaking || c.reused:
	case overload:
		c.settings.OnRefusal("overload")
	case errors.Is(err, poller.ErrTLS):
		c.settings.OnRefusal("tls")
	default:
		c.settings.OnRefusal("abandoned")
	}
	if c.state != closed {
		c.state, c.code, c.parser = closed, Abnormal, parser{}
	}
	c.reportClose()
}

// closeOnPanic must be deferred. It lets the panic go on to the loop, which logs it.
func (c *Conn) closeOnPanic() {
	if cause := recover(); cause != nil {
		c.Close(InternalError, "internal error")
		panic(cause)
	}
}
