// Package flow is how work crosses between goroutines without making a loop
// wait: a queue that never blocks its producers, and a gate that tells them when
// to hold back. It starts no goroutine of its own.
package flow

import (
	"context"
	"sync"
	"sync/atomic"
)

// Gate counts what is in a queue against a limit. Adding always succeeds; a
// producer that then finds the gate full adds no more until it opens. So the
// queue holds at most the limit and one item for each producer. Any goroutine
// may call its methods.
type Gate struct {
	Limit int64

	used     atomic.Int64 // includes withheld
	withheld atomic.Int64 // the part of Limit that a Window keeps back
	mu       sync.Mutex
	waiting  []func()
}

// Add counts n more.
func (g *Gate) Add(n int) { g.used.Add(int64(n)) }

// Done takes n off, and calls those who wait if that opens the gate.
func (g *Gate) Done(n int) {
	if left := g.used.Add(-int64(n)); left >= g.Limit || left+int64(n) < g.Limit {
		return
	}
	g.mu.Lock()
	waiting := g.waiting
	g.waiting = nil
	g.mu.Unlock()
	for _, proceed := range waiting {
		proceed()
	}
}

// Used returns the present count.
func (g *Gate) Used() int64 { return max(0, g.used.Load()-g.withheld.Load()) }

// Full reports whether producers should hold back.
func (g *Gate) Full() bool { return g.used.Load() >= g.Limit }

// WhenOpen calls proceed now, or from the Done that opens the gate. It must not wait.
func (g *Gate) WhenOpen(proceed func()) {
	g.mu.Lock()
	full := g.Full()
	if full {
		g.waiting = append(g.waiting, proceed)
	}
	g.mu.Unlock()
	if !full {
		proceed()
	}
}

// Wait blocks while the gate is full. If ctx ends first, it returns ctx's error.
func (g *Gate) Wait(ctx context.Context) error {
	if !g.Full() {
		return nil
	}
	return Await(ctx, g.WhenOpen)
}
