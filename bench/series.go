package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

const (
	quickDuration = 100 * time.Millisecond
	// generatorMemory is the heap size at which the generator collects garbage even during a run.
	generatorMemory = 2 << 30
)

// trial is one workload on one freshly started server.
type trial struct {
	serverName, workloadName string
	server                   stage.Server
	workload                 load.Workload
	// cores is the least that the server needs, even if it must share them with the generator.
	cores int
	// measureHeap forces garbage collections in a gateway before and after the run, to separate
	// the memory that connections keep from the garbage of their handshakes.
	measureHeap bool
}

// series holds the flags of a command that repeats trials in interleaved rounds.
type series struct {
	Rounds      int    `help:"How often to run everything. Figures are medians." default:"3"`
	ServerCores int    `help:"Cores for the server. The generator has the others." default:"1"`
	Results     string `help:"Add each run to this file of JSON lines, and report on all that it holds." type:"path" placeholder:"FILE"`
	Redraw      bool   `help:"Run nothing, and report on --results."`
}

func (s *series) Validate() error {
	switch {
	case s.Rounds < 1 || s.ServerCores < 1:
		return errors.New("--rounds and --server-cores must be at least 1")
	case s.Redraw && s.Results == "":
		return errors.New("--redraw needs --results")
	}
	return nil
}

// runAndReport runs the trials and has present show their results. A run that fails does not
// stop the others, but it fails the command.
func (s *series) runAndReport(b *bench, command string, trials []trial, present func(report.Results)) error {
	// Runs with other settings may share a file of results, but never a median.
	if s.ServerCores > 1 {
		command += fmt.Sprint(" --server-cores ", s.ServerCores)
	}
	if b.quick {
		command += " --quick"
	}
	results, err := s.earlier(command)
	if err != nil {
		return err
	}
	if !s.Redraw {
		err = s.runRounds(b, trials, func(result report.Result) error {
			result.Command = command
			results = append(results, result)
			return s.keep(result)
		})
	} else if len(results) == 0 {
		err = fmt.Errorf("%s has no results of %q", s.Results, command)
	}
	if len(results) == 0 {
		return err
	}
	present(results)
	for _, setting := range results.Distinct(func(r report.Result) string { return r.Setting }) {
		fmt.Fprintf(b.out, "%s. ", setting)
	}
	fmt.Fprintf(b.out, "Rounds: %d.\n", len(results.Distinct(func(r report.Result) string { return r.Round })))
	for _, failed := range results.Failures() {
		err = errors.Join(err, fmt.Errorf("%s failed on %s: %s", failed.Server, failed.Workload, failed.Error))
	}
	return err
}

func (s *series) earlier(command string) (report.Results, error) {
	file, err := os.Open(s.Results)
	if errors.Is(err, os.ErrNotExist) && !s.Redraw {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	results, err := report.Read(file, command)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Results, err)
	}
	return results, nil
}

func (s *series) keep(result report.Result) error {
	if s.Results == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.Results), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(s.Results, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(result), file.Close())
}

func (s *series) runRounds(b *bench, trials []trial, record func(report.Result) error) (err error) {
	if s.ServerCores > len(b.cores) {
		return fmt.Errorf("--server-cores is %d, and there are %d", s.ServerCores, len(b.cores))
	}
	launches := make([]stage.Launch, len(trials))
	for i, t := range trials {
		if err := b.checkDescriptors(t.workload.Conns); err != nil {
			return err
		}
		if launches[i], err = t.server.Prepare(b.ctx, b.tools); err != nil {
			return err
		}
	}
	rounds, started, done := s.Rounds, time.Now(), 0
	if b.quick {
		rounds = 1
	}
	setting := fmt.Sprintf("%s; the server has %d of the cores", b.setting(), s.ServerCores)
	for round := range rounds {
		for i := range trials {
			// Every other round goes backwards, so that nobody always runs first.
			if round%2 == 1 {
				i = len(trials) - 1 - i
			}
			t := trials[i]
			result := report.Result{
				Setting: setting, Round: fmt.Sprint(started.UTC().Format(time.RFC3339Nano), " #", round+1),
				Server: t.serverName, Workload: t.workloadName,
			}
			if result.Metrics, err = b.measure(t, launches[i], max(t.cores, s.ServerCores)); b.ctx.Err() != nil {
				return context.Cause(b.ctx)
			} else if err != nil {
				result.Metrics, result.Error = nil, err.Error()
			}
			done++
			b.sayf("[%d/%d, %s] %s, %s: %s", done, rounds*len(trials), time.Since(started).Round(time.Second), t.workloadName, t.serverName, summary(result))
			if err := record(result); err != nil {
				return err
			}
		}
	}
	return nil
}

// measure runs one trial, with the server on the first cores and the generator on the rest.
func (b *bench) measure(t trial, launch stage.Launch, cores int) (metrics load.Metrics, err error) {
	cores = min(cores, len(b.cores))
	server, err := launch.Start(b.ctx, b.cores[:cores])
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	alone := cores < len(b.cores) && !b.quick
	if alone {
		if err := b.cores[cores:].Pin(); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, b.cores.Pin()) }()
	}
	if w := &t.workload; b.quick {
		w.Rest, w.Idle, w.WarmUp, w.Duration = min(w.Rest, quickDuration), min(w.Idle, quickDuration), 0, min(w.Duration, quickDuration)
	} else {
		// A collection in the generator would show as the server's latency.
		runtime.GC()
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(generatorMemory))
	}
	// A generator that spins would take the core from its own HTTP calls.
	client, err := load.New(b.ctx, server.Target, alone && t.workload.Service == load.Service{})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	metrics, err = t.drive(b.ctx, client, server)
	return metrics, server.Explain(err)
}

// drive runs the workload, and adds what only a gateway's admin API can tell.
func (t trial) drive(ctx context.Context, client *load.Client, server *stage.Running) (metrics load.Metrics, err error) {
	var emptyHeap float64
	if t.measureHeap {
		if emptyHeap, err = server.Admin.LiveHeap(ctx); err != nil {
			return nil, err
		}
	}
	if metrics, err = client.Run(t.workload, server); err != nil || server.Admin == nil {
		return metrics, err
	}
	if t.measureHeap {
		heap, err := server.Admin.LiveHeap(ctx)
		if err != nil {
			return nil, err
		}
		metrics[load.HeapPerConn] = (heap - emptyHeap) / float64(t.workload.Conns)
	}
	if t.workload.Rest > 0 {
		metrics[load.Goroutines], err = server.Admin.Goroutines(ctx)
	}
	return metrics, err
}

func summary(r report.Result) string {
	if r.Error != "" {
		cause, _, _ := strings.Cut(r.Error, "\n")
		return "FAILED: " + cause
	}
	var parts []string
	for _, metric := range []string{load.ConnectCost, load.MemoryPerConn, load.JoinCost, load.DeliveryCost, load.MessageCost, load.ResumeCost, load.P50} {
		if value, measured := r.Metrics[metric]; measured {
			parts = append(parts, report.Figure(value)+" "+metric)
		}
	}
	return strings.Join(parts, ", ")
}
