package poller

import (
	"container/heap"
	"os"
	"time"
)

const (
	// timerGrain is how late a timer may fire, so that timers that are close together share a
	// wake-up.
	timerGrain = 20 * time.Millisecond
	// longestTimer keeps deadlines from overflowing.
	longestTimer = 100 * 365 * 24 * time.Hour
)

// SetTimer has OnTimer called once, d after [Loop.Now] and up to 20 ms later. It
// replaces the previous setting. Zero or less fires in the next turn.
func (c *Conn) SetTimer(d time.Duration) {
	if c.state != open {
		return
	}
	c.deadline = c.loop.now + min(max(d, 1), longestTimer)
	if c.timerIndex == 0 {
		heap.Push(&c.loop.timers.due, c)
	} else {
		heap.Fix(&c.loop.timers.due, int(c.timerIndex-1))
	}
}

// StopTimer cancels SetTimer.
func (c *Conn) StopTimer() {
	if c.state == open {
		c.loop.timers.remove(c)
	}
}

// timers orders a loop's connections by deadline, behind one runtime timer.
type timers struct {
	due     connHeap
	alarm   *time.Timer
	alarmAt time.Duration
}

func (t *timers) remove(c *Conn) {
	if c.timerIndex != 0 {
		heap.Remove(&t.due, int(c.timerIndex-1))
	}
}

func (t *timers) fire(now time.Duration) {
	for len(t.due) > 0 && t.due[0].deadline <= now {
		c := heap.Pop(&t.due).(*Conn)
		if c.state == open {
			c.guard(c.handler.OnTimer)
		} else {
			// What the kernel already holds may still reach the peer.
			c.end(os.ErrDeadlineExceeded, c.out.size > 0)
		}
	}
}

// arm makes sure that l wakes for the earliest deadline.
func (t *timers) arm(l *Loop) {
	if len(t.due) == 0 {
		return
	}
	at := t.due[0].deadline.Truncate(timerGrain) + timerGrain
	if t.alarmAt > l.now && t.alarmAt <= at {
		return
	}
	t.alarmAt = at
	if wait := at - l.server.clock(); t.alarm == nil {
		t.alarm = time.AfterFunc(wait, l.driver.wake)
	} else {
		t.alarm.Reset(wait)
	}
}

func (t *timers) stop() {
	if t.alarm != nil {
		t.alarm.Stop()
	}
}

type connHeap []*Conn

func (h connHeap) Len() int           { return len(h) }
func (h connHeap) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h connHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timerIndex, h[j].timerIndex = int32(i+1), int32(j+1)
}

func (h *connHeap) Push(x any) {
	c := x.(*Conn)
	*h = append(*h, c)
	c.timerIndex = int32(len(*h))
}

func (h *connHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	c.timerIndex = 0
	return c
}
