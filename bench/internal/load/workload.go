package load

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Workload is one run. Its phases go in the order of its fields, and those left
// at zero are skipped.
type Workload struct {
	Crowd
	// MassJoin connects everyone first and measures the joins by themselves.
	// Otherwise a join counts as part of connecting.
	MassJoin bool
	// Rest is how long to leave the crowd idle before reading memory.
	Rest time.Duration
	// SlowCallers is how many connections keep a slow request running. The target must be
	// servers/slow, and the crowd must have that many connections that are in no room.
	SlowCallers int
	Traffic
	// WarmUp is unmeasured traffic, for compilers, buffers and TCP's quick ACKs.
	WarmUp, Duration time.Duration
	// Service has phases of its own. Its Fill comes before Rest.
	Service
	// MassDisconnect ends by measuring a reset of all connections.
	MassDisconnect bool
}

// Meter reads the server's use of the machine.
type Meter interface {
	CPU() time.Duration
	Memory() int64
	Descriptors() int
}

const mebibyte = 1 << 20

type run struct {
	*Client
	w       Workload
	server  Meter
	metrics Metrics
}

// Run takes a new client through w. The connections stay open until it is closed.
func (c *Client) Run(w Workload, server Meter) (Metrics, error) {
	r := &run{c, w, server, Metrics{}}
	base := server.Memory()
	r.metrics[BaseMemory] = float64(base) / mebibyte
	c.Plan(w.Crowd)
	if c.resumes = w.Missed > 0; w.needsBackend() {
		c.backend = startBackend(c.ctx, c.target)
		c.ctx = c.backend.ctx
	}
	for _, phase := range []struct {
		wanted bool
		run    func() error
	}{
		{true, r.connect},
		{w.MassJoin, r.massJoin},
		{w.Fill, r.fill},
		{w.Rest > 0, func() error { return r.rest(base) }},
		{w.Idle > 0, func() error { return r.idle(base) }},
		{w.SlowCallers > 0, r.startSlowCallers},
		{w.Rate > 0 || w.Window > 0, r.traffic},
		{w.BackendRate > 0, r.backendTraffic},
		{w.Missed > 0, r.resume},
		{w.MassDisconnect, r.massDisconnect},
	} {
		if !phase.wanted {
			continue
		}
		if err := phase.run(); err != nil {
			return nil, err
		}
	}
	return r.metrics, nil
}

// span is what a measured phase took.
type span struct{ cpuMicros, wallSeconds float64 }

// measure runs a phase. It is paced if its work arrives at a fixed rate, and
// not as fast as the server takes it.
func (r *run) measure(paced bool, phase func() error) (span, error) {
	before, cpu, start := r.tally, r.server.CPU(), now()
	err := phase()
	cpu, wall := r.server.CPU()-cpu, (now() - start).Seconds()

	serverLoad, ownLoad := cpu.Seconds()/wall, (r.busy-before.busy).Seconds()/wall
	bound := serverLoad < 0.9 && ownLoad > serverLoad
	if paced {
		bound = 2*(r.lagged-before.lagged) > r.polled-before.polled || ownLoad > 0.95
	}
	r.metrics[ServerLoad], r.metrics[GeneratorBound] = serverLoad, 0
	if bound {
		r.metrics[GeneratorBound] = 1
	}
	return span{cpu.Seconds() * 1e6, wall}, err
}

func (r *run) connect() error {
	took, err := r.measure(false, func() error { return r.Connect(!r.w.MassJoin) })
	r.metrics[ConnectCost] = took.cpuMicros / float64(r.w.Conns)
	r.metrics[ConnectRate] = float64(r.w.Conns) / took.wallSeconds
	return err
}

func (r *run) massJoin() error {
	if err := r.quiesce(); err != nil {
		return err
	}
	took, err := r.measure(false, func() error { return cmp.Or(r.Join(), r.quiesce()) })
	r.metrics[JoinCost] = took.cpuMicros / float64(r.w.Rooms*r.w.Members)
	return err
}

func (r *run) rest(base int64) error {
	err := r.Serve(r.w.Rest)
	idle := r.server.Memory()
	r.metrics[IdleMemory] = float64(idle) / mebibyte
	r.metrics[MemoryPerConn] = float64(idle-base) / float64(r.w.Conns)
	return err
}

func (r *run) startSlowCallers() error {
	for _, k := range r.conns[len(r.conns)-r.w.SlowCallers:] {
		k.callsSlowHandler = true
		k.sendText(slowRequest)
	}
	return r.await("slow replies", func() int { return max(0, r.w.SlowCallers-r.jobs) })
}

func (r *run) traffic() error {
	paced, publish := r.w.Rate > 0, r.flood
	if paced {
		publish = r.Pace
	}
	if err := cmp.Or(publish(r.w.Traffic, r.w.WarmUp), r.Drain()); err != nil {
		return err
	}
	if paced {
		// Filled now, so that its pages are not first touched while measuring.
		count := int(float64(r.w.Rate*r.w.Members)*r.w.Duration.Seconds()) + r.w.Members
		r.ledger.latencies = slices.Repeat([]time.Duration{1}, count)[:0]
	}
	before, delivered := r.tally, r.Delivered()
	took, err := r.measure(paced, func() error { return cmp.Or(publish(r.w.Traffic, r.w.Duration), r.Drain()) })
	if err != nil {
		return err
	}
	deliveries := float64(r.Delivered() - delivered)
	r.metrics[DeliveryCost] = took.cpuMicros / deliveries
	r.metrics[CPURate] = deliveries / took.cpuMicros
	r.metrics[WallRate] = deliveries / took.wallSeconds / 1e6
	r.metrics[WireBytes] = float64(r.wireBytes-before.wireBytes) / deliveries
	r.metrics[BusyMemory] = float64(r.server.Memory()) / mebibyte
	if r.w.SlowCallers > 0 {
		r.metrics[JobRate] = float64(r.jobs-before.jobs) / took.wallSeconds
	}
	if paced {
		r.recordLatencies()
	}
	return r.Linger()
}

func (r *run) recordLatencies() {
	latencies := r.ledger.latencies
	slices.Sort(latencies)
	r.metrics[P50] = latencies[len(latencies)/2].Seconds() * 1e3
	r.metrics[P99] = latencies[len(latencies)*99/100].Seconds() * 1e3
}

func (r *run) massDisconnect() error {
	leaving := r.w.Conns - r.w.Watchers
	// The server may open or close a few files of its own meanwhile.
	const slack = 8
	want := r.server.Descriptors() - leaving + slack
	took, err := r.measure(false, func() error {
		return cmp.Or(r.Disconnect(), r.quiesce(),
			r.await("sockets to be closed", func() int { return max(0, r.server.Descriptors()-want) }))
	})
	r.metrics[LeaveCost] = took.cpuMicros / float64(leaving)
	return err
}

// quiesce waits for the server to go quiet, so that work which it does after
// answering is counted too.
func (r *run) quiesce() error {
	const period = 100 * time.Millisecond
	for end := now() + patience; now() < end; {
		before := r.server.CPU()
		if err := r.Serve(period); err != nil || r.server.CPU()-before < period/20 {
			return err
		}
	}
	return errors.New("the server stays busy with nothing to do")
}
