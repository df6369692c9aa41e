package admin

import (
	"cmp"
	"math"
	"time"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
)

type node struct {
	Name                string       `json:"name"`
	Version             string       `json:"version"`
	IOModel             poller.Model `json:"io_model"`
	StartedAt           time.Time    `json:"started_at"`
	UptimeMS            int64        `json:"uptime_ms"`
	Status              string       `json:"status,omitempty"`
	Draining            bool         `json:"draining"`
	Connections         int          `json:"connections"`
	Rooms               int          `json:"rooms"`
	Goroutines          int          `json:"goroutines"`
	Publishes           uint64       `json:"publishes"`
	Deliveries          uint64       `json:"deliveries"`
	PublishesPerSecond  float64      `json:"publishes_per_second"`
	DeliveriesPerSecond float64      `json:"deliveries_per_second"`
	Reactors            []reactor    `json:"reactors"`
}

type reactor struct {
	Connections int     `json:"connections"`
	Busy        float64 `json:"busy"`
	LagMS       float64 `json:"lag_ms"`
}

func nodeOf(n rooms.Node) node {
	reactors := make([]reactor, len(n.Loops))
	for i, load := range n.Loops {
		reactors[i] = reactor{load.Connections, rounded(load.Busy), rounded(load.Lag.Seconds() * 1000)}
	}
	return node{
		Name: n.Name, Version: n.Version, IOModel: n.IOModel, StartedAt: n.StartedAt.UTC().Truncate(time.Millisecond),
		UptimeMS: cmp.Or(n.Uptime, max(0, time.Since(n.StartedAt))).Milliseconds(), Status: n.Status,
		Draining: n.Draining, Connections: n.Stats.Connections, Rooms: n.Stats.Rooms, Goroutines: n.Goroutines,
		Publishes: n.Stats.Stored + n.Stats.Unstored, Deliveries: n.Stats.Deliveries,
		PublishesPerSecond: rounded(n.PublishRate), DeliveriesPerSecond: rounded(n.DeliveryRate), Reactors: reactors,
	}
}

func rounded(figure float64) float64 { return math.Round(figure*1000) / 1000 }

type absentNode struct {
	Name      string    `json:"name,omitempty"`
	LastHeard time.Time `json:"last_heard_at,omitzero"`
	HoldsCopy bool      `json:"holds_copy"`
}

func (a *api) listNodes(c *call) (any, error) {
	page, absences := (*control.Control)(a.Hub).NodesAndAbsences(c.workContext(), c.query.Get("after"), c.limit)
	var absent []absentNode
	for _, n := range absences {
		absent = append(absent, absentNode{n.Name, n.LastHeard.UTC().Truncate(time.Millisecond), n.HoldsCopy})
	}
	return struct {
		list[node]
		AbsentNodes []absentNode `json:"absent_nodes,omitempty"`
	}{listOf(page, nodeOf), absent}, nil
}

func (a *api) forgetNode(c *call) (any, error) {
	missing, err := (*control.Control)(a.Hub).Forget(c.workContext(), c.node)
	return missingNodes{missing}, err
}

func (a *api) drain(c *call) (any, error) {
	return struct{}{}, a.Hub.AskToDrain(c.workContext(), c.node)
}
