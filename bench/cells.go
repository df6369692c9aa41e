package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
)

// cells formats medians, and remembers which footnotes they need.
type cells struct{ notes []string }

const (
	generatorNote = "† The generator set the pace, so the server could do better."
	saturatedNote = "‡ The server used all of a core, so this includes queueing."
	saturatedLoad = 0.95
)

func (c *cells) median(runs report.Results, metric string) string {
	value, ok := runs.Median(metric)
	switch {
	case len(runs.Failures()) > 0:
		return "failed"
	case !ok:
		return "–"
	case metric == load.Goroutines:
		return report.Count(int(value))
	}
	latency := metric == load.P50 || metric == load.P99
	if bound, _ := runs.Median(load.GeneratorBound); bound >= 0.5 && (latency || metric == load.WallRate || metric == load.ConnectRate) {
		return report.Figure(value) + c.mark(generatorNote)
	}
	if used, _ := runs.Median(load.ServerLoad); used >= saturatedLoad && latency {
		return report.Figure(value) + c.mark(saturatedNote)
	}
	return report.Figure(value)
}

func (c *cells) mark(note string) string {
	if !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
	sign, _, _ := strings.Cut(note, " ")
	return sign
}

func (c *cells) printNotes(b *bench) {
	for _, note := range c.notes {
		fmt.Fprintf(b.out, "%s\n\n", note)
	}
}
