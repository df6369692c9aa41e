// Package cluster makes typed calls to every live node, this one included.
//
// Topics are registered before the bus starts. A call is served on a goroutine
// of its own, and a caller waits, so calls are not for loops.
package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bus"
)

// Wait is how long a node usually has to answer before it counts as missing.
const Wait = 2 * time.Second

// Bus is what calls need of a [bus.Bus].
type Bus interface {
	Name() string
	Alone() bool
	Peers() map[bus.NodeID]string
	Ask(bus.Question)
}

// Cluster holds the topics that this node answers.
type Cluster struct {
	ctx    context.Context
	bus    Bus
	topics map[string]func(question []byte, reply func([]byte))
}

// New returns a cluster whose calls end with ctx.
func New(ctx context.Context, b Bus) *Cluster {
	return &Cluster{ctx: ctx, bus: b, topics: map[string]func([]byte, func([]byte)){}}
}

// Handle answers a topic on the bus's receiver, in line with all else that this
// node sends. serve must not wait.
func (c *Cluster) Handle(topic string, serve func(question []byte, reply func([]byte))) {
	c.topics[topic] = serve
}

// Answer is a [bus.Handler]'s. It leaves a topic that only a newer node knows
// unanswered, so that this one is named as missing.
func (c *Cluster) Answer(topic string, question []byte, reply func([]byte)) {
	if serve := c.topics[topic]; serve != nil {
		serve(question, reply)
	}
}

// Call is something that every node can be asked to do. Questions and answers
// cross the bus as gobs, which match fields by name. Nodes of different releases
// meet, so fields may be added; any other change needs a new topic.
type Call[Q, A any] struct {
	bus   Bus
	topic string
	wait  time.Duration
	serve func(context.Context, Q) (A, error)
}

type answerOf[A any] struct {
	Answer A
	Failed bool
}

// Register has serve answer a topic within wait. An error makes the node count as missing.
func Register[Q, A any](c *Cluster, topic string, wait time.Duration, serve func(context.Context, Q) (A, error)) Call[Q, A] {
	call := Call[Q, A]{c.bus, topic, wait, serve}
	c.Handle(topic, func(body []byte, reply func([]byte)) {
		// There are as many of these as there are requests open on the other nodes' admin ports.
		go func() {
			var question Q
			result := answerOf[A]{Failed: true}
			if gob.NewDecoder(bytes.NewReader(body)).Decode(&question) == nil {
				result = call.serveHere(c.ctx, question)
			}
			reply(encodeGob(result))
		}()
	})
	return call
}

func (c Call[Q, A]) serveHere(ctx context.Context, question Q) answerOf[A] {
	ctx, cancel := context.WithTimeout(ctx, c.wait)
	defer cancel()
	answer, err := c.serve(ctx, question)
	return answerOf[A]{answer, err != nil}
}

func encodeGob(value any) []byte {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(value); err != nil {
		panic(err) // only a type can be unfit, never a value
	}
	return encoded.Bytes()
}

// Ask runs the call on every live node. It names the nodes that did not answer within
// the call's wait. If the bus's receiver is stuck, it gives up one more wait and
// a second after this node has answered.
func (c Call[Q, A]) Ask(ctx context.Context, question Q) (answers []A, missing []string) {
	type remote struct {
		name string
		body []byte
	}
	var remotes []remote
	asked := make(chan []string, 1)
	if c.bus.Alone() {
		asked <- nil
	} else {
		c.bus.Ask(bus.Question{
			Topic: c.topic, Body: encodeGob(question), Wait: c.wait,
			Each: func(_ bus.NodeID, name string, body []byte) { remotes = append(remotes, remote{name, body}) },
			Done: func(missing []string) { asked <- missing },
		})
	}
	take := func(name string, result answerOf[A]) {
		if result.Failed {
			missing = append(missing, name)
		} else {
			answers = append(answers, result.Answer)
		}
	}
	// What has been begun on the others is finished here too, even if the caller has gone.
	take(c.bus.Name(), c.serveHere(context.WithoutCancel(ctx), question))
	select {
	case silent := <-asked:
		missing = append(missing, silent...)
		for _, r := range remotes {
			var result answerOf[A]
			err := gob.NewDecoder(bytes.NewReader(r.body)).Decode(&result)
			result.Failed = result.Failed || err != nil
			take(r.name, result)
		}
	case <-time.After(c.wait + time.Second): // the receiver itself is held up
		for _, name := range c.bus.Peers() {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return answers, missing
}
