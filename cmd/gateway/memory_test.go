package main

import (
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

func TestMemoryIsReleasedOnceAfterABurst(t *testing.T) {
	for _, c := range []struct {
		name string
		// seconds has a # for each busy second, and a dot for each quiet one.
		seconds  string
		spare    int64
		releases []int
	}{
		{"at rest", ".....", minSpareBytes, nil},
		{"under load", "#####.#.#", minSpareBytes, nil},
		{"after a burst", "##" + strings.Repeat(".", 200), minSpareBytes, []int{3}},
		{"little to gain", "##.....", minSpareBytes - 1, nil},
		{"two bursts within a minute", "#...#" + strings.Repeat(".", 200), minSpareBytes, []int{2, 62}},
	} {
		var watcher burstWatcher
		var releases []int
		heap := heapUse{spare: c.spare}
		for second, mark := range c.seconds {
			if heap.allocated += busyBytes; mark == '#' {
				heap.allocated++
			}
			if watcher.shouldRelease(heap) {
				releases = append(releases, second)
			}
		}
		if !slices.Equal(releases, c.releases) {
			t.Errorf("%s: released in the seconds %v, want %v", c.name, releases, c.releases)
		}
	}
}

func TestGarbageIsSpareUntilItIsReleased(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	debug.FreeOSMemory()
	before := readHeap()
	runtime.KeepAlive(make([]byte, 2*minSpareBytes))
	if heap := readHeap(); heap.spare < minSpareBytes || heap.allocated-before.allocated < 2*minSpareBytes {
		t.Errorf("with garbage: %+v, and before it %+v", heap, before)
	}
	if debug.FreeOSMemory(); readHeap().spare >= minSpareBytes {
		t.Errorf("after a release: %+v", readHeap())
	}
}
