package control

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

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
}

// describeNode involves no loop.
func (c *Control) describeNode(context.Context, int) (Node, error) {
	n := Node{
		Name: c.opts.Bus.Name(), Version: c.opts.Version, IOModel: c.opts.Server.Model(), StartedAt: c.started,
		Draining: c.hub.Draining(), Goroutines: runtime.NumGoroutine(), Stats: c.hub.Stats(),
	}
	for _, loop := range c.opts.Server.Loops() {
		n.Loops = append(n.Loops, loop.Load())
	}
	n.PublishRate, n.DeliveryRate = c.hub.Rates()
	return n, nil
}

// Nodes lists the cluster's nodes in the order of their names.
func (c *Control) Nodes(ctx context.Context, after string, limit int) event.Page[Node] {
	nodes, missing := c.calls.nodes.Ask(ctx, 0)
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return n.Name <= after })
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return event.CutPage(nodes, event.PageSize(limit), func(n Node) string { return n.Name }, missing)
}
