package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
	"github.com/roomcast/roomcast/poller"
)

type modelsCommand struct {
	series
	Models []poller.Model `help:"I/O models to run." default:"blocking,single,single-pool,reactors,proactor"`
}

const (
	fewIdle, manyIdle = 1000, 15_000
	largeRoom         = 10_000
	// Each bystander is alone in a room, and the slow callers keep the slow handler running.
	bystanders, slowCallers = 100, 4
)

func (m *modelsCommand) trials(b *bench) (trials []trial) {
	add := func(name string, server func(model string) stage.Server, w load.Workload) {
		for _, model := range m.Models {
			trials = append(trials, trial{serverName: string(model), workloadName: name, server: server(string(model)), workload: w})
		}
	}
	gateway := func(model string) stage.Server { return stage.Gateway{Model: model} }
	slow := func(model string) stage.Server {
		return stage.Program{Name: "slow", Args: []string{"-io-model", model}}
	}

	add("few idle", gateway, load.Workload{Crowd: b.roomsOfTen(fewIdle), Rest: time.Second})
	add("many idle", gateway, load.Workload{Crowd: b.roomsOfTen(manyIdle), Rest: time.Second})
	add("large room", gateway, load.Workload{
		Crowd: b.oneRoom(largeRoom), Traffic: load.Traffic{Payload: usualPayload, Rate: 5},
		WarmUp: 600 * time.Millisecond, Duration: 2 * time.Second,
	})
	add("slow handler", slow, load.Workload{
		Crowd: load.Crowd{Conns: bystanders + slowCallers, Rooms: bystanders, Members: 1}, SlowCallers: slowCallers,
		Traffic: load.Traffic{Payload: usualPayload, Rate: 1000}, WarmUp: 200 * time.Millisecond, Duration: 1500 * time.Millisecond,
	})
	return trials
}

func (m *modelsCommand) Run(b *bench) error {
	few, many := report.Count(b.size(fewIdle)), report.Count(b.size(manyIdle))
	rows := []column{
		{"few idle", load.IdleMemory, "MiB at " + few + " idle connections"},
		{"many idle", load.IdleMemory, "MiB at " + many},
		{"many idle", load.MemoryPerConn, "Bytes per connection at " + many},
		{"few idle", load.Goroutines, "Goroutines at " + few},
		{"many idle", load.Goroutines, "Goroutines at " + many},
		{"large room", load.DeliveryCost, "CPU µs per delivery, room of " + report.Count(b.size(largeRoom))},
		{"large room", load.BusyMemory, "MiB during that"},
		{"many idle", load.ConnectRate, "Connects per second"},
		{"many idle", load.ConnectCost, "CPU µs per connect"},
		{"slow handler", load.P99, fmt.Sprintf("Bystanders' p99 in ms, beside %d callers of a 20 ms handler", slowCallers)},
		{"slow handler", load.JobRate, "Calls of that handler per second"},
	}
	return m.runAndReport(b, "models", m.trials(b), func(results report.Results) {
		var format cells
		models := results.Distinct(func(r report.Result) string { return r.Server })
		table := report.Table{Title: "I/O models", Labels: 1, Rows: [][]string{slices.Concat([]string{"Measure"}, models)}}
		for _, c := range rows {
			row := []string{c.unit}
			for _, model := range models {
				row = append(row, format.median(results.Of(model, c.workload), c.metric))
			}
			table.Add(row...)
		}
		table.Print(b.out)
		format.printNotes(b)
	})
}
