package main

import (
	"fmt"
	"time"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type sseCommand struct {
	series
	Workloads []string      `help:"Workloads to run, which are those of peers." enum:"idle,chat,burst-16,burst-256" default:"idle,chat,burst-16,burst-256"`
	Duration  time.Duration `help:"Measured time of a run that has traffic." default:"3s"`
}

func (s *sseCommand) Run(b *bench) error {
	if s.Duration < quickDuration {
		return fmt.Errorf("--duration must be at least %s", quickDuration)
	}
	workloads := (&peersCommand{Duration: s.Duration}).workloads(b)
	var trials []trial
	for _, name := range s.Workloads {
		trials = append(trials,
			trial{serverName: "native", workloadName: name, server: stage.Gateway{}, workload: workloads[name]},
			trial{serverName: "listening", workloadName: name, server: stage.Streams{}, workload: workloads[name]},
			trial{serverName: "duplex", workloadName: name, server: stage.Streams{Duplex: true}, workload: workloads[name]})
	}
	return s.runAndReport(b, "sse", trials, func(results report.Results) {
		printDialects(b, "Server-Sent Events beside WebSocket", results, "listening", "duplex")
	})
}
