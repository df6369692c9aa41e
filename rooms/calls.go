package rooms

import (
	"bytes"
	"context"
	"encoding/gob"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bus"
)

// callWait is how long a node has to answer before it counts as missing.
const callWait = 2 * time.Second

const snapshotTopic = "presence"

// call is something that every node can be asked to do. Questions and answers
// cross the bus as gobs, which match fields by name. Nodes of different releases
// meet, so fields may be added; any other change needs a new topic.
type call[Q, A any] struct {
	topic string
	wait  time.Duration
	// serve runs on a goroutine of its own. An error makes the node count as missing.
	serve func(*Hub, context.Context, Q) (A, error)
}

type answerOf[A any] struct {
	Answer A
	Failed bool
}

func (h *Hub) registerTopics() {
	h.topics = map[string]func([]byte, func([]byte)){snapshotTopic: h.answerSnapshot}
	for _, c := range []interface{ register(*Hub) }{
		nodesCall, drainCall, roomsCall, roomUsersCall, connectionsCall,
		directCall, kickCall, seatCall, bansCall, paceCall,
	} {
		c.register(h)
	}
}

// answer leaves a topic that only a newer node knows unanswered, so that this
// one is named as missing.
func (h *Hub) answer(topic string, question []byte, reply func([]byte)) {
	if serve := h.topics[topic]; serve != nil {
		serve(question, reply)
	}
}

func (c call[Q, A]) register(h *Hub) {
	h.topics[c.topic] = func(body []byte, reply func([]byte)) {
		// There are as many of these as there are requests open on the other nodes' admin ports.
		go func() {
			var question Q
			result := answerOf[A]{Failed: true}
			if gob.NewDecoder(bytes.NewReader(body)).Decode(&question) == nil {
				result = c.serveHere(h.ctx, h, question)
			}
			reply(encodeGob(result))
		}()
	}
}

func (c call[Q, A]) serveHere(ctx context.Context, h *Hub, question Q) answerOf[A] {
	ctx, cancel := context.WithTimeout(ctx, c.wait)
	defer cancel()
	answer, err := c.serve(h, ctx, question)
	return answerOf[A]{answer, err != nil}
}

func encodeGob(value any) []byte {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(value); err != nil {
		panic(err) // only a type can be unfit, never a value
	}
	return encoded.Bytes()
}

// ask runs the call on every live node, this one included. It takes no longer
// than the call's wait, and names the nodes that did not answer.
func (c call[Q, A]) ask(ctx context.Context, h *Hub, question Q) (answers []A, missing []string) {
	type remote struct {
		name string
		body []byte
	}
	var remotes []remote
	asked := make(chan []string, 1)
	if h.bus.Alone() {
		asked <- nil
	} else {
		h.bus.Ask(bus.Question{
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
	take(h.bus.Name(), c.serveHere(context.WithoutCancel(ctx), h, question))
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
		for _, name := range h.bus.Peers() {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return answers, missing
}

// Page is part of a list.
type Page[T any] struct {
	Items []T
	// Next is the After of the following page; empty on the last.
	Next string
	// Missing names the nodes that did not answer, whose items are not here.
	Missing []string
}

// cutPage makes a page of sorted items, of which there may be more than limit.
func cutPage[T any](items []T, limit int, key func(T) string, missing []string) Page[T] {
	if len(items) <= limit {
		return Page[T]{Items: items, Missing: missing}
	}
	return Page[T]{Items: items[:limit], Next: key(items[limit-1]), Missing: missing}
}

// Outcome is what an action did across the cluster.
type Outcome struct {
	// Connections counts those that it acted on.
	Connections int
	// Missing names the nodes that did not confirm it.
	Missing []string
}

func outcomeOf(counts []int, missing []string) Outcome {
	o := Outcome{Missing: missing}
	for _, n := range counts {
		o.Connections += n
	}
	return o
}
