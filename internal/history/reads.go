package history

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/roomcast/roomcast/internal/store"
)

const (
	// storeTimeout bounds a read of the store. Its wait in the queue counts only
	// while no other read succeeds, or a long queue would make all of them fail.
	storeTimeout = 4 * time.Second
	// maxStoreReads run at once. Each holds up its stream's writes.
	maxStoreReads = 4
	// maxLargeReads of them may be of more than largeRead bytes. Those wait in a queue
	// of their own, so that a crowd paging through large messages holds up no resume.
	maxLargeReads, largeRead = 2, 32 << 10
)

// storeReads lets reads of the store run in the order of arrival. Each is limited
// in bytes, and a client waits for one at a time, so clients get equal turns.
type storeReads struct {
	ctx               context.Context // ends with the history
	stop              context.CancelFunc
	slots, largeSlots *semaphore.Weighted
	succeededAt       atomic.Pointer[time.Time]

	mu      sync.Mutex
	flights map[any]*flight // reads that have not begun
}

type flight struct {
	askers []context.Context // guarded by mu until the read begins
	done   chan struct{}
	result any
	err    error
}

func (r *storeReads) init() {
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.slots, r.largeSlots, r.flights = semaphore.NewWeighted(maxStoreReads), semaphore.NewWeighted(maxLargeReads), map[any]*flight{}
}

// run is a [store.Runner].
func (r *storeReads) run(ctx context.Context, read func(context.Context) error) error {
	return r.runSince(ctx, time.Now(), read)
}

// runLarge is run for a read of more than largeRead bytes.
func (r *storeReads) runLarge(ctx context.Context, read func(context.Context) error) error {
	since := time.Now()
	if err := r.largeSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.largeSlots.Release(1)
	return r.runSince(ctx, since, read)
}

func (r *storeReads) runSince(ctx context.Context, since time.Time, read func(context.Context) error) error {
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.slots.Release(1)
	if last := r.succeededAt.Load(); last != nil && last.After(since) {
		since = *last
	}
	ctx, cancel := context.WithDeadline(ctx, since.Add(storeTimeout))
	defer cancel()
	err := read(ctx)
	if err == nil {
		r.succeededAt.Store(new(time.Now()))
	}
	return err
}

type wantedKey struct{}

// whileWanted returns a context for the reads of one asker. Any goroutine may call wanted.
func (r *storeReads) whileWanted(wanted func() bool) context.Context {
	return context.WithValue(r.ctx, wantedKey{}, wanted)
}

func stillWants(asker context.Context) bool {
	wanted, says := asker.Value(wantedKey{}).(func() bool)
	return !says || wanted()
}

// shareRead returns the result of read or of one with the same key. Only a read that
// has yet to begin is shared, so the result is never older than the call.
//
// A read is skipped if nobody wants it when its turn comes. Otherwise, once the queue is longer than
// clients wait, the store would work only for those that have hung up, while their retries make it longer.
func shareRead[T any](ctx context.Context, r *storeReads, run store.Runner, key any, read func(context.Context) (T, error)) (result T, err error) {
	r.mu.Lock()
	f, shared := r.flights[key]
	if !shared {
		f = &flight{done: make(chan struct{})}
		r.flights[key] = f
	}
	f.askers = append(f.askers, ctx)
	r.mu.Unlock()
	if !shared {
		begin := sync.OnceFunc(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.flights, key)
		})
		f.err = run(r.ctx, func(ctx context.Context) (err error) {
			if begin(); !slices.ContainsFunc(f.askers, stillWants) {
				return context.Canceled
			}
			f.result, err = read(ctx)
			return err
		})
		begin()
		close(f.done)
	}
	select {
	case <-f.done:
		result, _ = f.result.(T)
		return result, f.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
