package history

import (
	"sort"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// maxRecentBytes bounds the recent messages of all shards together.
const maxRecentBytes = 64 << 20

// recentCache holds a shard's newest messages, of all rooms. It lacks none that
// was stored after from, so a resume from there needs no call to the store. The
// shard's lock guards it.
type recentCache struct {
	from         uint64
	messages     []*recentMessage // oldest first
	byRoom       map[string][]*recentMessage
	bytes, limit int
	closed       bool // it is not worth extending backwards
}

type recentMessage struct {
	room, user string
	data       []byte
	seq        uint64
	time       int64
	// barrier says that nothing of the room up to here may be replayed: it is a
	// purge, cannot be read, or may follow a hole.
	barrier bool
	// event is made by the first replay, and shared with the later ones.
	event *event.Event
}

// size allows for the event and its encoding. It is more than the message takes
// in the store, so a cache with the store's limit holds nothing that was evicted there.
func (m *recentMessage) size() int { return 2*(len(m.data)+len(m.room)+len(m.user)) + 4*event.Overhead }

func (c *recentCache) reset(from uint64) {
	*c = recentCache{from: from, byRoom: map[string][]*recentMessage{}, limit: c.limit}
}

// add takes the record that follows all others.
func (c *recentCache) add(r store.Followed) {
	m := &recentMessage{room: r.Room, user: r.User, data: r.Data, seq: r.Seq, time: r.Time, barrier: r.Purge || r.Err != nil}
	if m.barrier {
		for _, earlier := range c.byRoom[m.room] {
			c.bytes -= earlier.size()
			earlier.data, earlier.event = nil, nil
			c.bytes += earlier.size()
		}
	}
	c.messages, c.byRoom[m.room], c.bytes = append(c.messages, m), append(c.byRoom[m.room], m), c.bytes+m.size()
	c.shrink()
}

func (c *recentCache) shrink() {
	for c.bytes > c.limit {
		c.dropOldest()
		c.closed = true
	}
}

// expire drops the oldest messages, up to the first from cutoff on, in Unix milliseconds.
func (c *recentCache) expire(cutoff int64) {
	for len(c.messages) > 0 && c.messages[0].time < cutoff {
		c.dropOldest()
	}
}

func (c *recentCache) dropOldest() {
	m := c.messages[0]
	c.messages[0], c.messages, c.from, c.bytes = nil, c.messages[1:], m.seq, c.bytes-m.size()
	if inRoom := c.byRoom[m.room]; len(inRoom) > 1 {
		inRoom[0], c.byRoom[m.room] = nil, inRoom[1:]
	} else {
		delete(c.byRoom, m.room)
	}
}

// after returns a room's messages that follow seq, which must not be below from.
// If the room was purged since, they follow the purge, and start says where that was.
func (c *recentCache) after(room string, seq uint64) (messages []*recentMessage, start uint64) {
	messages = c.byRoom[room]
	messages, start = messages[sort.Search(len(messages), func(i int) bool { return messages[i].seq > seq }):], seq
	for i := len(messages) - 1; i >= 0; i-- {
		if messages[i].barrier {
			return messages[i+1:], messages[i].seq
		}
	}
	return messages, start
}

// recentSpan returns all that follows a position, if the cache goes back that far.
// The shard's lock must be held.
func (r *Room) recentSpan(after event.Position) (Span, bool) {
	s := r.shard
	if after.Epoch != s.position.Epoch || after.Seq < s.recent.from {
		return Span{}, false
	}
	messages, start := s.recent.after(r.name, after.Seq)
	span := Span{epoch: after.Epoch, asked: after.Seq, From: start, Through: s.position.Seq, records: make([]Record, len(messages))}
	for i, m := range messages {
		if m.event == nil {
			m.event = s.names.Load().message(r.name, store.Message{User: m.user, Data: m.data, Time: m.time, Seq: m.seq})
		}
		span.records[i] = Record{m.seq, m.event}
	}
	return span, true
}
