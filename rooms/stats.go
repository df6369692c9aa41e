package rooms

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/poller"
)

// Stats is a reading of one node. Counters run from its start.
type Stats struct {
	Connections, Rooms int
	// Stored and Unstored count what was published through this node.
	Stored, Unstored, PublishedBytes uint64
	// Deliveries counts copies of messages, and DeliveredBytes all events' bytes.
	Deliveries, DeliveredBytes uint64
	// Dropped counts copies of volatile messages that a member was too slow for.
	Dropped uint64
	// Gaps counts the members told of one, and Repairs the holes in a room's
	// live messages that were referred to the store.
	Gaps, Repairs          uint64
	Recovered, Unrecovered uint64
	// StoreReads counts those made for replays and history.
	StoreReads uint64
	// FanOutBytes wait for the loops, and ArchivedBytes are kept for replays.
	FanOutBytes, ArchivedBytes int64
}

type counters struct {
	stored, unstored, publishedBytes atomic.Uint64
	recovered, unrecovered           atomic.Uint64
	repairs, storeReads              atomic.Uint64

	mu                        sync.Mutex
	sample                    Stats
	sampledAt                 time.Duration
	publishRate, deliveryRate float64
}

func (c *counters) countPublish(size int, stored bool) {
	if c.publishedBytes.Add(uint64(size)); stored {
		c.stored.Add(1)
	} else {
		c.unstored.Add(1)
	}
}

func (c *counters) countResume(recovered bool) {
	if recovered {
		c.recovered.Add(1)
	} else {
		c.unrecovered.Add(1)
	}
}

// Stats involves no loop, so it answers when one is stuck.
func (h *Hub) Stats() Stats {
	c := &h.counts
	s := Stats{
		Connections: h.clients.count(), Rooms: int(h.occupiedRooms.Load()),
		Stored: c.stored.Load(), Unstored: c.unstored.Load(), PublishedBytes: c.publishedBytes.Load(),
		Repairs: c.repairs.Load(), Recovered: c.recovered.Load(), Unrecovered: c.unrecovered.Load(),
		StoreReads: c.storeReads.Load(), ArchivedBytes: h.archived.Load(),
	}
	for _, st := range h.stations {
		s.Deliveries += st.deliveries.Load()
		s.DeliveredBytes += st.deliveredBytes.Load()
		s.Dropped += st.dropped.Load()
		s.Gaps += st.gaps.Load()
		s.FanOutBytes += st.gate.Used()
	}
	return s
}

func (h *Hub) sampleRates() {
	c, s, now := &h.counts, h.Stats(), h.clock()
	c.mu.Lock()
	defer c.mu.Unlock()
	seconds := (now - c.sampledAt).Seconds()
	c.publishRate = float64(s.Stored+s.Unstored-c.sample.Stored-c.sample.Unstored) / seconds
	c.deliveryRate = float64(s.Deliveries-c.sample.Deliveries) / seconds
	c.sample, c.sampledAt = s, now
}

// Node describes a node.
type Node struct {
	Name, Version string
	IOModel       poller.Model
	StartedAt     time.Time
	Draining      bool
	Goroutines    int
	Stats         Stats
	// The rates are for the last second.
	PublishRate, DeliveryRate float64
	// Loops is in the order of their indexes.
	Loops []poller.Load
}

var nodesCall = call[int, Node]{"nodes", callWait, func(h *Hub, _ context.Context, _ int) (Node, error) { return h.describe(), nil }}

// describe involves no loop.
func (h *Hub) describe() Node {
	n := Node{
		Name: h.bus.Name(), Version: h.opts.Version, IOModel: h.opts.Server.Model(), StartedAt: h.started,
		Draining: h.draining.Load(), Goroutines: runtime.NumGoroutine(), Stats: h.Stats(),
	}
	for _, st := range h.stations {
		n.Loops = append(n.Loops, st.loop.Load())
	}
	h.counts.mu.Lock()
	defer h.counts.mu.Unlock()
	n.PublishRate, n.DeliveryRate = h.counts.publishRate, h.counts.deliveryRate
	return n
}

// Nodes lists the cluster's nodes in the order of their names.
func (h *Hub) Nodes(ctx context.Context, after string, limit int) Page[Node] {
	nodes, missing := nodesCall.ask(ctx, h, 0)
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return n.Name <= after })
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return cutPage(nodes, pageSize(limit), func(n Node) string { return n.Name }, missing)
}
