package hub

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/history"
)

// Stats is a reading of one node. Counters run from its start.
type Stats struct {
	Connections, Rooms int
	// Stored and Unstored count what was published through this node.
	Stored, Unstored, PublishedBytes uint64
	// Deliveries counts copies of messages, and DeliveredBytes all events' bytes.
	Deliveries, DeliveredBytes uint64
	// Dropped counts copies of volatile messages that a member was too slow for.
	Dropped uint64
	// Gaps counts the members told of one, and Repairs the holes in a room's
	// live messages that were referred to the store.
	Gaps, Repairs          uint64
	Recovered, Unrecovered uint64
	// StoreReads counts those made for replays and history.
	StoreReads uint64
	// FanOutBytes wait for the loops, and ArchivedBytes are kept for replays.
	FanOutBytes, ArchivedBytes int64
}

type counters struct {
	stored, unstored, publishedBytes atomic.Uint64
	recovered, unrecovered           atomic.Uint64

	mu                        sync.Mutex
	sample                    Stats
	sampledAt                 time.Time
	publishRate, deliveryRate float64
}

func (c *counters) countPublish(size int, stored bool) {
	if c.publishedBytes.Add(uint64(size)); stored {
		c.stored.Add(1)
	} else {
		c.unstored.Add(1)
	}
}

func (c *counters) countResume(recovered bool) {
	if recovered {
		c.recovered.Add(1)
	} else {
		c.unrecovered.Add(1)
	}
}

// Stats involves no loop, so it answers when one is stuck.
func (h *Hub) Stats() Stats {
	c := &h.counts
	s := Stats{
		Connections: h.clients.count(), Rooms: h.Presence.Occupied(),
		Stored: c.stored.Load(), Unstored: c.unstored.Load(), PublishedBytes: c.publishedBytes.Load(),
		Recovered: c.recovered.Load(), Unrecovered: c.unrecovered.Load(),
	}
	if h.history != nil {
		stored := h.history.Stats()
		s.Repairs, s.StoreReads, s.ArchivedBytes = stored.Repairs, stored.StoreReads, stored.CachedBytes
	}
	for _, q := range h.queues {
		loop := q.Stats()
		s.Deliveries += loop.Deliveries
		s.DeliveredBytes += loop.DeliveredBytes
		s.Dropped += loop.Dropped
		s.Gaps += loop.Gaps
		s.FanOutBytes += loop.WaitingBytes
	}
	return s
}

func (h *Hub) sampleRates() {
	c, s, now := &h.counts, h.Stats(), time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	seconds := now.Sub(c.sampledAt).Seconds()
	c.publishRate = float64(s.Stored+s.Unstored-c.sample.Stored-c.sample.Unstored) / seconds
	c.deliveryRate = float64(s.Deliveries-c.sample.Deliveries) / seconds
	c.sample, c.sampledAt = s, now
}

// Rates returns the publishes and deliveries of the last second.
func (h *Hub) Rates() (publishes, deliveries float64) {
	h.counts.mu.Lock()
	defer h.counts.mu.Unlock()
	return h.counts.publishRate, h.counts.deliveryRate
}

// HistoryStats has the figures of history that [Stats] does not.
func (h *Hub) HistoryStats() history.Stats {
	if h.history == nil {
		return history.Stats{}
	}
	return h.history.Stats()
}
