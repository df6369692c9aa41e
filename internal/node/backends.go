package node

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/internal/ingest"
	"github.com/roomcast/roomcast/internal/store"
)

// startIngest comes before the ports open, so that the subject has a reader once any node is ready.
func (n *node) startIngest(ctx context.Context) error {
	in := ingest.New(ingest.Options{Store: store.Of(n.bus), Hub: n.hub, Node: uint64(n.bus.ID()), Metrics: n.metrics, Logger: n.log})
	if n.stopIngest = func() {}; !n.NATSIngest {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	err := in.Start(ctx)
	if err == nil {
		n.stopIngest = sync.OnceFunc(in.Stop)
		n.onStop(n.stopIngest)
	}
	return err
}

func (n *node) measureConfirmations() {
	metrics := promauto.With(n.metrics)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "roomcast_confirmations_waiting", Help: "Messages in the cluster that await their confirmation.",
	}, func() float64 { return float64(n.hub.ConfirmationStats().Waiting) })
	settled := func(result string, count func() uint64) {
		metrics.NewCounterFunc(prometheus.CounterOpts{
			Name: "roomcast_confirmations_total", Help: "Waits for a confirmation that this node ended.", ConstLabels: prometheus.Labels{"result": result},
		}, func() float64 { return float64(count()) })
	}
	settled("confirmed", func() uint64 { return n.hub.ConfirmationStats().Confirmed })
	settled("unconfirmed", func() uint64 { return n.hub.ConfirmationStats().Unconfirmed })
}
