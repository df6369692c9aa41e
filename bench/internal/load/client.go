// Package load is the load generator: one goroutine, one epoll set and one read
// buffer for all connections, and a ledger that checks every delivery. Only HTTP
// calls have goroutines of their own.
package load

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	eventsPerPoll = 256 // a full batch means that the generator is behind
	spinBetween   = 20 * time.Microsecond
	longestPoll   = 10 * time.Millisecond
	// patience is how long a server may make no progress before the run fails.
	patience = 15 * time.Second
	// duplicateWindow is how long to listen for duplicates after the last delivery.
	duplicateWindow = 50 * time.Millisecond
)

// Target is a server on 127.0.0.1.
type Target struct {
	Dialect *Dialect
	// Ports has one port for each node. Connections are dealt to them in turn.
	Ports []int
	// TLS, if set, is used on every connection.
	TLS *tls.Config
	// Compress insists on permessage-deflate.
	Compress bool
	// Secret, if set, signs a token for each connection.
	Secret string
	// APIPorts has each node's HTTP API, which takes APIKey. Only a [Service] needs them.
	APIPorts []int
	APIKey   string
}

// Client drives a crowd of connections. It belongs to one goroutine. After its
// first failure every method returns that failure.
type Client struct {
	ctx    context.Context
	target Target
	spin   bool
	epoll  int
	events [eventsPerPoll]unix.EpollEvent
	input  []byte
	err    error

	byDescriptor map[int32]*conn
	conns        []*conn
	uplinks      [uplinkCount]*conn // nil until a stream needs one
	rooms        []*Room
	crowd        Crowd
	ledger       ledger
	inflater     inflater
	backend      *backend // nil unless a Service needs it
	resumes      bool     // joins keep their positions
	tally

	paced           int    // messages that Pace has sent
	request, frames []byte // scratch space for publishing
}

// tally counts what has happened since the start.
type tally struct {
	greeted, joined int
	presence        int // online and offline pushes about those who do not watch
	jobs            int // slow requests answered
	wireBytes       int
	polled, lagged  int // events, and those of them that came in full batches
	busy            time.Duration
}

var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// New returns a client with no connections. With spin it polls instead of
// sleeping, which takes a whole core but spares the server the cost of waking it.
func New(ctx context.Context, target Target, spin bool) (*Client, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return &Client{
		ctx: ctx, target: target, spin: spin, epoll: epoll,
		input: make([]byte, 1<<20), byDescriptor: map[int32]*conn{}, ledger: ledger{quoted: target.Dialect.quoted},
	}, nil
}

// Close resets every connection.
func (c *Client) Close() {
	for _, k := range c.conns {
		k.reset()
	}
	for _, k := range c.uplinks {
		if k != nil {
			k.reset()
		}
	}
	if c.backend != nil {
		c.backend.stop()
	}
	unix.Close(c.epoll)
}

// Serve reads, checks and answers pings for d.
func (c *Client) Serve(d time.Duration) error {
	for end := now() + d; now() < end && c.err == nil; {
		c.poll(end)
	}
	return c.err
}

// await serves until remaining returns zero, and fails if it stops changing.
func (c *Client) await(what string, remaining func() int) error {
	last, changed := 0, now()
	for c.err == nil {
		switch left := remaining(); {
		case left == 0:
			return c.err
		case left != last:
			last, changed = left, now()
		case now()-changed > patience:
			c.fail(fmt.Errorf("still waiting for %d %s after %s", left, what, patience))
		}
		c.poll(now() + longestPoll)
	}
	return c.err
}

func (c *Client) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// poll handles one batch of events, waiting no later than until.
func (c *Client) poll(until time.Duration) {
	if c.ctx.Err() != nil {
		c.fail(context.Cause(c.ctx))
		return
	}
	ready := c.ready(until)
	start := now()
	for _, event := range ready {
		k := c.byDescriptor[event.Fd]
		if event.Events&unix.EPOLLOUT != 0 {
			k.flush()
		}
		if event.Events&^unix.EPOLLOUT != 0 {
			k.read()
		}
	}
	if len(ready) > 0 {
		c.busy += now() - start
		c.polled += len(ready)
	}
	if len(ready) == eventsPerPoll {
		c.lagged += eventsPerPoll
	}
	// Polling without a pause would fight the server for the epoll set's lock.
	for end := min(until, start+spinBetween); c.spin && now() < end; {
	}
}

func (c *Client) ready(until time.Duration) []unix.EpollEvent {
	var timeout unix.Timespec
	if !c.spin {
		timeout = unix.NsecToTimespec(int64(min(max(0, until-now()), longestPoll)))
	}
	n, _, errno := unix.Syscall6(unix.SYS_EPOLL_PWAIT2, uintptr(c.epoll), uintptr(unsafe.Pointer(&c.events[0])),
		eventsPerPoll, uintptr(unsafe.Pointer(&timeout)), 0, 0)
	if errno == 0 {
		return c.events[:n]
	}
	if errno != unix.EINTR {
		c.fail(os.NewSyscallError("epoll_pwait2", errno))
	}
	return nil
}
