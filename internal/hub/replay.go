package hub

import (
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
)

// replayRetry is how long a replay rests when the store does not answer.
const replayRetry = time.Second

// maxReplayReads is how many of one client's replays read the store at a time. What does
// not fit the client's queue is read again later, so more would mostly be wasted.
const maxReplayReads = 8

// replay sends a member the stored events that it lacks, until it has to wait for
// the store or for its client to read. Meanwhile the member gets no live stored
// events. The replay stops at the last one that the loop's other members got, so
// the switch to live events skips and repeats nothing.
func (m *membership) replay() {
	for m.State() == fanout.Replaying && !m.reading {
		if m.replayed >= m.Position().Seq {
			m.SetState(fanout.Live)
			return
		}
		if m.client.awaitSpace() || m.client.reading == maxReplayReads {
			return
		}
		span, cached := m.room.history().Read(m.replayPosition(), m.client.isOpen, m.continueReplay)
		if m.reading = !cached; cached {
			m.play(span)
		} else {
			m.client.reading++
		}
	}
}

func (m *membership) replayPosition() event.Position {
	return event.Position{Epoch: m.Position().Epoch, Seq: m.replayed}
}

// continueReplay is called from any goroutine.
func (m *membership) continueReplay(span history.Span, err error) {
	c := m.client
	c.conn.Post(func() {
		othersWait := c.reading == maxReplayReads
		if c.reading--; err != nil {
			time.AfterFunc(replayRetry, func() { c.conn.Post(m.readAgain) })
		} else {
			if m.State() == fanout.Replaying {
				if span, current := m.room.history().Refresh(span); current {
					m.play(span)
				}
			}
			m.readAgain()
		}
		for i := 0; othersWait && i < len(c.memberships) && c.reading < maxReplayReads; i++ {
			c.memberships[i].replay()
		}
	})
}

func (m *membership) readAgain() {
	m.reading = false
	m.replay()
}

// play delivers as much of a span as the client has space for.
func (m *membership) play(span history.Span) {
	c, live := m.client, m.Position().Seq
	if !span.Covers(m.replayPosition()) {
		return // a join moved the replay while the store was being read
	}
	if m.replayed < span.Purged && span.Purged <= live {
		purge := event.Position{Epoch: m.Position().Epoch, Seq: span.Purged}
		c.Tell(&event.Event{Kind: event.Purged, Room: m.room.name(), Cursor: m.room.history().Cursor(purge)})
	}
	if m.replayed < span.From {
		m.replayed = min(span.From, live)
		c.Tell(&event.Event{Kind: event.Gap, Room: m.room.name(), Cursor: m.room.history().Cursor(m.replayPosition())})
	}
	for _, record := range span.After(m.replayed) {
		if record.Seq > live {
			break
		}
		if !c.hasSpace(event.Size(record.Event)) {
			c.replaysWait = true
			return
		}
		c.Tell(record.Event)
		m.replayed = record.Seq
	}
	m.replayed = min(span.Through, live)
}

// hasSpace leaves half of the client's queue to live messages.
func (c *Client) hasSpace(size int) bool {
	queued := c.conn.Buffered()
	return queued == 0 || queued+size <= c.hub.opts.MaxQueue/2
}

// awaitSpace reports whether replays must wait, and if so has them all go on once
// the client has read what is queued.
func (c *Client) awaitSpace() bool {
	if c.replaysWait = c.replaysWait || !c.hasSpace(0); c.replaysWait && !c.pageWaits {
		c.conn.WhenDrained(c.resumeReplays)
	}
	return c.replaysWait
}

func (c *Client) resumeReplays() {
	c.replaysWait = false
	c.sendState()
	// State that never catches up must not hold back the replays.
	stateWaits := c.replaysWait
	c.replaysWait = false
	for _, m := range c.memberships {
		m.replay()
	}
	c.replaysWait = c.replaysWait || stateWaits
}
