package history

import (
	"bytes"
	"sort"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// maxRecentBytes bounds the recent messages of all shards together.
const maxRecentBytes = 64 << 20

// maxCopied is the size up to which a message's data is copied, to let go of the NATS headers that it came with.
const maxCopied = 1 << 10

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
	except     uint64
	binary     bool
	confirmMS  uint32
	// obsolete says that a later change or purge has taken its data.
	purge, obsolete bool
	change          *store.Change
	// floor is zero for a message. Otherwise the room may not be replayed from before it.
	floor uint64
	// event is made by the first replay, and shared with the later ones.
	event *event.Event
}

// size allows for the event and its encoding.
func (m *recentMessage) size() int { return 2*(len(m.data)+len(m.room)+len(m.user)) + 4*event.Overhead }

func (m *recentMessage) record() store.Followed {
	return store.Followed{Room: m.room, Change: m.change, Message: store.Message{User: m.user, Data: m.data, Binary: m.binary, ConfirmMS: m.confirmMS, Except: m.except, Time: m.time, Seq: m.seq, Purge: m.purge}}
}

func (c *recentCache) reset(from uint64) {
	*c = recentCache{from: from, byRoom: map[string][]*recentMessage{}, limit: c.limit}
}

// add takes the record that follows all others.
func (c *recentCache) add(r store.Followed) {
	m := &recentMessage{room: r.Room, user: r.User, data: r.Data, binary: r.Binary, confirmMS: r.ConfirmMS, except: r.Except, seq: r.Seq, time: r.Time, floor: r.NewFloor()}
	if len(m.data) <= maxCopied {
		m.data = bytes.Clone(m.data)
	}
	if m.purge, m.change = r.Purge, r.Change; r.Purge || r.Change != nil {
		c.dropObsolete(r)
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
// If the room has lost some since, they follow those, and start says where that was.
func (c *recentCache) after(room string, seq uint64) (messages []*recentMessage, start uint64) {
	records := c.byRoom[room]
	records, start = records[sort.Search(len(records), func(i int) bool { return records[i].seq > seq }):], seq
	for _, r := range records {
		start = max(start, r.floor)
	}
	for _, r := range records {
		if r.floor == 0 && r.seq > start {
			messages = append(messages, r)
		}
	}
	return messages, start
}

// retainsAllAfter keeps to a room's limits, so that whether a cursor recovers does not depend on what is cached.
func (c *recentCache) retainsAllAfter(room string, seq uint64, limits store.Limits) bool {
	messages, start := c.after(room, seq)
	return start == seq && len(messages) <= limits.Size && (len(messages) == 0 || time.Since(time.UnixMilli(messages[0].time)) <= limits.TTL)
}

// recentSpan returns up to limit of a room's messages that follow a position, if
// the cache goes back that far. The lock must be held.
func (s *shard) recentSpan(room string, after event.Position, limit int) (Span, bool) {
	if after.Epoch != s.position.Epoch || after.Seq < s.recent.from || s.recent.editedAfter(room, after.Seq) {
		return Span{}, false
	}
	messages, start := s.recent.after(room, after.Seq)
	span := Span{epoch: after.Epoch, asked: after.Seq, From: start, Through: s.position.Seq}
	if start > after.Seq {
		span.Purged = s.recent.lastPurge(room, after.Seq)
	}
	if len(messages) > limit {
		messages, span.Through = messages[:limit], messages[limit-1].seq
	}
	span.records = make([]Record, len(messages))
	for i, m := range messages {
		if m.event == nil {
			m.event = s.names.Load().message(room, m.record().Message)
		}
		span.records[i] = Record{m.seq, m.event}
	}
	return span, true
}
