package rooms

import (
	"sort"
	"time"
)

// replayRetry is how long a replay rests when the store does not answer.
const replayRetry = time.Second

func (s *seat) fallBehind(cursor uint64) {
	s.setState(behind)
	s.cursor = cursor
}

// replay moves a seat that is behind toward its lane, until it has to wait for
// the store or for its client to read. It never goes past the lane, so the two
// meet exactly, and the live stream takes over with no hole and no repeat.
func (s *seat) replay() {
	for s.state == behind && !s.reading {
		if s.cursor >= s.lane.place.seq {
			s.setState(live)
			return
		}
		if s.client.awaitRoom() {
			return
		}
		found, cached := s.lane.feed.recall(s.lane.place.at(s.cursor), false, s.recalled)
		if s.reading = !cached; cached {
			s.play(found)
		}
	}
}

// recalled is called from any goroutine.
func (s *seat) recalled(found span, err error) {
	proceed := func() {
		s.client.conn.Post(func() {
			if s.reading = false; err == nil && s.state == behind {
				s.play(found)
			}
			s.replay()
		})
	}
	if err != nil {
		time.AfterFunc(replayRetry, proceed)
	} else {
		proceed()
	}
}

// play delivers as much of a span as the client has room for.
func (s *seat) play(found span) {
	c, l := s.client, s.lane
	if !found.covers(l.place.at(s.cursor)) {
		return // the seat was moved while the store was being read
	}
	if s.cursor < found.from {
		s.cursor = min(found.from, l.place.seq)
		c.tell(&Event{Kind: Gap, Room: l.room.name, Cursor: l.place.at(s.cursor).String()})
	}
	for _, e := range found.after(s.cursor) {
		if e.place.seq > l.place.seq {
			break
		}
		if !c.hasRoom(e.size()) {
			c.cramped = true
			return
		}
		c.tell(e)
		s.cursor = e.place.seq
	}
	s.cursor = min(found.through, l.place.seq)
}

func (sp span) after(seq uint64) []*Event {
	return sp.events[sort.Search(len(sp.events), func(i int) bool { return sp.events[i].place.seq > seq }):]
}

// hasRoom leaves half of the client's queue to live messages.
func (c *Client) hasRoom(size int) bool {
	queued := c.conn.Buffered()
	return queued == 0 || queued+size <= c.hub().opts.MaxQueue/2
}

// awaitRoom reports whether replays must wait, and if so has them all go on once
// the client has read what is queued.
func (c *Client) awaitRoom() bool {
	if c.cramped = c.cramped || !c.hasRoom(0); c.cramped && !c.replying {
		c.conn.WhenDrained(c.resumeReplays)
	}
	return c.cramped
}

// whenRoomy adapts the callback for a page, so that any goroutine may call it and
// so that it waits until the page is sure to fit the client's queue. A client
// has one such request at a time.
func whenRoomy[T any](c *Client, done func(T, error)) func(T, error) {
	return onLoop(c, func(page T, err error) {
		if c.conn.Buffered() <= c.hub().opts.MaxQueue/4 {
			done(page, err)
			return
		}
		c.replying = true
		c.conn.WhenDrained(func() {
			c.replying = false
			done(page, err)
			c.resumeReplays()
		})
	})
}

func (c *Client) resumeReplays() {
	c.cramped = false
	for _, s := range c.seats {
		s.replay()
	}
}
