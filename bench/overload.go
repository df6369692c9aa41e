package main

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"time"

	"github.com/roomcast/roomcast/bench/internal/overload"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type overloadCommand struct {
	Only      []string      `help:"Kinds of work." enum:"publishes,resumes,history,auth-hook,publish-hook,connections" default:"publishes,resumes,history,auth-hook,publish-hook,connections"`
	Clients   int           `help:"Connections that make the requests." default:"4000"`
	Duration  time.Duration `help:"Time at twice the peak. Its first third is not counted." default:"15s"`
	MemoryCap int64         `help:"MiB that the gateway may have resident at any moment." default:"1024"`
}

const (
	// The generator aims at overloadFactor times the peak, and must reach leastFactor.
	overloadFactor, leastFactor = 2, 1.9
	leastUseful                 = 0.8
	longestRecovery             = 10 * time.Second
	// The gateway is normal once it has served normalShare of its peak promptly for calmTime.
	normalShare, calmTime = 0.25, 2 * time.Second
	// Each bystander publishes once a second, which is less than its fair share.
	bystanderCount = 20
	peakStep       = 2 * time.Second
)

func (c *overloadCommand) Validate() error {
	if c.Duration <= 0 || c.MemoryCap < 1 || c.Clients < 1 {
		return errors.New("--clients, --duration and --memory-cap must be positive")
	}
	return nil
}

// Run gives each kind of work a fresh gateway on one core, and the generator the other cores.
func (c *overloadCommand) Run(b *bench) error {
	backend, flags := startHook(hookDelay)
	defer backend.Close()
	launch, key, err := prepareOverloaded(b.ctx, b.tools, flags)
	if err = errors.Join(err, b.checkDescriptors(b.size(4*c.Clients))); err != nil {
		return err
	}
	cores := b.cores
	if !b.quick {
		if len(cores) < 2 {
			return errors.New("overload needs two cores")
		}
		if err := cores[1:].Pin(); err != nil {
			return err
		}
		cores = cores[:1]
	}
	var results []overloadResult
	var failures error
	for _, kind := range c.Only {
		server, err := launch.Start(b.ctx, cores)
		if err != nil {
			return err
		}
		result, err := overloadRun{*b, c, server, key}.measure(kind)
		err = server.Explain(err)
		if server.Stop(); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
		results, failures = append(results, result), errors.Join(failures, result.checkMemory(c.MemoryCap))
		if !b.quick {
			failures = errors.Join(failures, result.checkService())
		}
	}
	printOverload(b, results)
	return failures
}

// overloadRun is one kind of work on one gateway.
type overloadRun struct {
	bench
	*overloadCommand
	server *stage.Running
	key    *ecdsa.PrivateKey
}

// shortened returns a time, which --quick shrinks.
func (r *overloadRun) shortened(d time.Duration) time.Duration {
	if r.quick {
		return d / 20
	}
	return d
}

func (r overloadRun) measure(kind string) (result overloadResult, err error) {
	var stop context.CancelFunc
	r.ctx, stop = context.WithCancel(r.ctx)
	defer stop()
	flood, err := overloadKinds[kind](&r)
	if err != nil {
		return result, err
	}
	bystander, err := r.bystander()
	if err != nil {
		return result, err
	}
	result.kind = kind
	result.peak, result.peakCost = r.findPeak(flood)
	if result.peak == 0 {
		return result, errors.Join(errors.New("nothing was served"), flood.Err(), r.ctx.Err())
	}
	r.sayf("%s: the peak is %s a second", kind, report.Count(int(result.peak)))

	standing, leave := context.WithCancel(r.ctx)
	left := make(chan struct{})
	go func() {
		defer close(left)
		bystander.Offer(standing, bystanderCount, time.Hour)
		bystander.Drain(r.ctx)
	}()
	duration := r.shortened(r.Duration)
	flood.Offer(r.ctx, overloadFactor*result.peak, duration/3)
	result.flood, result.cost = r.count(flood, func() { flood.Offer(r.ctx, overloadFactor*result.peak, duration-duration/3) })
	result.recovery = r.awaitNormal(flood, bystander, normalShare*result.peak)
	leave()
	<-left
	result.bystander, result.memory = bystander.Take(), r.server.PeakMemory()
	return result, errors.Join(flood.Err(), bystander.Err(), r.ctx.Err())
}

// count returns what happens during a step, and the µs of the gateway's CPU for each request that it serves.
func (r *overloadRun) count(g *overload.Generator, step func()) (counts overload.Counts, cost float64) {
	g.Take()
	before := r.server.CPU()
	step()
	counts = g.Take()
	return counts, float64((r.server.CPU() - before).Microseconds()) / float64(max(1, counts.Served))
}

// findPeak returns the most that is served in a second, and its cost, with few, some or many requests open.
func (r *overloadRun) findPeak(g *overload.Generator) (peak, peakCost float64) {
	step := r.shortened(peakStep)
	for _, open := range []int{128, 512, 2048} {
		g.KeepOpen(r.ctx, r.size(open), step/4)
		counts, cost := r.count(g, func() {
			if g.KeepOpen(r.ctx, r.size(open), step); r.quick {
				g.Drain(r.ctx) // the step may be shorter than one request
			}
		})
		if rate := counts.PerSecond(counts.Served); rate > peak {
			peak, peakCost = rate, cost
		}
	}
	g.Drain(r.ctx)
	return peak, peakCost
}

// awaitNormal goes on at a low rate, and returns how long it took until the last request that was refused or slow.
func (r *overloadRun) awaitNormal(flood, bystander *overload.Generator, rate float64) (recovery time.Duration) {
	ended := time.Now()
	// Until the clients' patience has passed, a request from before the end may still be open.
	for recovery <= longestRecovery && r.ctx.Err() == nil && time.Since(ended) < r.shortened(max(overload.Patience+overload.Prompt, recovery+calmTime)) {
		flood.Offer(r.ctx, rate, overload.Prompt)
		recovery = max(0, flood.LastTrouble().Sub(ended), bystander.LastTrouble().Sub(ended))
	}
	return recovery
}

type overloadResult struct {
	kind             string
	peak             float64
	peakCost, cost   float64
	flood, bystander overload.Counts
	recovery         time.Duration
	memory           int64
}

// ofPeak returns one of the flood's counts as a multiple of the peak.
func (r overloadResult) ofPeak(count int) float64 { return r.flood.PerSecond(count) / r.peak }

func (r overloadResult) bystanderFailures() int { return r.bystander.Refused + r.bystander.Unanswered }

func (r overloadResult) checkMemory(capMiB int64) error {
	if r.memory > capMiB*mebibyte {
		return fmt.Errorf("%s: the gateway had %d MiB resident, over the cap of %d", r.kind, r.memory/mebibyte, capMiB)
	}
	return nil
}

func (r overloadResult) checkService() (err error) {
	fail := func(format string, value any) { err = errors.Join(err, fmt.Errorf("%s: "+format, r.kind, value)) }
	if offered := r.ofPeak(r.flood.Offered); offered < leastFactor {
		fail("the generator offered only %.2f times the peak", offered)
	}
	if useful := r.ofPeak(r.flood.Served); useful < leastUseful {
		fail("useful work fell to %.0f%% of the peak", 100*useful)
	}
	if failures := r.bystanderFailures(); failures > 0 {
		fail("%d of the bystander's messages failed", failures)
	}
	if r.recovery > longestRecovery {
		fail("not normal %v after the end", longestRecovery)
	}
	return err
}

func printOverload(b *bench, results []overloadResult) {
	rates := report.Table{Title: "Twice the peak, in requests a second", Labels: 1}
	rates.Add("Work", "Peak", "Offered", "Refused", "Unanswered", "Served", "Served, % of the peak")
	effects := report.Table{Title: "Meanwhile and afterwards", Labels: 1}
	effects.Add("Work", "CPU µs for each served, peak → overload", "p99 ms of those served", "Bystander's p50 ms", "Bystander's p99 ms", "Bystander's failures", "Seconds until normal", "Peak resident MiB")
	for _, r := range results {
		rate := func(count int) string { return report.Count(int(r.flood.PerSecond(count))) }
		ms := func(d time.Duration) string { return report.Figure(1000 * d.Seconds()) }
		rates.Add(r.kind, report.Count(int(r.peak)), rate(r.flood.Offered), rate(r.flood.Refused), rate(r.flood.Unanswered), rate(r.flood.Served),
			report.Figure(100*r.ofPeak(r.flood.Served)))
		effects.Add(r.kind, report.Figure(r.peakCost)+" → "+report.Figure(r.cost), ms(r.flood.Delay(0.99)), ms(r.bystander.Delay(0.5)), ms(r.bystander.Delay(0.99)), report.Count(r.bystanderFailures()),
			report.Figure(r.recovery.Seconds()), report.Figure(float64(r.memory)/mebibyte))
	}
	rates.Print(b.out)
	effects.Print(b.out)
	fmt.Fprintf(b.out, "%s.\n", b.setting())
}
