package flow

import (
	"sync"
	"time"
)

// Admission keeps the wait in a first-in, first-out queue near MaxWait, by
// refusing newcomers who would wait longer. Without it, a queue that is offered
// more than it can serve grows until everything in it misses its deadline.
//
// It holds no items and needs no stated capacity: it measures how fast the queue
// moves. Nobody is refused until waits have been long for a while, so a burst or
// a short stall costs nothing. Any goroutine may call its methods.
type Admission struct {
	MaxWait time.Duration

	mu      sync.Mutex
	entered int64 // the number of the newest ticket
	front   int64 // the highest ticket that has been served; lower ones have been served or have given up
	served  int64 // how many tickets have been served

	// slowSince starts an unbroken run of long waits that lasted until servedAt. It is zero if the
	// latest wait was short.
	slowSince, servedAt time.Time
	maxLength           int64 // how many the queue serves in MaxWait, at its latest pace
}

// Ticket identifies one entry in the queue.
type Ticket struct {
	number, served int64
	enteredAt      time.Time
}

// Enter reports whether a newcomer may join the queue. A caller that leaves the queue without
// being served just discards its ticket.
func (a *Admission) Enter() (t Ticket, admitted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	// An old measurement must expire, since everyone in the queue may have given up.
	overloaded := !a.slowSince.IsZero() && a.servedAt.Sub(a.slowSince) >= a.longWait() && now.Sub(a.servedAt) < a.MaxWait
	if overloaded && a.entered-a.front > a.maxLength {
		return Ticket{}, false
	}
	a.entered++
	return Ticket{a.entered, a.served, now}, true
}

// Serve notes that a ticket's wait is over.
func (a *Admission) Serve(t Ticket) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.servedAt, a.front = time.Now(), max(a.front, t.number)
	a.served++
	wait := a.servedAt.Sub(t.enteredAt)
	if wait < a.longWait() {
		a.slowSince = time.Time{}
		return
	}
	if a.slowSince.IsZero() {
		a.slowSince = a.servedAt
	}
	a.maxLength = (a.served - t.served) * int64(a.MaxWait) / int64(wait)
}

func (a *Admission) longWait() time.Duration { return a.MaxWait / 6 }
