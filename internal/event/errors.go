package event

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Code classifies an [Error], alike in every protocol.
type Code string

// The codes.
const (
	BadRequest   Code = "bad_request"
	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden"
	NotFound     Code = "not_found"
	TooLarge     Code = "too_large"
	RateLimited  Code = "rate_limited"
	LimitReached Code = "limit_reached"
	// Unavailable leaves the outcome unknown.
	Unavailable Code = "unavailable"
	Internal    Code = "internal"
)

// Error is a refusal whose message is fit to show to whoever asked.
type Error struct {
	Code    Code
	Message string
	// RetryAfter comes with RateLimited.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error] with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// The store's errors, which are wrapped with their causes.
var (
	// ErrUnavailable is wrapped by every error that a later attempt may not meet.
	// Whether a write took effect is then unknown.
	ErrUnavailable = errors.New("the message bus is unavailable")
	// ErrFull refuses a write that a table or the job queue has no room for.
	ErrFull = errors.New("the store is full")
	// ErrBadBackup and ErrNotEmpty refuse a restore.
	ErrBadBackup = errors.New("the backup cannot be read")
	ErrNotEmpty  = errors.New("the store already has history; a backup is restored into an empty one")
)

// AsError gives any error its code.
func AsError(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded
	}
	code := Internal
	switch {
	case errors.Is(err, ErrBadBackup), errors.Is(err, ErrNotEmpty):
		code = BadRequest
	case errors.Is(err, ErrFull):
		code = LimitReached
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		code = Unavailable
	}
	return &Error{Code: code, Message: err.Error()}
}

// AsBadRequest gives a failed check its code, and leaves nil as it is.
func AsBadRequest(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Code: BadRequest, Message: err.Error()}
}
