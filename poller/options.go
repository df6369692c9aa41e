package poller

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Model names a way to drive sockets. Handlers behave alike on all of them.
type Model string

// The I/O models.
const (
	// Blocking gives each connection a reading and a writing goroutine.
	Blocking Model = "blocking"
	// Single accepts, reads, writes and does slow work on one epoll loop.
	Single Model = "single"
	// SinglePool is Single with slow work moved to the worker pool.
	SinglePool Model = "single-pool"
	// Reactors accepts on a main reactor, which hands connections to a pool
	// of epoll loops with the worker pool behind them.
	Reactors Model = "reactors"
	// Proactor has io_uring accept, receive and send. It needs Linux 6.0.
	Proactor Model = "proactor"
)

// Models lists every I/O model.
func Models() []Model {
	return []Model{Blocking, Single, SinglePool, Reactors, Proactor}
}

// UnmarshalText sets m to the named model, ignoring case and outer spaces.
func (m *Model) UnmarshalText(text []byte) error {
	named := Model(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains(Models(), named) {
		return fmt.Errorf("unknown I/O model %q: choose one of %v", text, Models())
	}
	*m = named
	return nil
}

// Options configures a [Server]. The zero value is ready to use.
type Options struct {
	// Model defaults to Reactors.
	Model Model
	// Loops is the number of loops that serve connections. It defaults to
	// GOMAXPROCS-1, and at least one. Single and SinglePool always have one.
	Loops int
	// Workers is the size of the worker pool. It defaults to 4×GOMAXPROCS,
	// and at least 16. Blocking and Single have no pool.
	Workers int
	// MaxBuffered caps the bytes that wait, on all loops together, for peers
	// that are behind: stalled output, unconsumed input and what handlers
	// declare with Conn.Retain. Past it, the connections that hold the most
	// are reset with ErrOverload, until an eighth of it is free. Each is counted
	// in steps of 4 KiB, from 1 KiB on, and bytes that several share count for
	// each of them. Zero sets no cap.
	MaxBuffered int64
	// MaxSockets pauses accepting while that many sockets are open, detached
	// ones included. Zero sets no limit.
	MaxSockets int
	// MaxHandshakes is how many TLS handshakes each loop has under way. More wait
	// their turn, and meanwhile one that has taken 2 s is reset with ErrOverload.
	// So is a new one that would wait over 3 s. It defaults to 1024.
	MaxHandshakes int
	// StuckAfter is how long a loop may leave a task waiting before the
	// watchdog logs it. It defaults to one second.
	StuckAfter time.Duration
	// Logger defaults to slog.Default(). Loops call it, so it should not block.
	Logger *slog.Logger
}

// resolved fills in defaults, and overrides the sizes that the model dictates.
func (o Options) resolved() (Options, error) {
	if err := o.Model.UnmarshalText([]byte(cmp.Or(o.Model, Reactors))); err != nil {
		return o, err
	}
	if o.Loops < 0 || o.Workers < 0 || o.StuckAfter < 0 {
		return o, fmt.Errorf("negative size: %d loops, %d workers, stuck after %v", o.Loops, o.Workers, o.StuckAfter)
	}
	if o.MaxBuffered < 0 || o.MaxSockets < 0 || o.MaxHandshakes < 0 {
		return o, fmt.Errorf("negative limit: %d buffered bytes, %d sockets, %d handshakes", o.MaxBuffered, o.MaxSockets, o.MaxHandshakes)
	}
	o.MaxHandshakes = cmp.Or(o.MaxHandshakes, 1024)
	cores := runtime.GOMAXPROCS(0)
	o.Loops = cmp.Or(o.Loops, max(1, cores-1))
	o.Workers = cmp.Or(o.Workers, max(16, 4*cores))
	o.StuckAfter = cmp.Or(o.StuckAfter, time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Model == Single || o.Model == SinglePool {
		o.Loops = 1
	}
	if o.Model == Single || o.Model == Blocking {
		o.Workers = 0
	}
	return o, nil
}
