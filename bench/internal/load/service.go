package load

import (
	"cmp"
	"time"
)

// Service is the part of a [Workload] in which a backend publishes over HTTP. Its phases go in
// the order of its fields, and those left at zero are skipped. The target must have an API.
type Service struct {
	// Fill publishes one message to every room, as fast as the server answers.
	Fill bool
	// Idle is how long the server's CPU is measured with nothing to do, after the workload's Rest.
	Idle time.Duration
	// BackendRate is publishes a second, for the workload's WarmUp and Duration.
	BackendRate int
	// Missed has everyone leave, publishes that many messages to every room, and has everyone resume.
	Missed int
}

func (s Service) needsBackend() bool { return s.Fill || s.BackendRate > 0 || s.Missed > 0 }

func (r *run) fill() error {
	took, err := r.measure(false, func() error { return cmp.Or(r.notifyAll(1, r.w.Payload), r.Drain()) })
	r.metrics[MessageCost] = took.cpuMicros / float64(r.w.Rooms)
	return err
}

func (r *run) idle(base int64) error {
	took, err := r.measure(true, func() error { return r.Serve(r.w.Idle) })
	r.metrics[IdleCost] = took.cpuMicros / 1e3 / took.wallSeconds
	r.metrics[MemoryPerRoom] = float64(r.server.Memory()-base) / float64(r.w.Rooms)
	return err
}

func (r *run) backendTraffic() error {
	if err := r.paceBackend(r.w.WarmUp); err != nil {
		return err
	}
	r.ledger.latencies = []time.Duration{}
	before := r.ledger.published
	took, err := r.measure(true, func() error { return r.paceBackend(r.w.Duration) })
	if err != nil {
		return err
	}
	r.metrics[MessageCost] = took.cpuMicros / float64(r.ledger.published-before)
	r.metrics[BusyMemory] = float64(r.server.Memory()) / mebibyte
	r.recordLatencies()
	return r.Linger()
}

// paceBackend counts latency from when a message was due, so that a server which holds the
// backend back does not look faster for it.
func (r *run) paceBackend(d time.Duration) error {
	due, gap := now(), time.Second/time.Duration(r.w.BackendRate)
	for range max(1, d/gap) {
		due += gap
		r.poll(due)
		if err := r.Serve(due - now()); err != nil {
			return err
		}
		r.notify(r.paced*roomStride%len(r.rooms), r.w.Payload).sent = due
		r.paced++
	}
	return cmp.Or(r.awaitBackend(), r.Drain())
}

func (r *run) resume() error {
	r.leave()
	if err := cmp.Or(r.notifyAll(r.w.Missed, r.w.Payload), r.quiesce()); err != nil {
		return err
	}
	took, err := r.measure(false, func() error { return cmp.Or(r.Connect(true), r.Drain()) })
	r.metrics[ResumeCost] = took.cpuMicros / float64(r.w.Rooms*r.w.Members)
	return cmp.Or(err, r.Linger())
}
