// Package handoff passes the public port's requests that are not upgrades from
// the loops to net/http, which serves each on a goroutine of its own.
package handoff

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// maxWaiting connections may wait for net/http. Further ones are closed.
	maxWaiting = 1024
	timeout    = 10 * time.Second
)

// Server serves one request on each connection that it is given, unless the handler calls [KeepAlive].
type Server struct {
	http    http.Server
	stopped chan struct{}

	mu      sync.Mutex
	waiting chan net.Conn
	closed  bool
}

// Start returns a server, which must be closed.
func Start(handler http.Handler, log *slog.Logger) *Server {
	s := &Server{waiting: make(chan net.Conn, maxWaiting), stopped: make(chan struct{})}
	s.http = http.Server{
		Handler: closeByDefault(handler), ConnContext: trackKeepAlive, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener{s}); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving files and health checks", "cause", err)
		}
	}()
	return s
}

// Take never waits, so a loop may call it.
func (s *Server) Take(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.waiting) == maxWaiting {
		go conn.Close() // with TLS, closing writes
		return
	}
	s.waiting <- conn
}

// Close ends all connections.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.stopped
	for conn := range s.waiting {
		_ = conn.Close()
	}
}

type listener struct{ *Server }

func (l listener) Accept() (net.Conn, error) {
	if conn, open := <-l.waiting; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	close(l.waiting)
	return nil
}

func (listener) Addr() net.Addr { return &net.TCPAddr{} }
