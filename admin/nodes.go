package admin

import (
	"math"
	"time"

	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
)

type node struct {
	Name                string       `json:"name"`
	Version             string       `json:"version"`
	IOModel             poller.Model `json:"io_model"`
	StartedAt           time.Time    `json:"started_at"`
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
		Draining: n.Draining, Connections: n.Stats.Connections, Rooms: n.Stats.Rooms, Goroutines: n.Goroutines,
		Publishes: n.Stats.Stored + n.Stats.Unstored, Deliveries: n.Stats.Deliveries,
		PublishesPerSecond: rounded(n.PublishRate), DeliveriesPerSecond: rounded(n.DeliveryRate), Reactors: reactors,
	}
}

func rounded(figure float64) float64 { return math.Round(figure*1000) / 1000 }

func (a *api) listNodes(c *call) (any, error) {
	return listOf(a.Hub.Nodes(c.workContext(), c.query.Get("after"), c.limit), nodeOf), nil
}

func (a *api) drain(c *call) (any, error) {
	return struct{}{}, a.Hub.AskToDrain(c.workContext(), c.node)
}
