package testkit

import (
	"sync"
	"testing"
)

// Concurrently runs subtests that mostly wait, without taking the turns of t.Parallel from other tests.
func Concurrently(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
