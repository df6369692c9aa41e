// Package report keeps the results of runs, and turns them into Markdown tables
// and SVG charts. It starts no goroutine.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

// Result is one run of one workload on one server. A file holds one a line.
type Result struct {
	Command string `json:"command"`
	// Setting describes the machine, and how the run used it.
	Setting string `json:"setting"`
	// Round is the same for runs that were interleaved, and so can be compared.
	Round    string             `json:"round"`
	Server   string             `json:"server"`
	Workload string             `json:"workload"`
	Metrics  map[string]float64 `json:"metrics,omitempty"`
	Error    string             `json:"error,omitempty"`
}

// Results are in the order in which they were taken.
type Results []Result

// Read returns the results of one command.
func Read(r io.Reader, command string) (results Results, err error) {
	for decoder, n := json.NewDecoder(r), 1; decoder.More(); n++ {
		var result Result
		if err := decoder.Decode(&result); err != nil {
			return nil, fmt.Errorf("result %d: %w", n, err)
		}
		if result.Command == command {
			results = append(results, result)
		}
	}
	return results, nil
}

// Of selects one server's runs of one workload.
func (rs Results) Of(server, workload string) Results {
	return rs.where(func(r Result) bool { return r.Server == server && r.Workload == workload })
}

// Failures selects the runs that failed.
func (rs Results) Failures() Results { return rs.where(func(r Result) bool { return r.Error != "" }) }

func (rs Results) where(wanted func(Result) bool) Results {
	return slices.DeleteFunc(slices.Clone(rs), func(r Result) bool { return !wanted(r) })
}

// Distinct lists the values of one field, in order of appearance.
func (rs Results) Distinct(field func(Result) string) (values []string) {
	for _, r := range rs {
		if !slices.Contains(values, field(r)) {
			values = append(values, field(r))
		}
	}
	return values
}

// Median has no value if any run failed, so that good runs cannot hide a bad one.
func (rs Results) Median(metric string) (value float64, ok bool) {
	var values []float64
	for _, r := range rs {
		if r.Error != "" {
			return 0, false
		}
		if value, measured := r.Metrics[metric]; measured {
			values = append(values, value)
		}
	}
	return median(values)
}

// Ratio divides each run by the base's run of the same round, and returns the
// median. The machine's drift between rounds cancels out that way.
func (rs Results) Ratio(base Results, metric string) (value float64, ok bool) {
	var ratios []float64
	for _, r := range rs {
		for _, b := range base {
			if r.Error != "" || b.Error != "" {
				return 0, false
			}
			if value, measured := r.Metrics[metric]; measured && r.Round == b.Round && b.Metrics[metric] > 0 {
				ratios = append(ratios, value/b.Metrics[metric])
			}
		}
	}
	return median(ratios)
}

func median(values []float64) (value float64, ok bool) {
	if len(values) == 0 {
		return 0, false
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2, true
}
