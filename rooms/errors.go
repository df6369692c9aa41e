package rooms

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roomcast/roomcast/bus"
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

// AsError gives any error from this package its code.
func AsError(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded
	}
	code := Internal
	switch {
	case errors.Is(err, bus.ErrBadBackup), errors.Is(err, bus.ErrNotEmpty):
		code = BadRequest
	case errors.Is(err, bus.ErrFull):
		code = LimitReached
	case errors.Is(err, bus.ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		code = Unavailable
	}
	return &Error{Code: code, Message: err.Error()}
}

func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Code: BadRequest, Message: err.Error()}
}
