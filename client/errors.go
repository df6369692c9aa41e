package client

import (
	"errors"
	"fmt"
)

// Code is the gateway's reason for a refusal. Errors of this package wrap one, so test for it
// with [errors.Is].
type Code string

// Error returns the code as the protocol spells it.
func (c Code) Error() string { return string(c) }

// The codes. After ErrUnavailable a request may or may not have taken effect.
// After any other, it has not.
const (
	ErrBadRequest   Code = "bad_request"
	ErrUnauthorized Code = "unauthorized"
	ErrForbidden    Code = "forbidden"
	ErrNotFound     Code = "not_found"
	ErrTooLarge     Code = "too_large"
	ErrLimitReached Code = "limit_reached"
	ErrUnavailable  Code = "unavailable"
	ErrInternal     Code = "internal"
)

// rateLimited never reaches a caller, since the client waits and tries again.
const rateLimited Code = "rate_limited"

// ErrClosed is the error of a call to a [Client] after its Close.
var ErrClosed = errors.New("the client is closed")

func (c Code) errorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", c, fmt.Errorf(format, args...))
}

// uncertain is the error of a write whose outcome is unknown. It hides the code of its cause,
// which would say that the write had no effect.
func uncertain(cause error) error {
	switch code, coded := errors.AsType[Code](cause); {
	case code == ErrUnavailable:
		return cause
	case coded:
		cause = errors.New(cause.Error())
	}
	return ErrUnavailable.errorf("the outcome is unknown: %w", cause)
}
