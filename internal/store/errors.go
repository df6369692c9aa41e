package store

import (
	"errors"
	"fmt"

	"github.com/roomcast/roomcast/internal/event"
)

var (
	// ErrUnavailable is wrapped by every error that a later attempt may not meet.
	ErrUnavailable = event.ErrUnavailable
	// ErrDisconnected refuses work while the link to NATS is down.
	ErrDisconnected = Unavailable(errors.New("not connected to NATS"))
	// ErrFull is wrapped by the error of a write that a table or the job queue has no room for.
	ErrFull = event.ErrFull

	errAckTimeout = Unavailable(errors.New("the store did not answer in time"))
	errOverloaded = Unavailable(errors.New("the store has more to write than it can; this was not stored"))
	errNotFirst   = Unavailable(errors.New("another write to the same subject came first"))
	errNoStore    = Unavailable(errors.New("the store is not running, or has no leader"))
)

// Unavailable wraps cause in [ErrUnavailable], unless it is nil or already wraps it.
func Unavailable(cause error) error {
	if cause == nil || errors.Is(cause, ErrUnavailable) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// NewerFormat refuses data that a later release wrote.
func NewerFormat(found, known int) error {
	return fmt.Errorf("it has format %d, from a newer gateway, and this one reads up to format %d; nothing was changed", found, known)
}
