package main

import (
	"fmt"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
)

// dialectRows are all costs, so that a ratio above 1 is always in favour of the native protocol.
var dialectRows = []column{
	{"idle", load.MemoryPerConn, "bytes per connection"},
	{"idle", load.Goroutines, "goroutines"},
	{"chat", load.DeliveryCost, "CPU µs per delivery"},
	{"burst-16", load.DeliveryCost, "CPU µs per delivery"},
	{"burst-256", load.DeliveryCost, "CPU µs per delivery"},
	{"trigger", load.MessageCost, "CPU µs per HTTP call"},
}

// printDialects compares some servers' results with those of the one named "native".
func printDialects(b *bench, title string, results report.Results, others ...string) {
	var format cells
	head := []string{"Measure", "native"}
	for _, name := range others {
		head = append(head, name, "Ratio")
	}
	table := report.Table{Title: title, Labels: 1, Rows: [][]string{head}}
	for _, c := range dialectRows {
		native := results.Of("native", c.workload)
		if len(native) == 0 {
			continue
		}
		row := []string{c.workload + ", " + c.unit, format.median(native, c.metric)}
		for _, name := range others {
			other, cell := results.Of(name, c.workload), "–"
			if ratio, ok := other.Ratio(native, c.metric); ok {
				cell = fmt.Sprintf("%.2f×", ratio)
			}
			row = append(row, format.median(other, c.metric), cell)
		}
		table.Add(row...)
	}
	table.Print(b.out)
	format.printNotes(b)
}
