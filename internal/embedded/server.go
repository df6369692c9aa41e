// Package embedded runs the NATS server inside a gateway. It reports whether that
// server can write and has caught up with its cluster, and restarts it after a
// failed write, because NATS never resumes writing by itself.
//
// Its one goroutine is the caller of [Server.Supervise]. Other methods are safe
// on any goroutine unless they say otherwise.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// startTime allows for the recovery of a large store.
const startTime = 5 * time.Minute

// Server is a NATS server with JetStream, across its restarts.
type Server struct {
	options *server.Options
	log     *slog.Logger
	probe   *diskProbe // belongs to Supervise while that runs

	watchdog *watchdog

	// current is replaced only once the new server has opened its store, so that no client finds a
	// stream missing and creates it again.
	current            atomic.Pointer[instance]
	writable, caughtUp atomic.Bool
	restarts           atomic.Uint64
	holders            atomic.Pointer[[]string]
}

// instance is the NATS server from one start to its shutdown.
type instance struct {
	*server.Server
	log *serverLog
}

// Start returns once the server has opened its store. It retains options.
func Start(options *server.Options, log *slog.Logger) (*Server, error) {
	s := &Server{options: options, log: log, watchdog: newWatchdog(checkInterval)}
	if err := s.renewProbe(); err != nil {
		return nil, err
	}
	if err := s.start(context.Background()); err != nil {
		s.probe.close()
		return nil, err
	}
	s.writable.Store(true)
	s.caughtUp.Store(!s.clustered())
	return s, nil
}

func (s *Server) clustered() bool { return s.options.Cluster.Name != "" }

func (s *Server) start(ctx context.Context) error {
	if err := errors.Join(s.finishStreamUpdates(), s.undoBrokenErases()); err != nil {
		return err
	}
	nats, err := server.NewServer(s.options.Clone())
	if err != nil {
		return fmt.Errorf("cannot set up the embedded NATS server: %w", err)
	}
	r := &instance{nats, newServerLog(s.log)}
	r.SetLogger(r.log, false, false)
	r.Start()
	if err := r.awaitStart(ctx); err != nil {
		r.stop()
		return fmt.Errorf("cannot start the embedded NATS server: %w", err)
	}
	s.current.Store(r)
	return nil
}

func (r *instance) awaitStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTime, errors.New("it took too long"))
	defer cancel()
	for ctx.Err() == nil {
		ready := r.ReadyForConnections(50 * time.Millisecond)
		select {
		case err := <-r.log.fatal:
			return err
		default:
		}
		if ready {
			r.log.started.Store(true)
			return nil
		}
	}
	return context.Cause(ctx)
}

func (r *instance) stop() {
	r.Shutdown()
	r.WaitForShutdown()
}

// InProcessConn connects a client. It fails during a restart.
func (s *Server) InProcessConn() (net.Conn, error) { return s.current.Load().InProcessConn() }

// Token returns what a client must present.
func (s *Server) Token() string { return s.options.Authorization }

// Close syncs the store's files and stops the server. Supervise must have returned.
func (s *Server) Close() {
	s.watchdog.reset()
	s.current.Load().stop()
	close(s.watchdog.stopped)
	s.probe.close()
}

// Health is the state of this node's own copy of the store.
type Health struct {
	// Writable is false from a failed write, or a failed test of the disk, until the restart.
	Writable bool
	// CaughtUp is false while the node is known to lack what others have stored.
	CaughtUp bool
	Restarts uint64
}

// Health never waits.
func (s *Server) Health() Health {
	return Health{Writable: s.writable.Load(), CaughtUp: s.caughtUp.Load(), Restarts: s.restarts.Load()}
}

// Owner is embedded in the bus, so that internal packages can reach its server
// through [Of] while users of the bus cannot.
type Owner struct{ server *Server }

// Own returns the Owner of s.
func Own(s *Server) Owner { return Owner{s} }

func (o Owner) ownedServer() *Server { return o.server }

// Of returns the server of a bus, or nil if that uses an external NATS.
func Of(owner interface{ ownedServer() *Server }) *Server { return owner.ownedServer() }
