package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"
)

const (
	// When a heartbeat is lateBeat overdue, a ping is sent, and has pingTimeout to bring any frame.
	lateBeat    = 5 * time.Second
	pingTimeout = 10 * time.Second
	// closeTimeout is how long the gateway has to answer a close frame.
	closeTimeout = time.Second

	closeExpired = 4002
	closeInvalid = 4401
)

var (
	// errNotSent and errUnanswered say that the connection ended before, or after, it took a request.
	errNotSent    = ErrUnavailable.errorf("not connected")
	errUnanswered = ErrUnavailable.errorf("the connection was lost before the answer")

	errFirstRelease = ErrUnavailable.errorf("this needs a newer release of the gateway")
)

// conn is one WebSocket. It has a goroutine that reads and one that writes, because
// the library closes the socket if the context of a write ends, and a caller's may.
type conn struct {
	socket   *websocket.Conn
	outgoing chan outgoing
	// ctx ends with the connection, and has the cause.
	ctx context.Context
	end context.CancelCauseFunc
	// running has every goroutine that lives no longer than the connection.
	running sync.WaitGroup

	opened time.Time
	heard  atomic.Int64 // when the last frame came, as the time since opened
	lastID atomic.Int64
	// refusal is the error frame that explains a coming close. It belongs to the reader.
	refusal *frame

	// These are set at sign-in, before any other goroutine makes a request.
	terms   terms
	limiter *rate.Limiter

	mu    sync.Mutex
	calls map[int64]func(*frame)
}

type outgoing struct {
	kind    websocket.MessageType
	payload []byte
}

// closeError is a close by the gateway.
type closeError struct {
	error
	code       websocket.StatusCode
	retryAfter time.Duration
}

func (e *closeError) Unwrap() error { return e.error }

// newConn calls onPush on the reader.
func newConn(socket *websocket.Conn, onPush func(*frame)) *conn {
	socket.SetReadLimit(-1) // the gateway's settings bound its frames
	c := &conn{socket: socket, outgoing: make(chan outgoing), opened: time.Now(), calls: map[int64]func(*frame){}, limiter: rate.NewLimiter(rate.Inf, 0)}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.running.Go(func() { c.end(c.read(onPush)) })
	c.running.Go(c.write)
	return c
}

func (c *conn) read(onPush func(*frame)) error {
	for {
		kind, payload, err := c.socket.Read(c.ctx)
		if err != nil {
			return c.explain(err)
		}
		c.heard.Store(int64(time.Since(c.opened)))
		f, err := parseFrame(kind, payload)
		if err != nil {
			return ErrUnavailable.errorf("the server sent a frame that is not JSON: %w", err)
		}
		c.mu.Lock()
		onReply := c.calls[f.ID]
		delete(c.calls, f.ID)
		c.mu.Unlock()
		switch {
		case onReply != nil:
			onReply(f)
		case f.Op == "error":
			c.refusal = f
		default:
			onPush(f)
		}
	}
}

// explain turns the reader's error into the cause of the connection's end.
func (c *conn) explain(err error) error {
	closed, ok := errors.AsType[websocket.CloseError](err)
	if !ok {
		return ErrUnavailable.errorf("the connection was lost: %w", err)
	}
	refusal := cmp.Or(c.refusal, &frame{Code: ErrUnavailable})
	code := refusal.Code
	if closed.Code == closeExpired || closed.Code == closeInvalid {
		code = ErrUnauthorized
	} else if isFinal(closed.Code) {
		code = ErrForbidden
	}
	message := fmt.Sprintf("%s (close code %d)", cmp.Or(refusal.Message, closed.Reason, "the gateway closed the connection"), closed.Code)
	return &closeError{code.errorf("%s", message), closed.Code, milliseconds(refusal.RetryAfterMS)}
}

func isFinal(code websocket.StatusCode) bool { return code >= 4400 && code < 4500 }

// write leaves a failure for the reader to find, which may yet read the close code.
func (c *conn) write() {
	for {
		select {
		case next := <-c.outgoing:
			if c.socket.Write(c.ctx, next.kind, next.payload) != nil {
				return
			}
		case <-c.ctx.Done():
			return
		}
	}
}

// watch ends the connection when the gateway has gone silent. Silence alone proves
// nothing, since this process may have been stopped with heartbeats unread.
func (c *conn) watch() {
	patience := milliseconds(c.terms.HeartbeatMS) + lateBeat
	for c.ctx.Err() == nil {
		heard := c.heard.Load()
		if left := time.Duration(heard) + patience - time.Since(c.opened); left > 0 {
			_ = sleep(c.ctx, left)
			continue
		}
		ctx, cancel := context.WithTimeout(c.ctx, pingTimeout)
		ping := newRequest("ping", "")
		ping.cost = 0
		_, _ = c.call(ctx, ping)
		if cancel(); c.heard.Load() == heard {
			c.end(ErrUnavailable.errorf("the gateway has gone silent"))
		}
	}
}

// pace waits until the connection's rate allows a request.
func (c *conn) pace(ctx context.Context, cost int) error {
	if cost == 0 {
		return nil
	}
	turn := c.limiter.ReserveN(time.Now(), cost)
	if turn.Delay() == 0 {
		return nil
	}
	select {
	case <-time.After(turn.Delay()):
		return nil
	case <-c.ctx.Done():
		return errNotSent
	case <-ctx.Done():
		turn.Cancel()
		return ctx.Err()
	}
}

// send has not sent the request if it returns an error.
func (c *conn) send(ctx context.Context, r request) (<-chan *frame, error) {
	id := c.lastID.Add(1)
	kind, payload, err := r.encode(id)
	switch limit := c.terms.MaxMessage; {
	case err != nil:
		return nil, err
	case limit > 0 && len(payload) > limit:
		return nil, ErrTooLarge.errorf("a request may have at most %d bytes (--max-message), not %d", limit, len(payload))
	case r.needsUpgrade && c.terms.firstRelease():
		return nil, errFirstRelease
	}
	if err := cmp.Or(ctx.Err(), c.pace(ctx, r.cost)); err != nil {
		return nil, err
	}
	reply := make(chan *frame, 1)
	c.mu.Lock()
	c.calls[id] = func(f *frame) {
		if r.onReply != nil {
			r.onReply(f)
		}
		reply <- f
	}
	c.mu.Unlock()
	select {
	case c.outgoing <- outgoing{kind, payload}:
		return reply, nil
	case <-c.ctx.Done():
		err = errNotSent
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, id)
	return nil, err
}

// await returns a refusal as a frame, not as an error.
func (c *conn) await(ctx context.Context, reply <-chan *frame) (*frame, error) {
	select {
	case f := <-reply:
		return f, nil
	case <-c.ctx.Done():
	case <-ctx.Done():
	}
	if len(reply) > 0 {
		return <-reply, nil
	}
	return nil, cmp.Or(ctx.Err(), errUnanswered)
}

func (c *conn) call(ctx context.Context, r request) (*frame, error) {
	reply, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	return c.await(ctx, reply)
}

// persist repeats a request until it succeeds, is refused for good, or the connection ends.
func (c *conn) persist(ctx context.Context, r request) (*frame, error) {
	for failures := 0; ; failures++ {
		reply, err := c.call(ctx, r)
		if err != nil {
			return nil, err
		}
		if !reply.mayPassLater() {
			return reply, reply.err()
		}
		if err := sleep(ctx, reply.retryDelay(failures)); err != nil {
			return nil, err
		}
	}
}

// close returns once all of the connection's goroutines have ended.
func (c *conn) close() {
	if c.ctx.Err() == nil {
		giveUp := time.AfterFunc(closeTimeout, func() { c.end(ErrClosed) })
		_ = c.socket.Close(websocket.StatusNormalClosure, "")
		giveUp.Stop()
	}
	c.end(ErrClosed)
	_ = c.socket.CloseNow()
	c.running.Wait()
}

func (f *frame) mayPassLater() bool { return f.Code == rateLimited || f.Code == ErrUnavailable }

func (f *frame) retryDelay(failures int) time.Duration {
	return cmp.Or(milliseconds(f.RetryAfterMS), backoff(failures))
}

const maxBackoff = 20 * time.Second

// backoff is random from zero up, so that clients do not all return at once.
func backoff(failures int) time.Duration {
	return rand.N(min(maxBackoff, time.Second<<min(failures, 5)))
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
