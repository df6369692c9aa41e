package flow

import (
	"context"
	"time"
)

// Sleep reports false if ctx ended first. It is not for loops.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Await blocks until the function that it gives to start has been called, which
// may happen once. If ctx ends first, it returns ctx's error.
func Await(ctx context.Context, start func(proceed func())) error {
	called := make(chan struct{})
	start(func() { close(called) })
	select {
	case <-called:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Signal leaves a wake-up in a channel of capacity one, unless one is there already.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Result turns a call that calls back, once, into one that waits for its result.
func Result[T any](ctx context.Context, start func(done func(T, error))) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	finished := make(chan outcome, 1)
	start(func(result T, err error) { finished <- outcome{result, err} })
	select {
	case o := <-finished:
		return o.result, o.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
