package poller

import (
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// acceptPause is how long accepting pauses after a failure. The listener stays ready while
	// descriptors are short, so retrying at once would spin.
	acceptPause = 100 * time.Millisecond
	// acceptLogInterval limits the log to one line a minute when a shortage comes and goes.
	acceptLogInterval = time.Minute
)

// Server is a set of loops and the listener that feeds them. Any goroutine
// may call its methods, but Listen and Shutdown wait, so a loop must not.
type Server struct {
	opts     Options
	epoch    time.Time
	loops    []*Loop
	all      []*Loop     // loops, and the main reactor if there is one
	acceptor *Loop       // the main reactor, or else the first of loops
	workers  *workerPool // nil in models without one
	watchdog *watchdog
	running  sync.WaitGroup

	connections sync.WaitGroup // each from its assignment until its OnClose has returned
	aborted     atomic.Bool    // Shutdown had to reset one

	mu            sync.Mutex // serialises Listen and Shutdown
	open          func(*Conn) Handler
	stopAccepting func()
	shutDown      bool

	budget       budget
	shed         atomic.Uint64
	sockets      atomic.Int64
	acceptPauses atomic.Uint64

	// Owned by whatever accepts.
	acceptPaused bool // accepting has paused, and nothing has been accepted since
	acceptLogged time.Time
}

// New starts the loops and workers. The caller must call [Server.Shutdown].
func New(opts Options) (*Server, error) {
	opts, err := opts.resolved()
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts, epoch: time.Now(), budget: budget{limit: opts.MaxBuffered, charges: map[*Conn]int{}}}
	count := opts.Loops
	if opts.Model == Reactors {
		count++ // the last is the main reactor
	}
	for err == nil && len(s.all) < count {
		var l *Loop
		if l, err = newLoop(s, len(s.all)); err == nil {
			s.all = append(s.all, l)
		}
	}
	if err == nil && opts.Workers > 0 {
		s.workers, err = startWorkers(opts.Workers)
	}
	if err != nil {
		for _, l := range s.all {
			l.driver.close()
		}
		return nil, err
	}
	s.loops, s.acceptor = s.all[:opts.Loops:opts.Loops], s.all[opts.Loops%count]
	for _, l := range s.all {
		s.running.Go(l.run)
	}
	s.watchdog = startWatchdog(s)
	return s, nil
}

// Model returns the I/O model that s runs.
func (s *Server) Model() Model { return s.opts.Model }

// Loops returns the loops that serve connections, in the order of their
// indexes. The caller must not modify the slice.
func (s *Server) Loops() []*Loop { return s.loops }

// Listen starts accepting on a TCP address, IPv4 or IPv6, and returns the
// address it got. For each connection it calls open on that connection's loop.
// If open returns nil without closing or detaching, the connection is reset.
// A server has one listener.
func (s *Server) Listen(address string, open func(*Conn) Handler) (net.Addr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopAccepting != nil || s.shutDown {
		return nil, errors.New("the server is already listening or has shut down")
	}
	// TCP keep-alive is off, because checking liveness is the handler's job. Multipath TCP, which
	// is Go's default and costs more, is off too, because accepted sockets inherit the listener's
	// protocol.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	ln, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	s.open = open
	if s.stopAccepting, err = s.acceptor.driver.listen(ln.(*net.TCPListener)); err != nil {
		return nil, err
	}
	return ln.Addr(), nil
}

// assign gives an accepted connection to the loop that has the fewest.
func (s *Server) assign(c *Conn) {
	c.loop = s.loops[0]
	for _, l := range s.loops[1:] {
		if l.connCount.Load() < c.loop.connCount.Load() {
			c.loop = l
		}
	}
	s.acceptPaused = false
	s.sockets.Add(1)
	s.connections.Add(1)
	c.loop.connCount.Add(1)
	c.loop.Post(c.start)
}

var errSocketLimit = errors.New("the limit on open sockets is reached")

// socketsLeft returns how many more sockets may be accepted.
func (s *Server) socketsLeft() int {
	if s.opts.MaxSockets == 0 {
		return math.MaxInt
	}
	return s.opts.MaxSockets - int(s.sockets.Load())
}

// acceptFailed is called each time that accepting pauses for acceptPause.
func (s *Server) acceptFailed(err error) {
	if !s.acceptPaused {
		s.acceptPaused = true
		s.acceptPauses.Add(1)
	}
	if s.acceptLogged.IsZero() || time.Since(s.acceptLogged) > acceptLogInterval {
		s.acceptLogged = time.Now()
		s.opts.Logger.Warn("accepting is paused and resumes by itself", "cause", err, "sockets", s.sockets.Load())
	}
}

// Shutdown stops accepting, calls every handler's OnShutdown, and waits for
// the connections to end. If any are left when ctx ends, they are reset and its
// error is returned. All loops run until the last OnClose. Offloaded work that
// has begun is waited for, whatever ctx says, so that afterwards s holds no
// goroutine or descriptor.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shutDown {
		return nil
	}
	s.shutDown = true
	if s.stopAccepting != nil {
		s.stopAccepting() // first, so that every connection starts before its loop is told
	}
	for _, l := range s.loops {
		l.Post(l.shutdown)
	}
	cancelAbort := context.AfterFunc(ctx, func() {
		for _, l := range s.loops {
			l.Post(func() { l.abort(ctx.Err()) })
		}
	})
	s.connections.Wait()
	cancelAbort()
	if s.workers != nil {
		s.workers.stop()
	}
	s.watchdog.stop() // before the loops, which it would otherwise report as stuck
	for _, l := range s.all {
		l.Post(func() { l.stopped = true })
	}
	s.running.Wait()
	if s.aborted.Load() {
		return ctx.Err()
	}
	return nil
}

// clock reads monotonic time since the server started.
func (s *Server) clock() time.Duration { return time.Since(s.epoch) }
