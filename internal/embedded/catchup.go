package embedded

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/flow"
)

// AwaitCatchUp returns once every replica on this node has what its leader has,
// or with ctx's error. The streams must have leaders, since NATS calls a replica
// healthy that has been without one for a minute.
func (s *Server) AwaitCatchUp(ctx context.Context) error {
	if !s.clustered() {
		return nil
	}
	for logged := time.Now(); ; {
		cause := s.lag()
		if cause == nil && s.writable.Load() {
			break
		}
		if cause != nil && time.Since(logged) > 10*time.Second {
			logged = time.Now()
			s.log.Warn("waiting for this node's store to catch up with the others", "cause", cause)
		}
		if !flow.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
	s.markCaughtUp()
	if report, err := s.current.Load().Jsz(nil); err == nil && report.Streams == 0 {
		s.log.Warn("this node holds no copy of the store; if it replaces another, it needs that one's --node-name and an empty directory")
	}
	return nil
}

func (s *Server) markCaughtUp() {
	if !s.caughtUp.Swap(true) {
		s.log.Info("this node's store is up to date")
	}
}

// lag returns an error that names a replica on this node that is not up to date, if there is
// one.
func (s *Server) lag() error {
	if !s.clustered() {
		return nil
	}
	if health := s.current.Load().Healthz(nil); health.Error != "" {
		return errors.New(health.Error)
	}
	return nil
}

// copyingGroups names the Raft groups in which this node is fetching what it has
// missed. The server's health check will not do for a node that is in service:
// it also fails during an election, which all nodes see at once.
func (r *instance) copyingGroups() (names []string) {
	for _, groups := range *r.Raftz(&server.RaftzOptions{AccountFilter: server.DEFAULT_GLOBAL_ACCOUNT}) {
		for name, group := range groups {
			// A group is paused while its stream is filled from a snapshot.
			if group.Leader != "" && (group.CatchingUp || group.Paused) {
				names = append(names, name)
			}
		}
	}
	return names
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}
