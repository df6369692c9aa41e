// Package ingest publishes the batches that backends send to a subject of an external NATS.
//
// NATS keeps a sender's order only on the way to one subscriber. So one node at a time reads
// the subject: the one that holds a lease in the store. One goroutine holds or watches that
// lease, and on its holder a second publishes what has been read.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/store"
)

// Format is that of the REST API's batches. Package admin sets it, since all that it exports is public.
var Format struct {
	Parse func(body []byte) ([]hub.Publication, error)
	// Results and Problem make the answers.
	Results func([]hub.Result) []byte
	Problem func(error) []byte
}

// Options configures [New].
type Options struct {
	Store *store.Store
	Hub   *hub.Hub
	// Node is the id of this run on the bus.
	Node    uint64
	Metrics prometheus.Registerer
	Logger  *slog.Logger
}

// Ingest is one node's part in reading the subject.
type Ingest struct {
	Options
	bodies   *prometheus.CounterVec
	refused  prometheus.Counter
	queued   atomic.Int64 // the charge for the bodies that wait
	logBad   rate.Sometimes
	logDrop  rate.Sometimes
	reader   atomic.Pointer[reader] // nil unless this node holds the lease
	leaving  atomic.Bool
	election election

	stopProbes func()
	cancel     context.CancelFunc
	running    sync.WaitGroup
}

// New registers the metrics, and reads nothing until [Ingest.Start].
func New(opts Options) *Ingest {
	in := &Ingest{Options: opts, logBad: rate.Sometimes{Interval: time.Second, First: 10}, logDrop: rate.Sometimes{Interval: 10 * time.Second}}
	in.registerMetrics()
	return in
}

// Start returns once this node or another reads the subject. ctx bounds only that wait. The hub must be prepared.
func (in *Ingest) Start(ctx context.Context) error {
	for _, step := range []func() error{
		func() error { return in.Store.PrepareIngest(ctx, in.Node) },
		func() (err error) {
			in.stopProbes, err = in.Store.AnswerProbes(in.Node, in.answerProbe)
			return err
		},
		func() error { return in.elect(ctx) },
	} {
		for err := step(); err != nil; err = step() {
			if !errors.Is(err, store.ErrUnavailable) || !flow.Sleep(ctx, probeInterval) {
				return fmt.Errorf("--nats-ingest: %w", err)
			}
		}
	}
	ctx, in.cancel = context.WithCancel(context.WithoutCancel(ctx))
	in.running.Go(func() { in.runElection(ctx) })
	return nil
}

// The values of the label "result".
const accepted, invalid, dropped = "accepted", "invalid", "dropped"

func (in *Ingest) registerMetrics() {
	metrics := promauto.With(in.Metrics)
	in.bodies = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "roomcast_ingest_bodies_total", Help: "Bodies that this node took from the NATS subject for ingest.",
	}, []string{"result"})
	for _, result := range []string{accepted, invalid, dropped} {
		in.bodies.WithLabelValues(result)
	}
	in.refused = metrics.NewCounter(prometheus.CounterOpts{
		Name: "roomcast_ingest_refused_messages_total", Help: "Messages of accepted bodies whose result was an error.",
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "roomcast_ingest_queue_bytes", Help: "Bytes of the bodies that wait to be published.",
	}, func() float64 { return float64(in.queued.Load()) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "roomcast_ingest_reading", Help: "1 on the node that reads the NATS subject for ingest.",
	}, func() float64 {
		if in.reader.Load() == nil {
			return 0
		}
		return 1
	})
}

// Stop hands the subject over to another node, and publishes what this one has read.
func (in *Ingest) Stop() {
	in.cancel()
	in.running.Wait()
	if r := in.reader.Load(); r != nil {
		r.awaitSuccessor()
		r.finish()
	}
	in.stopProbes()
}
