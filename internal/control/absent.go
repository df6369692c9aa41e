package control

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/embedded"
	"github.com/roomcast/roomcast/internal/event"
)

// Absence is a node that should be in the cluster and is not. Either it fell silent
// without a goodbye, or it holds a copy of the embedded store.
type Absence struct {
	// Name is empty for a holder that no running node has met.
	Name string
	// LastHeard is zero for a holder that shut down, or that was never heard.
	LastHeard time.Time
	HoldsCopy bool
}

// Absent returns the absences that this node knows of by itself. It never waits.
func (c *Control) Absent() []Absence {
	present := slices.Collect(maps.Values(c.opts.Bus.Peers()))
	return absences([]Node{{Name: c.opts.Bus.Name(), Silent: bushooks.Silent(c.opts.Bus)}}, present, c.holders())
}

func (c *Control) holders() []string {
	if server := embedded.Of(c.opts.Bus); server != nil {
		return server.Holders()
	}
	return nil
}

// absences pools what the nodes remember, since one that started later never heard those that died.
// present names more nodes that are not absent. The result is in the order of names.
func absences(nodes []Node, present, holders []string) (list []Absence) {
	heard, unnamed := map[string]time.Time{}, 0
	for _, name := range holders {
		if name == "" {
			unnamed++
		} else {
			heard[name] = time.Time{}
		}
	}
	for _, n := range nodes {
		for name, at := range n.Silent {
			if at.After(heard[name]) {
				heard[name] = at
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(heard)) {
		if slices.Contains(present, name) || slices.ContainsFunc(nodes, func(n Node) bool { return n.Name == name }) {
			continue
		}
		holds := slices.Contains(holders, name)
		if !holds && unnamed > 0 { // another node knows the name that this one lacks
			holds, unnamed = true, unnamed-1
		}
		list = append(list, Absence{name, heard[name], holds})
	}
	return append(list, slices.Repeat([]Absence{{HoldsCopy: true}}, unnamed)...)
}

// Forget stops expecting an absent node back, and names the nodes that did not confirm it.
func (c *Control) Forget(ctx context.Context, node string) (missing []string, err error) {
	_, absent := c.NodesAndAbsences(ctx, "", 1)
	switch i := slices.IndexFunc(absent, func(a Absence) bool { return a.Name == node }); {
	case i < 0:
		return nil, event.NotFound.Errorf("no node named %q is absent", node)
	case absent[i].HoldsCopy:
		return nil, event.BadRequest.Errorf("node %q holds a copy of the store; start it again, or a new node with its --node-name", node)
	}
	_, missing = c.calls.forget.Ask(ctx, node)
	return missing, nil
}

func (c *Control) forgetHere(_ context.Context, node string) (bool, error) {
	bushooks.ForgetSilent(c.opts.Bus, node)
	return true, nil
}
