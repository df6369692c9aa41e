package sse

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/flow"
)

// relayTopic's question is a batch as it was posted, and its answer is one byte, an outcome.
const relayTopic = "stream batch"

// outcome is what became of a batch. Nodes send each other these numbers.
type outcome byte

const (
	unknown   outcome = iota // the stream's node did not answer
	accepted                 // now or before
	busy                     // the batch before it is still waiting
	outOfTurn                // the batch before it has not come
	gone                     // no stream has its key
)

// Relay takes batches to their duplex streams, on whichever node those are. Any goroutine may use it.
type Relay struct {
	bus *bus.Bus

	mu      sync.Mutex
	streams map[key]*duplex // this node's
}

// NewRelay must be called before the bus starts.
func NewRelay(b *bus.Bus, nodes *cluster.Cluster) *Relay {
	r := &Relay{bus: b, streams: map[key]*duplex{}}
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

// send waits for the outcome of a batch, which was parsed from body.
func (r *Relay) send(ctx context.Context, b batch, body []byte) outcome {
	ctx, cancel := context.WithTimeout(ctx, 2*cluster.Wait)
	defer cancel()
	result, _ := flow.Result(ctx, func(done func(outcome, error)) {
		node := binary.BigEndian.Uint64(b.key[:])
		if node == uint64(r.bus.ID()) {
			r.deliver(b, func(result outcome) { done(result, nil) })
			return
		}
		answered := unknown
		bushooks.AskOne(r.bus, node, bus.Question{
			Topic: relayTopic, Body: body, Wait: cluster.Wait,
			Each: func(_ bus.NodeID, _ string, answer []byte) {
				if len(answer) > 0 {
					answered = outcome(answer[0])
				}
			},
			Done: func([]string) { done(answered, nil) },
		})
	})
	return result
}
