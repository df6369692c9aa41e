package stage

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/proc"
)

const (
	startLimit = 60 * time.Second
	// startUpWork is left for what a server still does once it answers.
	startUpWork = 200 * time.Millisecond
	noTracking  = "DO_NOT_TRACK=1"
)

// Server is something that can be measured.
type Server interface {
	// Prepare builds or installs it, and returns the way to start it.
	Prepare(context.Context, *Toolbox) (Launch, error)
}

// Launch starts a server's processes in r, and returns when they are ready.
type Launch func(ctx context.Context, r *Running) error

// Running is a server that has started: one process, or the nodes of a cluster.
type Running struct {
	proc.Group
	Target load.Target
	// Admin is the first node's admin API. Only a [Gateway] has one.
	Admin *Admin

	cores proc.Cores
	dir   string
}

// Start runs the server on the given cores, with an empty store.
func (launch Launch) Start(ctx context.Context, cores proc.Cores) (*Running, error) {
	dir, err := os.MkdirTemp("", "roomcast-bench-run")
	if err != nil {
		return nil, err
	}
	r := &Running{cores: cores, dir: dir}
	if err := launch(ctx, r); err != nil {
		r.Stop()
		return nil, err
	}
	time.Sleep(startUpWork)
	return r, nil
}

// Stop kills the server and removes its files.
func (r *Running) Stop() {
	r.Group.Stop()
	os.RemoveAll(r.dir)
}

// Explain adds to a failure what the server has to say about it.
func (r *Running) Explain(err error) error {
	if ended := r.Err(); ended != nil || err == nil {
		return errors.Join(err, ended)
	}
	for _, p := range r.Group {
		if output := p.Output(); output != "" {
			err = fmt.Errorf("%w\nserver log: %s", err, output)
		}
	}
	return err
}

func (r *Running) spawn(argv []string, env ...string) error {
	// The caller's own settings could point a server at a real deployment's bus.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GATEWAY_") || strings.HasPrefix(variable, "CENTRIFUGO_")
	})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = r.dir, slices.Concat(inherited, env, []string{noTracking})
	p, err := proc.Start(cmd, r.cores)
	if err == nil {
		r.Group = append(r.Group, p)
	}
	return err
}

// await returns once ready succeeds for every port.
func (r *Running) await(ctx context.Context, ports []int, ready func(port int) error) error {
	deadline := time.Now().Add(startLimit)
	for _, port := range ports {
		for err := ready(port); err != nil; err = ready(port) {
			if ended := errors.Join(r.Err(), context.Cause(ctx)); ended != nil {
				return ended
			}
			if time.Now().After(deadline) {
				return r.Explain(fmt.Errorf("not ready after %s: %w", startLimit, err))
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func listening(port int) error {
	conn, err := net.Dial("tcp4", Loopback(port))
	if err == nil {
		conn.Close()
	}
	return err
}

// Loopback returns the address of a port.
func Loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
