package flow

import (
	"context"
	"errors"
	"time"
)

// ErrOverloaded is the error of a [Line] that is too long to join.
var ErrOverloaded = errors.New("too many are waiting")

// Line lets goroutines take turns in the order of their arrival, and refuses at
// once those who would wait too long.
type Line struct {
	admission Admission
	turns     chan struct{}
}

// NewLine returns a line with some turns at once. See [Admission] for maxWait.
func NewLine(turns int, maxWait time.Duration) *Line {
	return &Line{admission: Admission{MaxWait: maxWait}, turns: make(chan struct{}, turns)}
}

// Wait returns [ErrOverloaded] or ctx's error, or else a turn, which [Line.Done] ends.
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
