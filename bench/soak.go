package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/nuisance"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
	"github.com/roomcast/roomcast/poller"
)

type soakCommand struct {
	Duration    time.Duration `help:"Time under load. The first tenth is for settling." default:"20m"`
	Connections int           `help:"Well-behaved connections, in rooms of ten." default:"10000"`
	Rate        int           `help:"Messages that they publish a second." default:"500"`
	MemoryCap   int64         `help:"MiB that the gateway may have resident at any moment." default:"512"`
	TTL         time.Duration `help:"How long messages and slots are kept." name:"ttl" default:"30s"`
	IOModel     poller.Model  `help:"I/O model of the gateway." name:"io-model" default:"reactors"`
}

const (
	// The firehose is the room that slow readers stall in. Ten good members read it too.
	firehose        = "firehose"
	firehosePayload = 56 << 10
	firehosePeriod  = 20 * time.Millisecond

	churners, slowReaders = 50, 40
	// restLimit is how long the gateway gets to release the troublesome clients' resources, and
	// its store to release its cache. The store's last write comes up to a minute after the load
	// ends.
	restLimit      = 2 * time.Minute
	progressPeriod = 30 * time.Second
	quickSoak      = 2 * time.Second
)

func (s *soakCommand) Validate() error {
	if s.Duration <= 0 || s.Connections < 10 || s.Rate < 50 || s.Rate > 100_000 || s.MemoryCap < 1 || s.TTL < 10*time.Second {
		return errors.New("--duration and --memory-cap must be positive, --connections at least 10, --ttl at least 10s, and --rate from 50 to 100000")
	}
	return nil
}

// gateway keeps a short history, so that the store has stopped growing by the first reading.
func (s *soakCommand) gateway(backend *nuisance.Backend, webhookURL string) stage.Gateway {
	return stage.Gateway{
		Model: string(s.IOModel), History: true,
		Args: []string{
			"--history-ttl", s.TTL.String(), "--max-buffered", "32MiB",
			"--webhook-url", webhookURL, "--webhook-events", "message.unconfirmed", "--hook-secret", newHookSecret(),
			"--pusher-app-id", load.PusherAppID, "--pusher-key", load.PusherKey, "--pusher-secret", backend.PusherSecret,
		},
		Env:    []string{fmt.Sprint("GOMEMLIMIT=", s.MemoryCap*mebibyte*8/10)},
		Config: fmt.Sprintf("[[rooms]]\nmatch = %q\nhistory = false\n[[rooms]]\nmatch = \"*\"\nstate-ttl = %q\n", firehose, s.TTL),
	}
}

func (s *soakCommand) Run(b *bench) error {
	if b.quick {
		s.Duration, s.Connections = quickSoak, max(s.Connections, 10*quickDivisor)
	}
	crowd := b.roomsOfTen(s.Connections)
	if err := b.checkDescriptors(crowd.Conns); err != nil {
		return err
	}
	backend := &nuisance.Backend{PusherSecret: newHookSecret()}
	webhooks := httptest.NewServer(backend)
	defer webhooks.Close()
	launch, err := s.gateway(backend, webhooks.URL).Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	server, err := launch.Start(b.ctx, b.cores)
	if err != nil {
		return err
	}
	defer server.Stop()
	backend.Post = server.Admin.Post
	client, err := load.New(b.ctx, server.Target, false)
	if err != nil {
		return err
	}
	defer client.Close()
	client.Plan(crowd)
	run := &soakRun{
		soakCommand: s, bench: b, server: server, client: client, firehose: client.AddRoom(firehose, 0, 10),
		nuisances: &nuisance.Clients{Port: server.Target.Ports[0], Churners: churners, Rooms: crowd.Rooms, SlowReaders: slowReaders, Firehose: firehose, Backend: backend},
	}
	return server.Explain(run.soak(crowd))
}

// soakRun is one run of the command.
type soakRun struct {
	*soakCommand
	*bench
	server    *stage.Running
	client    *load.Client
	firehose  *load.Room
	nuisances *nuisance.Clients
	started   time.Time
}

func (s *soakRun) soak(crowd load.Crowd) error {
	s.sayf("connecting %s", report.Count(crowd.Conns))
	if err := s.client.Connect(true); err != nil {
		return err
	}
	s.started = time.Now()
	alone := float64(s.server.Descriptors())
	if err := s.underLoad(s.Duration / 10); err != nil {
		return err
	}
	baseline, err := s.usageAtRest(func(u usage) bool { return u.descriptors <= alone+storeDescriptors })
	if err != nil {
		return err
	}
	s.sayf("baseline: %s", baseline)
	if err := s.underLoad(s.Duration - s.Duration/10); err != nil {
		return err
	}
	ended, err := s.usageAtRest(func(u usage) bool { return u.within(baseline.allowance()) == nil })
	if err != nil {
		return err
	}
	s.print(crowd, baseline, ended)
	return cmp.Or(ended.within(baseline.allowance()), s.checkCap(), s.nuisances.Backend.Err())
}

// underLoad has the crowd publish for d while the troublesome clients run, and then until the
// gateway has dealt with at least one of each kind.
func (s *soakRun) underLoad(d time.Duration) error {
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	played := make(chan error, 1)
	go func() {
		played <- s.nuisances.Run(ctx)
		stop()
	}()
	t := s.nuisances
	before := t.Visits()
	allSeen := func() bool {
		for i, count := range t.Visits() {
			if count == before[i] {
				return false
			}
		}
		return true
	}

	var err error
	end, shown := time.Now().Add(d), time.Now()
	for err == nil && ctx.Err() == nil && (time.Now().Before(end) || !allSeen()) {
		s.client.Publish(s.firehose, 1, firehosePayload)
		t.FirehoseBytes.Add(firehosePayload)
		err = cmp.Or(s.client.Pace(load.Traffic{Payload: usualPayload, Rate: s.Rate}, firehosePeriod), s.checkCap())
		if time.Since(shown) > progressPeriod {
			shown = time.Now()
			s.sayf("%s: %s deliveries, %d MiB resident; %s visits, %s slow readers cut off, %s malformed clients refused",
				time.Since(s.started).Round(time.Second), report.Count(s.client.Delivered()), s.server.Memory()/mebibyte,
				report.Count(int(t.Churned.Load())), report.Count(int(t.CutOff.Load())), report.Count(int(t.Refused.Load())))
		}
	}
	stop()
	if err := cmp.Or(err, <-played); err != nil {
		return err
	}
	return cmp.Or(s.client.Drain(), s.client.Linger())
}

func (s *soakRun) checkCap() error {
	if peak := s.server.PeakMemory(); peak > s.MemoryCap*mebibyte {
		return fmt.Errorf("the gateway had %d MiB resident, over the cap of %d", peak/mebibyte, s.MemoryCap)
	}
	return nil
}

// usageAtRest reads the gateway's usage until good accepts a reading or restLimit passes, and
// returns the last reading.
func (s *soakRun) usageAtRest(good func(usage) bool) (usage, error) {
	for deadline := time.Now().Add(restLimit); ; {
		if err := s.client.Serve(time.Second / 2); err != nil {
			return usage{}, err
		}
		if u, err := readUsage(s.ctx, s.server); err != nil || good(u) || time.Now().After(deadline) {
			return u, err
		}
	}
}

func (s *soakRun) print(crowd load.Crowd, baseline, ended usage) {
	events := report.Table{
		Title:  fmt.Sprintf("Soak: %s connections for %s on %s", report.Count(crowd.Conns), time.Since(s.started).Round(time.Second), s.IOModel),
		Labels: 1, Rows: [][]string{{"Measure", "Value"}},
	}
	events.Add("Deliveries checked", report.Count(s.client.Delivered()))
	for _, count := range s.nuisances.Visits() {
		events.Add(count.Kind, report.Count(int(count.Visits)))
	}
	events.Add(fmt.Sprintf("Peak resident MiB (cap %d)", s.MemoryCap), report.Figure(float64(s.server.PeakMemory())/mebibyte))
	events.Print(s.out)

	levels := report.Table{Title: "At rest", Labels: 1, Rows: [][]string{{"Measure", "Baseline", "At the end", "Allowed"}}}
	for i, level := range baseline.levels() {
		levels.Add(level.name, level.text(), ended.levels()[i].text(), baseline.allowance().levels()[i].text())
	}
	levels.Print(s.out)
	fmt.Fprintf(s.out, "%s.\n", s.setting())
}
