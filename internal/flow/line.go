package flow

import (
	"context"
	"errors"
	"time"
)

// ErrOverloaded is the error of a [Line] that is too long to join.
var ErrOverloaded = errors.New("too many are waiting")

// Line is a semaphore that goroutines get in the order of their arrival. It refuses at once
// those that would wait too long.
type Line struct {
	admission Admission
	turns     chan struct{}
}

// NewLine returns a line in which turns goroutines may have their turn at the same time. See
// [Admission] for maxWait.
func NewLine(turns int, maxWait time.Duration) *Line {
	return &Line{admission: Admission{MaxWait: maxWait}, turns: make(chan struct{}, turns)}
}

// Wait returns nil when it is the caller's turn, which [Line.Done] ends. Otherwise it returns
// [ErrOverloaded] or ctx's error.
func (l *Line) Wait(ctx context.Context) error {
	ticket, admitted := l.admission.Enter()
	if !admitted {
		return ErrOverloaded
	}
	select {
	case l.turns <- struct{}{}:
		l.admission.Serve(ticket)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Done ends a turn.
func (l *Line) Done() { <-l.turns }

// Idle reports whether no turn is taken.
func (l *Line) Idle() bool { return len(l.turns) == 0 }
