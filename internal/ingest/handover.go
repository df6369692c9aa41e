package ingest

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// A holder that shuts down reads on until its successor has subscribed, so that nothing is lost.
// For a moment both get every body. Bodies have no ids, so the holder then tells its successor
// the digests of its last ones, and the successor skips them.

const (
	// maxOverlap is how many digests fit one message on the bus.
	maxOverlap = 16_000
	// overlapTime is how long after the handover the successor's copies of them may arrive.
	overlapTime = 2 * time.Second
	// successorTime is how long a node that has been told of the shutdown has to take over.
	successorTime = 2 * time.Second
)

type digest [12]byte

func digestOf(b body) digest {
	hash := sha256.New()
	_, _ = hash.Write(b.text)
	_, _ = hash.Write([]byte("\x00" + b.replyTo))
	return digest(hash.Sum(nil))
}

// farewell is the holder's side. It keeps digests from when another node is told that it is leaving.
type farewell struct {
	mu      sync.Mutex
	begun   bool
	count   int
	digests []byte
}

func (f *farewell) begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.begun = true
}

func (f *farewell) hasBegun() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.begun
}

func (f *farewell) note(b body) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.begun {
		return
	}
	if f.count++; f.count <= maxOverlap {
		d := digestOf(b)
		f.digests = append(f.digests, d[:]...)
	}
}

// answerProbe tells another node of this one's state. With release, that node has subscribed.
func (in *Ingest) answerProbe(release bool) (store.NodeState, []byte) {
	if !in.leaving.Load() {
		return store.NodeStaying, nil
	}
	r := in.reader.Load()
	f := &r.farewell
	if f.begin(); !release {
		return store.NodeLeaving, nil
	}
	r.unsubscribe()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count > maxOverlap {
		return store.NodeLeaving, nil
	}
	return store.NodeReleased, f.digests
}

// awaitSuccessor returns when another node reads the subject, or none is going to.
func (r *reader) awaitSuccessor() {
	r.leaving.Store(true)
	for _, wait := range []time.Duration{10 * probeInterval, successorTime} {
		select {
		case <-r.unsubscribed:
		case <-time.After(wait):
		}
		if !r.farewell.hasBegun() {
			return
		}
	}
}

// overlap is the successor's side. It belongs to the goroutine that publishes.
type overlap struct {
	until time.Time
	// left counts the copies that are still to be skipped. If it is nil, they are not known, and all are.
	left map[digest]int
}

// takeOverFrom waits until a node that is leaving has gone, or can no longer publish.
func (r *reader) takeOverFrom(ctx context.Context, node uint64) (o overlap) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime+leaseMargin)
	defer cancel()
	for state := store.NodeLeaving; state != store.NodeGone && ctx.Err() == nil; flow.Sleep(ctx, probeInterval/5) {
		var digests []byte
		if state, digests = r.Store.Probe(ctx, node, o.left == nil); state == store.NodeReleased {
			o = overlap{time.Now().Add(overlapTime), map[digest]int{}}
			for d := range slices.Chunk(digests, len(digest{})) {
				o.left[digest(d)]++
			}
		}
	}
	if o.left == nil {
		o.until = time.Now()
	}
	return o
}

// skipOverlap returns the bodies that the predecessor has not had.
func (r *reader) skipOverlap(o overlap, bodies []body) []body {
	return slices.DeleteFunc(bodies, func(b body) bool {
		if b.readAt.After(o.until) {
			return false
		}
		switch d := digestOf(b); {
		case o.left == nil:
			r.drop(1, "the node that read the subject before did not say which it has published")
		case o.left[d] == 0:
			return false
		default:
			o.left[d]--
		}
		r.queued.Add(-b.charge())
		return true
	})
}
