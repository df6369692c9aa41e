package report

import (
	"encoding/xml"
	"slices"
	"testing"
)

func runs(values ...float64) (rs Results) {
	for round, value := range values {
		rs = append(rs, Result{Round: Count(round), Metrics: map[string]float64{"cost": value}})
	}
	return rs
}

func TestRatioPairsRunsOfOneRound(t *testing.T) {
	// The ratio of the medians would be 1.
	ours, base := runs(2, 40, 20), runs(1, 20, 40)
	if ratio, ok := ours.Ratio(base, "cost"); !ok || ratio != 2 {
		t.Errorf("ratio is %v, %v", ratio, ok)
	}
	if value, ok := runs(9, 1, 2, 4).Median("cost"); !ok || value != 3 {
		t.Errorf("median is %v, %v", value, ok)
	}
}

func TestOneFailedRunLeavesNoFigure(t *testing.T) {
	spoiled := append(runs(1, 2), Result{Round: "2", Error: "lost"})
	_, median := spoiled.Median("cost")
	_, ratio := runs(1, 2, 3).Ratio(spoiled, "cost")
	if median || ratio {
		t.Errorf("has a median: %v; has a ratio: %v", median, ratio)
	}
}

func TestFigure(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.1234: "0.123", 1.234: "1.23", 9.999: "10.0", 99.99: "100", 1002003.4: "1,002,003", -1500: "-1,500",
	} {
		if got := Figure(value); got != want {
			t.Errorf("%v shows as %s, want %s", value, got, want)
		}
	}
}

func TestChartIsToScale(t *testing.T) {
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(Chart("a & b", []Panel{{Bars: []Bar{{Label: "<a>", Value: 10}, {Label: "b", Value: 5}}}}), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Bars) != 2 || svg.Bars[0].Width != 2*svg.Bars[1].Width || !slices.Contains(svg.Texts, "<a>") {
		t.Errorf("drew %+v", svg)
	}
}
