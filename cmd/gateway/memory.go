package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// A second in which the process allocates more than busyBytes is part of a burst.
	busyBytes = 1 << 20
	// A burst has ended after quietSeconds.
	quietSeconds = 2
	// A release costs a whole garbage collection, so it must be worth minSpareBytes, and the next waits for releaseSeconds.
	minSpareBytes  = 16 << 20
	releaseSeconds = 60
)

// releaseMemoryAfterBursts gives spare memory back to the system until ctx ends. Go collects garbage when
// it allocates and keeps as much again as is live, so a node that has gone quiet would hold twice what it needs.
func releaseMemoryAfterBursts(ctx context.Context) {
	var bursts burstWatcher
	for flow.Sleep(ctx, time.Second) {
		if bursts.shouldRelease(readHeap()) {
			debug.FreeOSMemory()
		}
	}
}

type heapUse struct {
	// allocated counts from the start of the process.
	allocated int64
	// spare is resident, and was not live at the last collection.
	spare int64
}

func readHeap() heapUse {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	allocated, live, objects, free := value(0), value(1), value(2), value(3)
	return heapUse{allocated: allocated, spare: objects + free - live}
}

// burstWatcher is given the heap's use once a second, and counts time in those calls.
type burstWatcher struct {
	allocated int64
	// unreleased is set by a burst, and cleared when its end has been dealt with.
	unreleased bool
	wait       int
}

func (w *burstWatcher) shouldRelease(heap heapUse) bool {
	busy := heap.allocated-w.allocated > busyBytes
	w.allocated, w.wait = heap.allocated, max(w.wait-1, 0)
	if busy {
		w.unreleased, w.wait = true, max(w.wait, quietSeconds)
	}
	if !w.unreleased || w.wait > 0 {
		return false
	}
	w.unreleased = false
	if heap.spare < minSpareBytes {
		return false
	}
	w.wait = releaseSeconds
	return true
}
