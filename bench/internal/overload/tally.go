// Package overload offers a gateway one kind of work at a chosen rate, whether or not it keeps
// up, and counts what becomes of each request. Its clients parse no more than they must, so that
// one core of them outruns one core of the gateway.
package overload

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Patience is how long a client waits for an answer before it hangs up.
	Patience = 5 * time.Second
	// Prompt is the longest that an answer may take for the gateway to count as normal.
	Prompt = 500 * time.Millisecond
)

type outcome int

const (
	served outcome = iota
	refused
	// unanswered means that the client ran out of patience, or that its connection ended.
	unanswered
)

// Counts is what happened in a stretch of time.
type Counts struct {
	Offered, Served, Refused, Unanswered int
	Took                                 time.Duration
	delays                               []time.Duration // of those served
}

// PerSecond returns the rate of one of the counts.
func (c Counts) PerSecond(count int) float64 { return float64(count) / c.Took.Seconds() }

// Delay returns the time within which a share of the served requests were answered.
func (c Counts) Delay(share float64) time.Duration {
	if len(c.delays) == 0 {
		return 0
	}
	slices.Sort(c.delays)
	return c.delays[int(share*float64(len(c.delays)-1))]
}

// Tally counts requests. Its methods are safe on any goroutine.
type Tally struct {
	open atomic.Int64 // requests that have no outcome yet

	mu          sync.Mutex
	counts      Counts
	since       time.Time
	lastTrouble time.Time
	fault       error
}

func (t *Tally) offer(count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Offered += count
}

func (t *Tally) finish(sent time.Time, o outcome) {
	now := time.Now()
	delay := now.Sub(sent)
	t.open.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case o == unanswered || delay > Patience:
		t.counts.Unanswered++
	case o == refused:
		t.counts.Refused++
	default:
		t.counts.Served++
		t.counts.delays = append(t.counts.delays, delay)
	}
	if o != served || delay > Prompt {
		t.lastTrouble = now
	}
}

func (t *Tally) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault == nil {
		t.fault = err
	}
}

// Err returns the first answer that no amount of load would explain.
func (t *Tally) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fault
}

// Take returns the counts since the last call.
func (t *Tally) Take() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.counts
	counts.Took = time.Since(t.since)
	t.counts, t.since = Counts{}, time.Now()
	return counts
}

// LastTrouble returns when a request last ended without being served promptly.
func (t *Tally) LastTrouble() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastTrouble
}
