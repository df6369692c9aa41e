package flow

import "sync/atomic"

// Window is a [Gate] that admits only as much work as was completed in its last two periods,
// which keeps the wait for admitted work to about that time. A fixed limit that suits a fast
// server would queue many seconds of work for a slow one.
type Window struct {
	Gate
	// Min is the window's smallest size, however little was completed. Limit is its largest.
	Min int64

	completed atomic.Int64 // in this period
	previous  int64        // in the one before; owned by the caller of Resize
}

// Complete is [Gate.Done] for work that succeeded.
func (w *Window) Complete(n int) {
	w.completed.Add(int64(n))
	w.Done(n)
}

// Resize starts a new period, and must also be called before the first. stuck is the part of
// the count that is making no progress, and should not keep other work out.
func (w *Window) Resize(stuck int64) {
	completed := w.completed.Swap(0)
	size := min(max(completed+w.previous, w.Min)+stuck, w.Limit)
	w.previous = completed
	withheld := w.Limit - size
	w.Done(int(w.withheld.Swap(withheld) - withheld))
}

// Size returns how much is admitted at present.
func (w *Window) Size() int64 { return w.Limit - w.withheld.Load() }
