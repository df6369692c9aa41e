package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type peersCommand struct {
	series
	Servers   []string      `help:"Servers to run." enum:"${servers}" default:"${servers}"`
	Workloads []string      `help:"Workloads to run." enum:"${workloads}" default:"${workloads}"`
	Duration  time.Duration `help:"Measured time of a run that has traffic." default:"3s"`
	Out       string        `help:"Directory for peers.md and peers.svg." type:"path" default:"results"`
}

type contender struct {
	name, label string
	history     bool
	server      stage.Server
}

// The servers that ratios refer to come next to Roomcast, so that they run close to it in time
// and appear beside it in the tables.
var contenders = []contender{
	{"roomcast", "Roomcast", false, stage.Gateway{}},
	{"bun", "Bun", false, stage.Bun{}},
	{"proactor", "Roomcast, proactor", false, stage.Gateway{Model: "proactor"}},
	{"floor", "floor", false, stage.Program{Name: "floor"}},
	{"gnet", "gnet", false, stage.Program{Name: "gnet"}},
	{"ws", "Node ws", false, stage.NodeWS{}},
	{"gorilla", "gorilla/websocket", false, stage.Program{Name: "gorilla"}},
	{"centrifugo", "Centrifugo", false, stage.Centrifugo{}},
	{"roomcast-history", "Roomcast, history", true, stage.Gateway{History: true}},
	{"centrifugo-history", "Centrifugo, history", true, stage.Centrifugo{History: true}},
	{"proactor-history", "Roomcast, proactor, history", true, stage.Gateway{Model: "proactor", History: true}},
}

// column is one metric of one workload.
type column struct{ workload, metric, unit string }

var (
	headlines = []column{
		{"idle", load.MemoryPerConn, "bytes per connection"},
		{"storm", load.ConnectCost, "CPU µs per connection"},
		{"sparse", load.DeliveryCost, "CPU µs per delivery"},
		{"chat", load.DeliveryCost, "CPU µs per delivery"},
		{"burst-16", load.CPURate, "million deliveries per CPU second"},
		{"burst-256", load.CPURate, "million deliveries per CPU second"},
	}
	memoryColumns = []column{
		{"idle", load.BaseMemory, "MiB before connecting"},
		{"idle", load.IdleMemory, "MiB in all"},
		{"idle", load.MemoryPerConn, "bytes per connection"},
		{"chat", load.BusyMemory, "MiB in all"},
		{"burst-256", load.BusyMemory, "MiB in all"},
	}
	latencyColumns = []column{
		{"sparse", load.P50, "p50 ms"}, {"sparse", load.P99, "p99 ms"},
		{"chat", load.P50, "p50 ms"}, {"chat", load.P99, "p99 ms"},
	}
)

func peersVariables() kong.Vars {
	var servers, workloads []string
	for _, c := range contenders {
		servers = append(servers, c.name)
	}
	for _, c := range headlines {
		workloads = append(workloads, c.workload)
	}
	return kong.Vars{"servers": strings.Join(servers, ","), "workloads": strings.Join(workloads, ",")}
}

const usualPayload = 128

func (b *bench) roomsOfTen(conns int) load.Crowd {
	return load.Crowd{Conns: b.size(conns), Rooms: b.size(conns) / 10, Members: 10}
}

func (b *bench) oneRoom(members int) load.Crowd {
	return load.Crowd{Conns: b.size(members), Rooms: 1, Members: b.size(members)}
}

func (p *peersCommand) workloads(b *bench) map[string]load.Workload {
	busy := func(crowd load.Crowd, traffic load.Traffic, warmUp time.Duration) load.Workload {
		traffic.Payload = usualPayload
		return load.Workload{Crowd: crowd, Traffic: traffic, WarmUp: warmUp, Duration: p.Duration}
	}
	return map[string]load.Workload{
		"idle":      {Crowd: b.roomsOfTen(15_000), Rest: 2 * time.Second},
		"storm":     {Crowd: b.roomsOfTen(10_000)},
		"sparse":    busy(b.oneRoom(10_000), load.Traffic{Rate: 5}, time.Second),
		"chat":      busy(b.roomsOfTen(10_000), load.Traffic{Rate: 5000}, time.Second),
		"burst-16":  busy(b.oneRoom(1000), load.Traffic{Window: 16}, time.Second/2),
		"burst-256": busy(b.oneRoom(1000), load.Traffic{Window: 256}, time.Second/2),
	}
}

func (p *peersCommand) Run(b *bench) error {
	if p.Duration < quickDuration {
		return fmt.Errorf("--duration must be at least %s", quickDuration)
	}
	var trials []trial
	for _, name := range p.Workloads {
		for _, c := range contenders {
			if slices.Contains(p.Servers, c.name) {
				trials = append(trials, trial{serverName: c.name, workloadName: name, server: c.server, workload: p.workloads(b)[name]})
			}
		}
	}
	var text strings.Builder
	var chart []byte
	copied := *b
	copied.out = &text
	err := p.runAndReport(&copied, "peers", trials, func(results report.Results) {
		printPeers(&copied, results)
		chart = report.Chart("Roomcast beside its peers", peersPanels(results))
	})
	if chart == nil {
		return err
	}
	fmt.Fprint(b.out, text.String())
	b.sayf("writing peers.md and peers.svg in %s", p.Out)
	return errors.Join(err, cmp.Or(os.MkdirAll(p.Out, 0o755),
		os.WriteFile(filepath.Join(p.Out, "peers.md"), []byte(text.String()), 0o644),
		os.WriteFile(filepath.Join(p.Out, "peers.svg"), chart, 0o644)))
}

func printPeers(b *bench, results report.Results) {
	var format cells
	without := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return c.history })
	with := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return !c.history })
	for _, part := range []struct {
		title   string
		rows    []contender
		columns []column
		base    string
	}{
		{"Without history (in brackets, the ratio to Bun)", without, headlines, "bun"},
		{"With history (in brackets, the ratio to Centrifugo)", with, headlines, "centrifugo-history"},
		{"Latency from publisher to member (in brackets, the ratio to Bun)", contenders, latencyColumns, "bun"},
		{"Resident memory", contenders, memoryColumns, ""},
	} {
		columns := slices.DeleteFunc(slices.Clone(part.columns), func(c column) bool {
			return !slices.ContainsFunc(results, func(r report.Result) bool { return r.Workload == c.workload })
		})
		heading := []string{"Server"}
		for _, c := range columns {
			heading = append(heading, c.workload+", "+c.unit)
		}
		table := report.Table{Title: part.title, Labels: 1, Rows: [][]string{heading}}
		for _, server := range part.rows {
			if !slices.ContainsFunc(results, func(r report.Result) bool { return r.Server == server.name }) {
				continue
			}
			row := []string{server.label}
			for _, c := range columns {
				runs := results.Of(server.name, c.workload)
				cell := format.median(runs, c.metric)
				if ratio, ok := runs.Ratio(results.Of(part.base, c.workload), c.metric); ok && server.name != part.base {
					cell += fmt.Sprintf(" (%.2f×)", ratio)
				}
				row = append(row, cell)
			}
			table.Add(row...)
		}
		table.Print(b.out)
	}
	format.printNotes(b)
}

func peersPanels(results report.Results) (panels []report.Panel) {
	for _, c := range headlines {
		panel, direction := report.Panel{Title: c.workload, Unit: c.unit + "; less is better"}, 1
		if c.metric == load.CPURate {
			panel.Unit, direction = c.unit+"; more is better", -1
		}
		for _, server := range contenders {
			if value, ok := results.Of(server.name, c.workload).Median(c.metric); ok {
				_, ours := server.server.(stage.Gateway)
				panel.Bars = append(panel.Bars, report.Bar{Label: server.label, Value: value, Highlight: ours})
			}
		}
		slices.SortStableFunc(panel.Bars, func(a, b report.Bar) int { return direction * cmp.Compare(a.Value, b.Value) })
		if len(panel.Bars) > 0 {
			panels = append(panels, panel)
		}
	}
	return panels
}
