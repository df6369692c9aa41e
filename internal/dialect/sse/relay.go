package sse

import (
	"crypto/rand"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/cluster"
)

// relayTopic's question is a batch as it was posted, and its answer is one byte, an outcome.
const relayTopic = "stream batch"

// At most maxForwarding bytes of batches are on their way to other nodes, where each counts as its size plus the overhead.
const maxForwarding, forwardingOverhead = 32 << 20, 1 << 10

// outcome is what became of a batch. Nodes send each other these numbers.
type outcome byte

const (
	unknown   outcome = iota // the stream's node did not answer
	accepted                 // now or before
	busy                     // too much of the batches before it is still waiting
	outOfTurn                // the batch before it has not come
	gone                     // no stream has its key
)

var outcomeNames = [...]string{unknown: "unanswered", accepted: "accepted", busy: "busy", outOfTurn: "out_of_turn", gone: "gone"}

// Relay takes batches to their duplex streams, on whichever node those are. Any goroutine may use it.
type Relay struct {
	bus        *bus.Bus
	batches    [len(outcomeNames)]prometheus.Counter
	forwarding atomic.Int64

	mu      sync.Mutex
	streams map[key]*duplex // this node's
}

// NewRelay must be called before the bus starts.
func NewRelay(b *bus.Bus, nodes *cluster.Cluster, registry prometheus.Registerer) *Relay {
	r := &Relay{bus: b, streams: map[key]*duplex{}}
	batches := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "roomcast_stream_batches_total", Help: "Batches of requests that clients without WebSocket have posted to this node.",
	}, []string{"result"})
	for result, name := range outcomeNames {
		r.batches[result] = batches.WithLabelValues(name)
	}
	nodes.Handle(relayTopic, func(body []byte, reply func([]byte)) {
		if posted, err := parseBatch(body); err == nil {
			r.deliver(posted, func(result outcome) { reply([]byte{byte(result)}) })
		}
	})
	return r
}

func (r *Relay) add(d *duplex) (k key) {
	binary.BigEndian.PutUint64(k[:], uint64(r.bus.ID()))
	_, _ = rand.Read(k[nodeSize:]) // it never fails
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams[k] = d
	return k
}

func (r *Relay) remove(k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.streams, k)
}

// deliver gives a batch to a stream of this node, and never waits.
func (r *Relay) deliver(b batch, done func(outcome)) {
	r.mu.Lock()
	d := r.streams[b.key]
	r.mu.Unlock()
	if d == nil {
		done(gone)
	} else {
		d.transport.Loop().Post(func() { done(d.take(b)) })
	}
}

// send retains a batch and never waits. It calls done from any goroutine, perhaps before it returns.
func (r *Relay) send(b batch, done func(outcome)) {
	counted := func(result outcome) {
		r.batches[result].Inc()
		done(result)
	}
	if node := binary.BigEndian.Uint64(b.key[:]); node == uint64(r.bus.ID()) {
		r.deliver(b, counted)
	} else {
		r.forward(node, b, counted)
	}
}

func (r *Relay) forward(node uint64, b batch, done func(outcome)) {
	cost, result := int64(len(b.body)+forwardingOverhead), unknown
	finish := func([]string) {
		r.forwarding.Add(-cost)
		done(result)
	}
	if r.forwarding.Add(cost)-cost >= maxForwarding {
		finish(nil)
		return
	}
	bushooks.AskOne(r.bus, node, bus.Question{
		Topic: relayTopic, Body: b.body, Wait: cluster.Wait, Done: finish,
		Each: func(_ bus.NodeID, _ string, answer []byte) {
			if len(answer) > 0 && int(answer[0]) < len(outcomeNames) {
				result = outcome(answer[0])
			}
		},
	})
}
