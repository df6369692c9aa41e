package flow

import (
	"testing"
	"testing/synctest"
	"time"
)

// simulate runs a queue in steps of a millisecond, and returns the longest wait.
func simulate(a *Admission, steps int, arrivals, capacity func(step int) int) (served, refused int, longest time.Duration) {
	var queue []Ticket
	for step := range steps {
		for range arrivals(step) {
			if t, admitted := a.Enter(); admitted {
				queue = append(queue, t)
			} else {
				refused++
			}
		}
		for range min(capacity(step), len(queue)) {
			a.Serve(queue[0])
			served, longest, queue = served+1, max(longest, time.Since(queue[0].enteredAt)), queue[1:]
		}
		time.Sleep(time.Millisecond)
	}
	return served, refused, longest
}

func steady(n int) func(int) int { return func(int) int { return n } }

func TestAdmissionBoundsTheWaitAndKeepsTheServerBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &Admission{MaxWait: time.Second}
		served, refused, longest := simulate(a, 20_000, steady(2), steady(1))
		if served != 20_000 || refused < 18_900 || longest > 1100*time.Millisecond {
			t.Fatalf("served %d, refused %d, the longest wait %v", served, refused, longest)
		}
		time.Sleep(a.MaxWait) // all who were left in the queue give up
		if _, refused, _ = simulate(a, 100, steady(1), steady(1)); refused > 0 {
			t.Fatalf("refused %d after the overload", refused)
		}
	})
}

func TestAdmissionRefusesNobodyForAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalling := func(step int) int { return 50 * min(step/2000, 1) }
		if served, refused, _ := simulate(&Admission{MaxWait: time.Second}, 3000, steady(1), stalling); served != 3000 {
			t.Fatalf("served %d, refused %d", served, refused)
		}
	})
}

func TestWindowFollowsWhatWasCompleted(t *testing.T) {
	w := &Window{Gate: Gate{Limit: 100}, Min: 10}
	w.Resize(0)
	w.Add(70)
	w.Complete(40)
	opened := false
	w.WhenOpen(func() { opened = true })
	if opened || w.Used() != 30 {
		t.Fatalf("opened is %v with %d used", opened, w.Used())
	}
	for i, step := range []struct{ stuck, size int64 }{{0, 40}, {0, 40}, {0, 10}, {30, 40}, {500, 100}} {
		if w.Resize(step.stuck); w.Size() != step.size || w.Full() != (step.size <= 30) || !opened {
			t.Fatalf("step %d: the size is %d, full is %v and opened is %v", i, w.Size(), w.Full(), opened)
		}
	}
}
