package main

import (
	"fmt"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type pusherCommand struct {
	series
	Workloads []string      `help:"Workloads to run. All but trigger are those of peers." enum:"idle,chat,burst-16,burst-256,trigger" default:"idle,chat,burst-16,burst-256,trigger"`
	Duration  time.Duration `help:"Measured time of a run that has traffic." default:"3s"`
}

// pusherRows are all costs, so that a ratio above 1 is always against Pusher's protocol.
var pusherRows = []column{
	{"idle", load.MemoryPerConn, "bytes per connection"},
	{"idle", load.Goroutines, "goroutines"},
	{"chat", load.DeliveryCost, "CPU µs per delivery"},
	{"burst-16", load.DeliveryCost, "CPU µs per delivery"},
	{"burst-256", load.DeliveryCost, "CPU µs per delivery"},
	{"trigger", load.MessageCost, "CPU µs per HTTP call"},
}

func (p *pusherCommand) Run(b *bench) error {
	if p.Duration < quickDuration {
		return fmt.Errorf("--duration must be at least %s", quickDuration)
	}
	workloads := (&peersCommand{Duration: p.Duration}).workloads(b)
	chat := workloads["chat"]
	chat.OneSender = true // the ledger needs that where senders get nothing back
	workloads["chat"] = chat
	workloads["trigger"] = (&serviceCommand{Rate: 1500, Duration: p.Duration}).workloads(b)["inbox"]
	var trials []trial
	for _, name := range p.Workloads {
		trials = append(trials,
			trial{serverName: "native", workloadName: name, server: stage.Dialects{}, workload: workloads[name]},
			trial{serverName: "pusher", workloadName: name, server: stage.Dialects{Pusher: true}, workload: workloads[name]})
	}
	return p.runAndReport(b, "pusher", trials, func(results report.Results) {
		var format cells
		table := report.Table{Title: "Pusher's protocol beside Roomcast's own", Labels: 1, Rows: [][]string{{"Measure", "native", "pusher", "Ratio"}}}
		for _, c := range pusherRows {
			native, pusher := results.Of("native", c.workload), results.Of("pusher", c.workload)
			if len(native)+len(pusher) == 0 {
				continue
			}
			cell := "–"
			if ratio, ok := pusher.Ratio(native, c.metric); ok {
				cell = fmt.Sprintf("%.2f×", ratio)
			}
			table.Add(c.workload+", "+c.unit, format.median(native, c.metric), format.median(pusher, c.metric), cell)
		}
		table.Print(b.out)
		format.printNotes(b)
	})
}
