package history

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// storeTimeout bounds a read of the store. Its wait in the queue counts only
	// while no other read succeeds, or a long queue would make all of them fail.
	storeTimeout = 4 * time.Second
	// maxStoreReads run at once. Each holds up its stream's writes.
	maxStoreReads = 4
)

// storeReads runs reads off the loops. Its queue holds at most one for each
// client and one for each room.
type storeReads struct {
	queue *flow.Queue[queuedRead]
	ctx   context.Context // ends when serve does
	stop  context.CancelFunc

	mu      sync.Mutex
	flights map[any]*[]func(any, error) // reads that have not begun, with who waits for each
}

type queuedRead struct {
	queuedAt time.Time
	run      func(context.Context) error
}

func newStoreReads() storeReads {
	ctx, stop := context.WithCancel(context.Background())
	return storeReads{ctx: ctx, stop: stop, queue: flow.NewQueue[queuedRead](), flights: map[any]*[]func(any, error){}}
}

func (r *storeReads) do(read func(context.Context) error) {
	r.queue.Put(queuedRead{time.Now(), read})
}

func (r *storeReads) serve(ctx context.Context) {
	defer r.stop()
	var running errgroup.Group
	var succeededAt atomic.Pointer[time.Time]
	running.SetLimit(maxStoreReads)
	r.queue.Serve(ctx.Done(), func(batch []queuedRead) {
		for _, read := range batch {
			running.Go(func() error {
				since := read.queuedAt
				if last := succeededAt.Load(); last != nil && last.After(since) {
					since = *last
				}
				ctx, cancel := context.WithDeadline(ctx, since.Add(storeTimeout))
				defer cancel()
				if read.run(ctx) == nil {
					succeededAt.Store(new(time.Now()))
				}
				return nil
			})
		}
	})
	_ = running.Wait()
}

// shareRead calls then, from any goroutine, with the result of read or of one
// with the same key. Only a read that has yet to begin is shared, so the result
// is never older than the call.
func shareRead[T any](r *storeReads, key any, read func(context.Context) (T, error), then func(T, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := r.flights[key]
	if waiting == nil {
		waiting = new([]func(any, error))
		r.flights[key] = waiting
		r.do(func(ctx context.Context) error {
			r.mu.Lock()
			delete(r.flights, key)
			r.mu.Unlock()
			result, err := read(ctx)
			for _, then := range *waiting {
				then(result, err)
			}
			return err
		})
	}
	*waiting = append(*waiting, func(result any, err error) { then(result.(T), err) })
}
