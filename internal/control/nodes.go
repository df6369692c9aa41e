package control

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/poller"
)

// Node describes a node.
type Node struct {
	Name, Version string
	IOModel       poller.Model
	StartedAt     time.Time
	Draining      bool
	Goroutines    int
	Stats         hub.Stats
	// The rates are for the last second.
	PublishRate, DeliveryRate float64
	// Loops is in the order of their indexes.
	Loops []poller.Load

	// A node of the first release leaves the rest empty.

	// Status is that of /readyz.
	Status string
	// Uptime is by the node's own clock, and read together with Stats.
	Uptime time.Duration
	// Silent has the nodes that this one stopped hearing without a goodbye, and when it last heard each.
	Silent map[string]time.Time
}

// describeNode involves no loop.
func (c *Control) describeNode(context.Context, int) (Node, error) {
	n := Node{
		Name: c.opts.Bus.Name(), Version: c.opts.Version, IOModel: c.opts.Server.Model(), StartedAt: c.started,
		Draining: c.hub.Draining(), Goroutines: runtime.NumGoroutine(), Stats: c.hub.Stats(),
		Status: c.Status(), Uptime: time.Since(c.started), Silent: bushooks.Silent(c.opts.Bus),
	}
	for _, loop := range c.opts.Server.Loops() {
		n.Loops = append(n.Loops, loop.Load())
	}
	n.PublishRate, n.DeliveryRate = c.hub.Rates()
	return n, nil
}

// Nodes lists the cluster's nodes in the order of their names.
func (c *Control) Nodes(ctx context.Context, after string, limit int) event.Page[Node] {
	page, _ := c.NodesAndAbsences(ctx, after, limit)
	return page
}

// NodesAndAbsences is Nodes, and all the nodes that should be there too.
func (c *Control) NodesAndAbsences(ctx context.Context, after string, limit int) (event.Page[Node], []Absence) {
	nodes, missing := c.calls.nodes.Ask(ctx, 0)
	absent := absences(nodes, missing, c.holders())
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return n.Name <= after })
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return event.CutPage(nodes, event.PageSize(limit), func(n Node) string { return n.Name }, missing), absent
}
