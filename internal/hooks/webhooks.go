package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	userOnline       = "user.online"
	userOffline      = "user.offline"
	roomOccupied     = "room.occupied"
	roomVacated      = "room.vacated"
	messagePublished = "message.published"
	messageEdited    = "message.edited"
	messageDeleted   = "message.deleted"
)

// EventTypes lists the types of webhook.
func EventTypes() []string {
	return []string{userOnline, userOffline, roomOccupied, roomVacated, messageUnconfirmed, messageEdited, messageDeleted, messagePublished}
}

const (
	// deliverTimeout is the most that bus.Work allows a job.
	deliverTimeout = 5 * time.Second
	maxDelivering  = 16
	// The wait between attempts doubles from firstRetry to lastRetry.
	firstRetry  = time.Second
	lastRetry   = 30 * time.Second
	giveUpAfter = 24 * time.Hour
)

// job is a webhook in the queue, and so a stored format.
type job struct {
	ID string `json:"id"`
	// Time is the event's, in Unix milliseconds.
	Time int64  `json:"time"`
	Type string `json:"type"`
	// Data is JSON, kept as bytes so that no encoder rewrites a message.
	Data []byte `json:"-"`
	// Packed counts the bytes at the end of the encoded job that are base64 in Data.
	Packed int `json:"packed,omitempty"`
	// Stored names the message whose text Data has, if Data does not.
	Stored *event.Text `json:"stored,omitempty"`
}

// encode writes a line of JSON with the other fields, and then the raw data. As a JSON field
// the data would be in base64 and grow by a third, so the largest message would no longer fit
// the bus.
func (j job) encode() []byte {
	j.Data, j.Packed = packBytes(j.Data)
	head, _ := json.Marshal(j) // strings cannot fail
	return slices.Concat(head, []byte("\n"), j.Data)
}

func decodeJob(encoded []byte) (j job, err error) {
	head, data, _ := bytes.Cut(encoded, []byte("\n"))
	err = json.Unmarshal(head, &j)
	j.Data = unpackBytes(data, j.Packed)
	return j, err
}

func (j job) body() []byte {
	timestamp := time.UnixMilli(j.Time).UTC().Format("2006-01-02T15:04:05.000Z")
	return fmt.Appendf(nil, `{"type":%q,"timestamp":%q,"data":%s}`, j.Type, timestamp, j.Data)
}

// Webhooks queues events in the store, from which any node delivers them.
type Webhooks struct {
	bus      *bus.Bus
	endpoint endpoint
	types    []string
	pusher   func() *pusherwire.App // nil unless its webhooks are wanted
	log      *slog.Logger
	outdated func(ctx context.Context, t event.Text, exact bool) (bool, error)

	attempts            *prometheus.CounterVec
	dropped             prometheus.Counter
	backlog             prometheus.Gauge
	logFailure, logDrop rate.Sometimes
}

// NewWebhooks sends the events of some types. The bus needs its option Jobs.
func NewWebhooks(opts Options, b *bus.Bus, types []string) *Webhooks {
	metrics := promauto.With(opts.Metrics)
	return &Webhooks{
		bus: b, endpoint: newEndpoint(opts, maxDelivering), types: types, log: opts.Logger,
		attempts:   results(opts.Metrics, "roomcast_webhook_attempts_total", "Attempts to deliver a webhook.", "delivered", "failed"),
		dropped:    metrics.NewCounter(prometheus.CounterOpts{Name: "roomcast_webhooks_dropped_total", Help: "Webhooks that were dropped because the queue was full or they were too old."}),
		backlog:    metrics.NewGauge(prometheus.GaugeOpts{Name: "roomcast_webhook_backlog", Help: "Webhooks that the cluster has yet to deliver."}),
		logFailure: rate.Sometimes{Interval: 10 * time.Second}, logDrop: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// Redirect gives later attempts another URL and other secrets, also for webhooks that are waiting.
func (w *Webhooks) Redirect(opts Options) { w.endpoint.redirect(opts) }

func (w *Webhooks) wants(types ...string) bool {
	return slices.ContainsFunc(types, func(t string) bool { return slices.Contains(w.types, t) })
}

// NeedsPresence says whether the hub must track which users are online and which rooms are
// occupied.
func (w *Webhooks) NeedsPresence() bool {
	return w.wants(userOnline, userOffline, roomOccupied, roomVacated, channelOccupied)
}

// Run delivers webhooks until ctx ends. The hub must be prepared. A user or room is reported
// as gone once it has been gone for the duration grace.
func (w *Webhooks) Run(ctx context.Context, tracker *presence.Tracker, grace time.Duration) {
	defer w.endpoint.client.CloseIdleConnections()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { w.bus.Work(ctx, maxDelivering, w.deliver) })
	if w.NeedsPresence() {
		running.Go(func() { w.runElection(ctx, tracker, grace) })
	}
	for flow.Sleep(ctx, 2*time.Second) {
		if count, err := w.bus.Backlog(ctx); err == nil {
			w.backlog.Set(float64(count))
		}
	}
}

// enqueue drops a job that the queue has no room for, so that a backend that is
// down never stops the chat.
func (w *Webhooks) enqueue(j job, done func(error)) {
	finish := func(err error) {
		if errors.Is(err, bus.ErrFull) {
			w.drop(j, "the queue is full")
			err = nil
		}
		done(err)
	}
	put := w.bus.Enqueue
	if isPushers(j.Type) {
		put = store.Of(w.bus).EnqueueGuarded // the first release would post it to --webhook-url
	}
	if err := put(j.ID, j.encode(), finish); err != nil {
		finish(err)
	}
}

func (w *Webhooks) drop(j job, cause string) {
	w.dropped.Inc()
	w.logDrop.Do(func() { w.log.Error("dropped a webhook", "type", j.Type, "id", j.ID, "cause", cause) })
}

func (w *Webhooks) post(ctx context.Context, j job) (status int, err error) {
	if isPushers(j.Type) {
		return w.postPushers(ctx, j)
	}
	status, _, err = w.endpoint.post(ctx, j.ID, j.body())
	return status, err
}

func (w *Webhooks) deliver(encoded []byte, attempt int) (retryIn time.Duration) {
	j, err := decodeJob(encoded)
	if err != nil {
		w.drop(j, err.Error())
		return 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), deliverTimeout)
	defer cancel()
	if w.redactIfOutdated(ctx, &j) != nil {
		return firstRetry // the store does not answer
	}
	status, err := w.post(ctx, j)
	if status/100 == 2 {
		w.attempts.WithLabelValues("delivered").Inc()
		return 0
	}
	if err == nil {
		err = unexpected(status)
	}
	w.attempts.WithLabelValues("failed").Inc()
	if time.Since(time.UnixMilli(j.Time)) > giveUpAfter {
		w.drop(j, err.Error())
		return 0
	}
	w.logFailure.Do(func() {
		w.log.Warn("a webhook failed, and will be tried again", "type", j.Type, "id", j.ID, "cause", err)
	})
	wait := min(firstRetry<<min(attempt-1, 10), lastRetry)
	return wait/2 + rand.N(wait/2)
}
