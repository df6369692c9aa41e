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

type scaleCommand struct {
	series
	Only    []string     `help:"Comparisons to run: ${enum}." enum:"connections,members,rooms,rooms-per-connection,payload,reactors,nodes,nodes-history,tls,compression" placeholder:"NAME"`
	History bool         `help:"Keep history in every comparison, and not only in nodes-history."`
	IOModel poller.Model `help:"I/O model of the gateway." name:"io-model" default:"reactors"`
}

// comparison is two runs that differ in one thing.
type comparison struct {
	name     string
	from, to variant
	metrics  []string
	cores    int
}

type variant struct {
	label    string
	gateway  stage.Gateway
	workload load.Workload
}

var scaleUnits = map[string]string{
	load.ConnectCost:   "CPU µs per connect",
	load.JoinCost:      "CPU µs per join, all at once",
	load.LeaveCost:     "CPU µs per disconnect, all at once",
	load.MemoryPerConn: "resident bytes per connection",
	load.HeapPerConn:   "live heap bytes per connection",
	load.DeliveryCost:  "CPU µs per delivery",
	load.WallRate:      "million deliveries per second",
	load.WireBytes:     "bytes sent per delivery",
	load.BusyMemory:    "MiB in all",
	load.P50:           "p50 ms",
}

// chatting has a crowd publish 1,000 messages a second, which leaves one core
// time to spare in every comparison.
func chatting(crowd load.Crowd) load.Workload {
	return load.Workload{
		Crowd: crowd, Traffic: load.Traffic{Payload: usualPayload, Rate: 1000},
		WarmUp: 400 * time.Millisecond, Duration: 1200 * time.Millisecond,
	}
}

// sizeComparisons grow one thing tenfold.
func sizeComparisons(b *bench) []comparison {
	tenfold := func(name string, n int, vary func(n int) (shown int, w load.Workload), metrics ...string) comparison {
		at := func(n int) variant {
			shown, w := vary(n)
			return variant{label: report.Count(shown), workload: w}
		}
		return comparison{name: name, from: at(n), to: at(10 * n), metrics: metrics}
	}
	return []comparison{
		tenfold("connections", 1500, func(n int) (int, load.Workload) {
			w := chatting(b.roomsOfTen(n))
			w.Rest = time.Second / 2
			return w.Conns, w
		}, load.ConnectCost, load.MemoryPerConn, load.DeliveryCost),
		tenfold("members", 1000, func(n int) (int, load.Workload) {
			w := chatting(b.oneRoom(n))
			w.Rate, w.Watchers, w.MassJoin, w.MassDisconnect = 50_000/n, 5, true, true
			return w.Members, w
		}, load.DeliveryCost, load.JoinCost, load.LeaveCost),
		tenfold("rooms", 500, func(n int) (int, load.Workload) {
			w := chatting(load.Crowd{Conns: b.size(10_000), Rooms: b.size(n), Members: 2})
			w.MassJoin = true
			return w.Rooms, w
		}, load.DeliveryCost, load.JoinCost),
		// The rooms and their sizes stay, and fewer connections fill them.
		tenfold("rooms-per-connection", 10, func(n int) (int, load.Workload) {
			rooms := max(100, b.size(1000))
			w := chatting(load.Crowd{Conns: rooms * 10 / n, Rooms: rooms, Members: 10})
			w.MassJoin = true
			return n, w
		}, load.DeliveryCost, load.JoinCost),
		tenfold("payload", 1000, func(n int) (int, load.Workload) {
			w := chatting(b.roomsOfTen(1000))
			w.Payload = n
			return n, w
		}, load.DeliveryCost),
	}
}

// settingComparisons change the gateway, and keep the workload.
func settingComparisons(b *bench) []comparison {
	compare := func(name, from, to string, before, after stage.Gateway, w load.Workload, metrics ...string) comparison {
		return comparison{name: name, from: variant{from, before, w}, to: variant{to, after, w}, metrics: metrics}
	}
	burst := chatting(b.oneRoom(1000))
	burst.Rate, burst.Window = 0, 16
	reactors := compare("reactors", "1", "2", stage.Gateway{Args: []string{"--reactors", "1"}}, stage.Gateway{Args: []string{"--reactors", "2"}},
		burst, load.WallRate, load.DeliveryCost)
	reactors.cores = 2

	spread := chatting(b.roomsOfTen(1000)) // every room has members on all three nodes
	spread.OneSender = true
	resting := chatting(b.roomsOfTen(3000))
	resting.Rest = time.Second / 2
	prose := chatting(b.roomsOfTen(1000))
	prose.Payload = 1000
	return []comparison{
		reactors,
		compare("nodes", "1", "3", stage.Gateway{}, stage.Gateway{Nodes: 3}, spread, load.DeliveryCost, load.P50, load.BusyMemory),
		compare("nodes-history", "1", "3", stage.Gateway{History: true}, stage.Gateway{History: true, Nodes: 3}, spread, load.DeliveryCost, load.P50, load.BusyMemory),
		compare("tls", "off", "on", stage.Gateway{}, stage.Gateway{TLS: true}, resting, load.ConnectCost, load.MemoryPerConn, load.HeapPerConn, load.DeliveryCost),
		compare("compression", "off", "on", stage.Gateway{}, stage.Gateway{Compression: true}, prose, load.DeliveryCost, load.WireBytes),
	}
}

func (s *scaleCommand) Run(b *bench) error {
	sizes, settings := sizeComparisons(b), settingComparisons(b)
	var trials []trial
	for _, c := range slices.Concat(sizes, settings) {
		if len(s.Only) > 0 && !slices.Contains(s.Only, c.name) {
			continue
		}
		for _, v := range []variant{c.from, c.to} {
			v.gateway.Model, v.gateway.History = string(s.IOModel), v.gateway.History || s.History
			trials = append(trials, trial{
				serverName: v.label, workloadName: c.name, server: v.gateway, workload: v.workload,
				cores: c.cores, measureHeap: slices.Contains(c.metrics, load.HeapPerConn),
			})
		}
	}
	command := "scale --io-model " + string(s.IOModel)
	if s.History {
		command += " --history"
	}
	return s.runAndReport(b, command, trials, func(results report.Results) {
		var format cells
		comparisonTable("At ten times the size (a ratio of 1 is linear growth; for payload, 10 is)", sizes, results, &format).Print(b.out)
		comparisonTable("With one setting changed", settings, results, &format).Print(b.out)
		format.printNotes(b)
	})
}

func comparisonTable(title string, comparisons []comparison, results report.Results, format *cells) *report.Table {
	table := &report.Table{Title: title, Labels: 2, Rows: [][]string{{"Change", "Measure", "Before", "After", "Ratio"}}}
	for _, c := range comparisons {
		before, after := results.Of(c.from.label, c.name), results.Of(c.to.label, c.name)
		if len(before)+len(after) == 0 {
			continue
		}
		change := fmt.Sprintf("%s: %s → %s", c.name, c.from.label, c.to.label)
		for _, metric := range c.metrics {
			ratio := "–"
			if value, ok := after.Ratio(before, metric); ok {
				ratio = fmt.Sprintf("%.2f", value)
			}
			table.Add(change, scaleUnits[metric], format.median(before, metric), format.median(after, metric), ratio)
			change = ""
		}
	}
	return table
}
