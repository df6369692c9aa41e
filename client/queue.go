package client

import (
	"context"
	"sync"
)

// A queue is full at either of these.
const (
	maxQueuedEvents = 1024
	maxQueuedBytes  = 8 << 20
)

// signal is a condition variable that a select can wait for. The client's mutex guards it.
type signal struct{ next chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) notify() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// queue has the events that wait for a reader. The client's mutex guards it.
type queue struct {
	events []Event
	bytes  int
	closed bool
	err    error // for the reader, after the events
	// filled is notified of a push or the close, and drained when at most half is in use.
	filled, drained signal
}

func (q *queue) empty() bool { return len(q.events) == 0 }

func (q *queue) full() bool { return len(q.events) >= maxQueuedEvents || q.bytes >= maxQueuedBytes }

func (q *queue) halfFree() bool {
	return len(q.events) <= maxQueuedEvents/2 && q.bytes <= maxQueuedBytes/2
}

func (q *queue) push(e Event) {
	q.events, q.bytes = append(q.events, e), q.bytes+len(e.Data)
	q.filled.notify()
}

func (q *queue) pop() Event {
	e := q.events[0]
	q.events[0], q.events, q.bytes = Event{}, q.events[1:], q.bytes-len(e.Data)
	if q.halfFree() {
		q.drained.notify()
	}
	return e
}

// close with an error lets the reader have the waiting events first. Without one, the
// caller has asked for the end, and they are dropped.
func (q *queue) close(err error) {
	if q.closed, q.err = true, err; err == nil {
		q.events, q.bytes = nil, 0
	}
	q.filled.notify()
	q.drained.notify()
}

// read is the body of an iterator. It calls take with mu held and the queue not empty.
func (q *queue) read(ctx context.Context, mu *sync.Mutex, yield func(Event, error) bool, take func() Event) {
	for ctx.Err() == nil {
		switch mu.Lock(); {
		case !q.empty():
			e := take()
			if mu.Unlock(); !yield(e, nil) {
				return
			}
		case q.closed:
			err := q.err
			if mu.Unlock(); err != nil {
				yield(Event{}, err)
			}
			return
		default:
			filled := q.filled.wait()
			mu.Unlock()
			select {
			case <-filled:
			case <-ctx.Done():
			}
		}
	}
	yield(Event{}, ctx.Err())
}
