package embedded

import (
	"context"
	"errors"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	checkInterval = time.Second
	// restartInterval bounds the harm of a fault that a restart does not cure.
	restartInterval = 10 * time.Second
)

// Supervise keeps [Server.Health] up to date and restarts the server when needed, until ctx
// ends. To the server's clients, a restart looks like a lost connection. storeUp reports
// whether they are connected and the store answers them, and blocks while they are blocked.
func (s *Server) Supervise(ctx context.Context, storeUp func() bool) {
	var restartedAt time.Time
	var copying []string
	for flow.Sleep(ctx, checkInterval) {
		r, up := s.current.Load(), storeUp()
		s.watchdog.reset()
		if cause := s.writeFailure(r); cause != nil {
			s.writable.Store(false)
			s.caughtUp.Store(false)
			s.log.Error("this node's store cannot write; it restarts by itself once the disk has space", "dir", s.options.StoreDir, "cause", cause)
			s.restartWhenWritable(ctx, restartedAt, storeUp)
			restartedAt, copying = time.Now(), nil
			continue
		}
		s.noteHolders(r)
		if !s.caughtUp.Load() {
			if up && s.lag() == nil {
				s.markCaughtUp()
			}
			continue
		}
		// A replica that missed a few entries has them again by the next check.
		earlier := copying
		if copying = r.copyingGroups(); overlap(earlier, copying) {
			s.caughtUp.Store(false)
			s.log.Warn("this node's store has fallen behind, and is copying from the others")
		}
	}
}

// writeFailure returns why the server cannot write, or nil. A full disk counts even if the
// server has reported no failure, since it does not report them all.
func (s *Server) writeFailure(r *instance) error {
	if err := s.probe.write(minFree); err != nil {
		return err
	}
	if cause := r.log.writeError.Load(); cause != nil {
		return *cause
	}
	if !r.JetStreamEnabled() {
		return errors.New("NATS has turned JetStream off")
	}
	return nil
}

// restartWhenWritable leaves the failed server running for as long as the disk is full,
// because it still delivers the messages that are not stored.
func (s *Server) restartWhenWritable(ctx context.Context, lastAttempt time.Time, storeUp func() bool) {
	failed := s.current.Load()
	for flow.Sleep(ctx, checkInterval) {
		if failed.closingStore() {
			continue
		}
		storeUp() // for the watchdog
		s.watchdog.reset()
		if time.Since(lastAttempt) < restartInterval || s.renewProbe() != nil {
			continue
		}
		s.log.Warn("the disk takes writes; restarting this node's store")
		failed.stop()
		s.watchdog.allow(startTime)
		err := s.start(ctx)
		s.watchdog.reset()
		if err == nil {
			s.restarts.Add(1)
			s.writable.Store(true)
			return
		}
		if lastAttempt = time.Now(); ctx.Err() == nil {
			s.log.Error("could not restart this node's store; trying again", "cause", err)
		}
	}
}

// closingStore reports whether the server is in the middle of turning JetStream off. Its
// shutdown does not wait for that, so the old and the new instance would share the files.
func (r *instance) closingStore() bool {
	return r.Running() && !r.JetStreamEnabled() && r.JetStreamConfig() != nil
}
