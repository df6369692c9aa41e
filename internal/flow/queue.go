package flow

import "sync"

// Queue carries items, in order, from any goroutine to one that takes them in batches. It has
// no limit of its own, so its producers must enforce one, often with a [Gate].
type Queue[T any] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

// NewQueue returns an empty queue.
func NewQueue[T any]() *Queue[T] { return &Queue[T]{ready: make(chan struct{}, 1)} }

// Put never blocks.
func (q *Queue[T]) Put(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	first := len(q.items) == 1
	q.mu.Unlock()
	if first {
		Signal(q.ready)
	}
}

// Ready receives when there may be something to take.
func (q *Queue[T]) Ready() <-chan struct{} { return q.ready }

// Take returns all waiting items. It reuses the memory of spent, the previous batch.
func (q *Queue[T]) Take(spent []T) []T {
	clear(spent)
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.items
	q.items = spent[:0]
	return batch
}

// Serve hands batches to handle until quit closes, and then the last one.
func (q *Queue[T]) Serve(quit <-chan struct{}, handle func(batch []T)) {
	var batch []T
	for open := true; open; {
		select {
		case <-q.ready:
		case <-quit:
			open = false
		}
		if batch = q.Take(batch); len(batch) > 0 {
			handle(batch)
			clear(batch)
		}
	}
}
