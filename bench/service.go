package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type serviceCommand struct {
	series
	Servers   []string      `help:"Servers to run. Bun only runs tls, on one node." enum:"roomcast,centrifugo,bun" default:"roomcast,centrifugo,bun"`
	Workloads []string      `help:"Workloads to run." enum:"inbox,rooms,resume,tls" default:"inbox,rooms,resume,tls"`
	Nodes     int           `help:"Nodes of each server. Three of Centrifugo need redis-server." enum:"1,3" default:"1"`
	Rate      int           `help:"Publishes a second in inbox." default:"1500"`
	Duration  time.Duration `help:"Measured time of inbox." default:"5s"`
}

// maxServiceRate is far above what one generator can send.
const maxServiceRate = 1_000_000

var serviceRows = []column{
	{"inbox", load.MessageCost, "CPU µs per message"},
	{"inbox", load.P50, "p50 ms"},
	{"inbox", load.P99, "p99 ms"},
	{"inbox", load.BusyMemory, "MiB in all"},
	{"rooms", load.JoinCost, "CPU µs per join"},
	{"rooms", load.MessageCost, "CPU µs per message"},
	{"rooms", load.MemoryPerRoom, "bytes per room"},
	{"rooms", load.IdleCost, "CPU ms per second at rest"},
	{"resume", load.ResumeCost, "CPU µs per resume"},
	{"tls", load.ConnectCost, "CPU µs per connection"},
	{"tls", load.MemoryPerConn, "bytes per connection"},
}

func (s *serviceCommand) workloads(b *bench) map[string]load.Workload {
	ownRooms := func(users, each int) load.Crowd {
		return load.Crowd{Conns: b.size(users), Rooms: b.size(users) * each, Members: 1}
	}
	traffic := load.Traffic{Payload: usualPayload}
	return map[string]load.Workload{
		"inbox": {
			Crowd: ownRooms(10_000, 1), Traffic: traffic, Service: load.Service{BackendRate: s.Rate},
			WarmUp: 2 * time.Second, Duration: s.Duration,
		},
		"rooms": {
			Crowd: ownRooms(1000, 50), Traffic: traffic, Service: load.Service{Fill: true, Idle: 15 * time.Second},
			MassJoin: true, Rest: 5 * time.Second,
		},
		"resume": {Crowd: ownRooms(5000, 1), Traffic: traffic, Service: load.Service{Missed: 3}},
		"tls":    {Crowd: b.roomsOfTen(8000), Rest: 5 * time.Second},
	}
}

func (s *serviceCommand) trials(b *bench) (trials []trial) {
	for _, name := range s.Workloads {
		secure := name == "tls"
		add := func(serverName string, server stage.Server) {
			if slices.Contains(s.Servers, serverName) {
				trials = append(trials, trial{serverName: serverName, workloadName: name, server: server, workload: s.workloads(b)[name]})
			}
		}
		add("roomcast", stage.Gateway{Service: true, History: true, Nodes: s.Nodes, TLS: secure})
		if secure && s.Nodes == 1 {
			add("bun", stage.Bun{TLS: true})
		}
		add("centrifugo", stage.CentrifugoService{Nodes: s.Nodes, TLS: secure})
	}
	return trials
}

func (s *serviceCommand) Run(b *bench) error {
	trials := s.trials(b)
	switch {
	case s.Duration < quickDuration:
		return fmt.Errorf("--duration must be at least %s", quickDuration)
	case s.Rate < 1 || s.Rate > maxServiceRate:
		return fmt.Errorf("--rate must be from 1 to %s", report.Count(maxServiceRate))
	case len(trials) == 0:
		return errors.New("nothing to run: bun only runs tls, on one node")
	}
	setting := fmt.Sprintf("service --nodes %d --rate %d", s.Nodes, s.Rate)
	return s.runAndReport(b, setting, trials, func(results report.Results) { printService(b, setting, results) })
}

func printService(b *bench, setting string, results report.Results) {
	var format cells
	servers := results.Distinct(func(r report.Result) string { return r.Server })
	workloads := results.Distinct(func(r report.Result) string { return r.Workload })
	table := report.Table{
		Title:  "`" + setting + "` (in brackets, Roomcast's figure divided by the peer's)",
		Labels: 1, Rows: [][]string{slices.Concat([]string{"Measure"}, servers)},
	}
	for _, c := range serviceRows {
		if !slices.Contains(workloads, c.workload) {
			continue
		}
		row := []string{c.workload + ", " + c.unit}
		for _, server := range servers {
			runs := results.Of(server, c.workload)
			cell := format.median(runs, c.metric)
			if ratio, ok := results.Of("roomcast", c.workload).Ratio(runs, c.metric); ok && server != "roomcast" {
				cell += fmt.Sprintf(" (%.2f×)", ratio)
			}
			row = append(row, cell)
		}
		table.Add(row...)
	}
	table.Print(b.out)
	format.printNotes(b)
}
