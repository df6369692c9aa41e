package poller

import "sync"

// mailbox carries tasks to a loop. It also records whether the loop sleeps, so
// that of many posters only the first pays for waking it.
type mailbox struct {
	mu     sync.Mutex
	tasks  []func()
	asleep bool
	closed bool

	taken []func() // the previous batch, kept for its capacity; owned by the loop
}

// put reports whether the caller has to wake the loop.
func (m *mailbox) put(task func()) (asleep bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return false
	}
	m.tasks = append(m.tasks, task)
	asleep, m.asleep = m.asleep, false
	return asleep
}

// take returns the waiting tasks, which are valid until the next take.
func (m *mailbox) take() []func() {
	clear(m.taken)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.taken, m.tasks = m.tasks, m.taken[:0]
	return m.taken
}

func (m *mailbox) sleepIfEmpty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asleep = len(m.tasks) == 0
	return m.asleep
}

func (m *mailbox) markAwake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asleep = false
}

func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed, m.tasks = true, nil
}
