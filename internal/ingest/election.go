package ingest

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// A node takes the lease over in one of three ways, and none lets a body be published twice.
//
// A holder that is leaving hands it over, as handover.go describes.
//
// If NATS says that the holder is gone, the node takes over at once and in the same
// queue group. NATS then gives each body to only one of them, even if it was wrong.
//
// A holder that is only silent is still subscribed, and would go on getting its share of that
// group. So the node waits until the lease has run out, after which its holder publishes nothing
// without renewing it, and starts a new group.

const (
	probeInterval = 50 * time.Millisecond
	renewInterval = time.Second
	// leaseTime is how long a write of the lease lets its holder publish. Others wait leaseMargin longer.
	leaseTime, leaseMargin = 5 * time.Second, time.Second
)

// election is owned by the goroutine that calls [Ingest.elect].
type election struct {
	lease store.Lease
	// seenAt is when this revision was first read, and readAt when it was last read or written.
	seenAt, readAt time.Time
}

func (in *Ingest) runElection(ctx context.Context) {
	complain := rate.Sometimes{Interval: time.Minute}
	for workedAt := time.Now(); flow.Sleep(ctx, probeInterval); {
		if err := in.elect(ctx); err == nil {
			workedAt = time.Now()
		} else if flow.Sleep(ctx, 4*probeInterval) && time.Since(workedAt) > 2*leaseTime {
			complain.Do(func() { in.Logger.Error("cannot hold or watch the lease for --nats-ingest", "cause", err) })
		}
	}
}

// elect renews the lease, or takes it if it may.
func (in *Ingest) elect(ctx context.Context) error {
	e, r := &in.election, in.reader.Load()
	fresh := time.Since(e.readAt) < renewInterval
	switch {
	case r != nil && fresh && r.mayPublish():
		return nil
	case r != nil:
		if in.hold(ctx, e.lease) == nil {
			return nil
		}
	case fresh && in.probe(ctx, e.lease) == store.NodeStaying:
		return nil
	}
	lease, err := in.Store.ReadLease(ctx)
	if err != nil {
		return err
	}
	if e.readAt = time.Now(); lease != e.lease {
		e.lease, e.seenAt = lease, e.readAt
	}
	if lease.Holder == in.Node { // the answer to a write was lost
		return in.hold(ctx, lease)
	}
	if r != nil {
		in.Logger.Warn("another node has taken over the subject for --nats-ingest")
		in.reader.Store(nil)
		r.abandon()
	}
	lease.Predecessor = 0
	inNewGroup := lease
	inNewGroup.Group = in.Node + lease.Revision
	switch state := in.probe(ctx, lease); {
	case state == store.NodeGone:
		err = in.hold(ctx, lease)
	case state == store.NodeLeaving:
		inNewGroup.Predecessor = lease.Holder
		err = in.hold(ctx, inNewGroup)
	case time.Since(e.seenAt) > leaseTime+leaseMargin:
		err = in.hold(ctx, inNewGroup)
	}
	if errors.Is(err, store.ErrLeaseMoved) {
		e.readAt = time.Time{}
		return nil // another node was faster
	}
	return err
}

func (in *Ingest) probe(ctx context.Context, lease store.Lease) store.NodeState {
	state, _ := in.Store.Probe(ctx, lease.Holder, false) // nobody answers for zero
	return state
}

// hold writes the lease, and reads the subject. If there is a predecessor, what it has read is published first.
func (in *Ingest) hold(ctx context.Context, lease store.Lease) (err error) {
	began, connection := time.Now(), in.Store.RequestsConnection()
	lease.Holder = in.Node
	if lease, err = in.Store.WriteLease(ctx, lease); err != nil {
		return err
	}
	in.election = election{lease: lease, seenAt: began, readAt: began}
	r := in.reader.Load()
	if r == nil {
		if r, err = in.startReader(lease.Group, lease.Predecessor); err != nil {
			in.election.readAt = time.Time{}
			return err
		}
		in.reader.Store(r)
		in.Logger.Info("this node now reads the subject for --nats-ingest")
	}
	r.permit.Store(&permit{until: began.Add(leaseTime), connection: connection})
	return nil
}
