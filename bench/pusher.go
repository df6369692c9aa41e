package main

import (
	"fmt"
	"time"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type pusherCommand struct {
	series
	Workloads []string      `help:"Workloads to run. All but trigger are those of peers." enum:"idle,chat,burst-16,burst-256,trigger" default:"idle,chat,burst-16,burst-256,trigger"`
	Duration  time.Duration `help:"Measured time of a run that has traffic." default:"3s"`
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
		printDialects(b, "Pusher's protocol beside Roomcast's own", results, "pusher")
	})
}
