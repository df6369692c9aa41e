package poller

import (
	"sync"
	"sync/atomic"
	"time"
)

// Load is a reading of one loop.
type Load struct {
	// Connections counts the loop's sockets, in whatever state.
	Connections int
	// Busy is the share of the watchdog's last period, from 0 to 1, that the
	// loop spent working. The period is half of Options.StuckAfter.
	Busy float64
	// BusyTotal is the time that it has spent working since the start.
	BusyTotal time.Duration
	// Lag is how long the watchdog's latest task waited to run, or has waited so far.
	Lag time.Duration
}

// Load reads the loop's figures without involving it, so it answers for a
// stuck loop too. Any goroutine may call it.
func (l *Loop) Load() Load {
	m, now := &l.meter, l.server.clock()
	m.mu.Lock()
	defer m.mu.Unlock()
	load := Load{Connections: int(l.connCount.Load()), Busy: m.share, BusyTotal: m.busy(now), Lag: m.lag}
	if m.probedAt != 0 {
		load.Lag = max(m.lag, now-m.probedAt)
	}
	return load
}

// meter measures one loop.
type meter struct {
	// work is the busy time of finished turns, doubled. During a turn the
	// turn's start is subtracted and the low bit set, so that one load gives a
	// consistent reading.
	work atomic.Int64

	mu        sync.Mutex
	probedAt  time.Duration // zero unless a probe is waiting in the mailbox
	lag       time.Duration
	share     float64
	total     time.Duration // the highest busy time read so far
	sampledAt time.Duration
	sampled   time.Duration // busy time at sampledAt
	reported  bool          // the waiting probe has been logged as stuck
}

func (m *meter) begin(now time.Duration) { m.work.Add(1 - 2*int64(now)) }
func (m *meter) end(now time.Duration)   { m.work.Add(2*int64(now) - 1) }

// busy never runs backwards, although a turn may begin or end between the
// readings of now and of work. The caller holds mu.
func (m *meter) busy(now time.Duration) time.Duration {
	work := m.work.Load()
	total := time.Duration(work >> 1)
	if work&1 != 0 {
		total += now
	}
	m.total = max(m.total, total)
	return m.total
}

// watchdog is the goroutine that samples every loop and logs a stuck one.
type watchdog struct {
	quit    chan struct{}
	running sync.WaitGroup
}

func startWatchdog(s *Server) *watchdog {
	w := &watchdog{quit: make(chan struct{})}
	w.running.Go(func() {
		ticker := time.NewTicker(max(s.opts.StuckAfter/2, time.Millisecond))
		defer ticker.Stop()
		for {
			select {
			case <-w.quit:
				return
			case <-ticker.C:
				for _, l := range s.all {
					l.inspect()
				}
			}
		}
	})
	return w
}

func (w *watchdog) stop() {
	close(w.quit)
	w.running.Wait()
}

// inspect runs on the watchdog.
func (l *Loop) inspect() {
	m, now := &l.meter, l.server.clock()
	m.mu.Lock()
	busy := m.busy(now)
	m.share = min(max(float64(busy-m.sampled)/float64(now-m.sampledAt), 0), 1)
	m.sampledAt, m.sampled = now, busy
	if m.probedAt == 0 {
		m.probedAt = now
		l.Post(l.answerProbe)
	}
	waited := now - m.probedAt
	stuck := waited >= l.server.opts.StuckAfter && !m.reported
	m.reported = m.reported || stuck
	m.mu.Unlock()
	if stuck {
		l.server.opts.Logger.Error("loop is stuck", "loop", l.index, "for", waited, "connections", l.connCount.Load())
	}
}

func (l *Loop) answerProbe() {
	m := &l.meter
	m.mu.Lock()
	lag, wasStuck := l.server.clock()-m.probedAt, m.reported
	m.lag, m.probedAt, m.reported = lag, 0, false
	m.mu.Unlock()
	if wasStuck {
		l.server.opts.Logger.Warn("loop is running again", "loop", l.index, "after", lag)
	}
}
