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

// Signal leaves a wake-up in a channel of capacity one, unless one is there already.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
