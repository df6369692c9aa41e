package ingest

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/hub"
)

const (
	// maxQueued bounds the bodies that wait, each charged its bytes and bodyCharge.
	maxQueued, bodyCharge = 64 << 20, 256
	// maxRun is about how many messages are published together, so that small bodies share the waits for the store.
	maxRun = 1000
	// runTimeout is that of a batch in the REST API.
	runTimeout = 90 * time.Second
)

var errQueueFull = event.Unavailable.Errorf("the gateway has more to publish than it can; this batch was not published")

type body struct {
	text    []byte
	replyTo string // empty unless it is a request
	readAt  time.Time
}

func (b body) charge() int64 { return int64(len(b.text) + len(b.replyTo) + bodyCharge) }

// permit is what a write of the lease allows. On another connection, the lease may have been taken meanwhile.
type permit struct {
	until      time.Time
	connection uint64
}

// reader reads the subject, from when this node takes the lease until it loses it.
type reader struct {
	*Ingest
	queue  *flow.Queue[body]
	permit atomic.Pointer[permit]

	farewell     farewell
	unsubscribe  func()
	unsubscribed chan struct{}
	abort        context.CancelFunc
	finished     chan struct{}
}

func (in *Ingest) startReader(group, predecessor uint64) (*reader, error) {
	r := &reader{Ingest: in, queue: flow.NewQueue[body](), unsubscribed: make(chan struct{}), finished: make(chan struct{})}
	r.permit.Store(new(permit))
	stop, err := in.Store.ReadIngest(group, r.take)
	if err != nil {
		return nil, err
	}
	r.unsubscribe = sync.OnceFunc(func() {
		stop()
		close(r.unsubscribed)
	})
	var ctx context.Context
	ctx, r.abort = context.WithCancel(context.Background())
	go func() {
		defer close(r.finished)
		var o overlap
		if predecessor != 0 {
			o = r.takeOverFrom(ctx, predecessor)
		}
		r.queue.Serve(r.unsubscribed, func(bodies []body) {
			for bodies = r.skipOverlap(o, bodies); len(bodies) > 0; {
				bodies = r.publishRun(ctx, bodies)
			}
		})
	}()
	return r, nil
}

// finish publishes what has been read, for as long as the lease lasts.
func (r *reader) finish() {
	r.unsubscribe()
	select {
	case <-r.finished:
	case <-time.After(time.Until(r.permit.Load().until)):
	}
	r.abandon()
}

// abandon drops what has been read.
func (r *reader) abandon() {
	r.abort()
	r.unsubscribe()
	<-r.finished
}

func (r *reader) mayPublish() bool {
	p := r.permit.Load()
	return time.Now().Before(p.until) && p.connection == r.Store.RequestsConnection()
}

// take must not wait, or nats.go would drop bodies without an answer.
func (r *reader) take(text []byte, replyTo string) {
	b := body{text, replyTo, time.Now()}
	r.farewell.note(b)
	if r.queued.Add(b.charge()) <= maxQueued {
		r.queue.Put(b)
		return
	}
	r.queued.Add(-b.charge())
	r.drop(1, "too many are waiting")
	r.answer(replyTo, func() []byte { return Format.Problem(errQueueFull) })
}

func (r *reader) drop(count int, cause string) {
	r.bodies.WithLabelValues(dropped).Add(float64(count))
	r.logDrop.Do(func() { r.Logger.Error("dropped batches that were sent over NATS", "cause", cause) })
}

// publishRun publishes the first of some bodies as one batch, and returns the others.
func (r *reader) publishRun(ctx context.Context, bodies []body) (rest []body) {
	for !r.mayPublish() && flow.Sleep(ctx, probeInterval/5) {
		continue
	}
	if ctx.Err() != nil {
		// They get no answer, because the next holder may have read them too.
		r.release(bodies)
		r.drop(len(bodies), "this node no longer holds the lease")
		return nil
	}
	type part struct {
		replyTo string
		size    int
	}
	var run []hub.Publication
	var parts []part
	for rest = bodies; len(rest) > 0 && len(run) < maxRun; rest = rest[1:] {
		batch, err := Format.Parse(rest[0].text)
		if err != nil {
			r.bodies.WithLabelValues(invalid).Inc()
			r.logBad.Do(func() { r.Logger.Warn("refused a batch that was sent over NATS", "cause", err) })
			r.answer(rest[0].replyTo, func() []byte { return Format.Problem(err) })
			continue
		}
		run, parts = append(run, batch...), append(parts, part{rest[0].replyTo, len(batch)})
	}
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	results := r.Hub.PublishAll(ctx, run)
	r.release(bodies[:len(bodies)-len(rest)])
	r.bodies.WithLabelValues(accepted).Add(float64(len(parts)))
	r.countRefusals(results)
	for _, p := range parts {
		r.answer(p.replyTo, func() []byte { return Format.Results(results[:p.size]) })
		results = results[p.size:]
	}
	return rest
}

func (r *reader) release(bodies []body) {
	for i, b := range bodies {
		r.queued.Add(-b.charge())
		bodies[i] = body{}
	}
}

func (r *reader) countRefusals(results []hub.Result) {
	var first error
	for _, result := range results {
		if result.Err != nil {
			first = cmp.Or(first, result.Err)
			r.refused.Inc()
		}
	}
	if first != nil {
		r.logBad.Do(func() { r.Logger.Warn("refused a message that was sent over NATS", "cause", first) })
	}
}

func (r *reader) answer(replyTo string, encode func() []byte) {
	if replyTo == "" {
		return
	}
	if err := r.Store.Answer(replyTo, encode()); err != nil {
		_ = r.Store.Answer(replyTo, Format.Problem(event.Internal.Errorf("the batch was handled, but its results cannot be sent: %s", err)))
	}
}
