package control

import (
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestAbsencesPoolWhatNodesRemember(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	a := Node{Name: "a", Silent: map[string]time.Time{"b": early, "c": late}}
	b := Node{Name: "b", Silent: map[string]time.Time{"c": early}}
	restarted := Node{Name: "d"}
	for name, c := range map[string]struct {
		nodes            []Node
		present, holders []string
		want             []Absence
	}{
		"only a node that nobody hears":         {nodes: []Node{restarted, a, b}, want: []Absence{{"c", late, false}}},
		"not one that is named as missing":      {nodes: []Node{a, b}, present: []string{"c"}},
		"a holder that shut down":               {nodes: []Node{restarted}, holders: []string{"e"}, want: []Absence{{Name: "e", HoldsCopy: true}}},
		"a holder that nobody has met":          {nodes: []Node{restarted}, holders: []string{""}, want: []Absence{{HoldsCopy: true}}},
		"a holder that only another node knows": {nodes: []Node{restarted, b}, holders: []string{"", "b"}, want: []Absence{{"c", early, true}}},
	} {
		testkit.Equal(t, name, absences(c.nodes, c.present, c.holders), c.want)
	}
}
