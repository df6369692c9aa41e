package history

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

const (
	// pageKeep is how long what was read from the store stays for others who resume.
	pageKeep = 10 * time.Second
	// maxPageBytes bounds all that. Past it, replays still work, and read the store more often.
	maxPageBytes = 32 << 20
)

// Span is a stretch of a room that is known to be complete: it has all that was
// stored with From < Seq ≤ Through. What lay between the position that was asked
// for and From may have been lost. Its records never change.
type Span struct {
	From, Through uint64

	epoch, asked uint64
	records      []Record
	size         int
	readAt       time.Duration
}

// Record is a stored event.
type Record struct {
	Seq   uint64
	Event *event.Event
}

// Covers reports whether the span tells what follows a position.
func (sp Span) Covers(p event.Position) bool {
	return p.Epoch == sp.epoch && sp.asked <= p.Seq && p.Seq < sp.Through
}

// After returns the records that follow seq.
func (sp Span) After(seq uint64) []Record {
	return sp.records[sort.Search(len(sp.records), func(i int) bool { return sp.records[i].Seq > seq }):]
}

// pageCache lets a room's replays share reads of the store. The shard's lock
// guards it, and forget and expire do nothing on nil.
type pageCache struct {
	room      *Room
	pages     []Span // in the order read
	forgotten int    // counts the calls of forget
	waiting   []pendingRead
	reading   bool
}

type pendingRead struct {
	after event.Position
	then  func(Span, error)
}

// Read returns a span that covers a position behind the room's, if there is one in
// memory. Otherwise it calls then later, from any goroutine.
func (r *Room) Read(after event.Position, then func(Span, error)) (found Span, cached bool) {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	if found, cached = r.findSpan(after); !cached {
		r.readStore(after, then)
	}
	return found, cached
}

func (r *Room) findSpan(p event.Position) (Span, bool) {
	if span, found := r.recentSpan(p); found || r.pages == nil {
		return span, found
	}
	for _, page := range slices.Backward(r.pages.pages) {
		if page.Covers(p) {
			return page, true
		}
	}
	return Span{}, false
}

func (r *Room) readStore(after event.Position, then func(Span, error)) {
	if r.pages == nil {
		r.pages = &pageCache{room: r}
	}
	c := r.pages
	if c.waiting = append(c.waiting, pendingRead{after, then}); !c.reading {
		c.reading = true
		r.shard.history.reads.do(c.read)
	}
}

// read serves the waiting read that is furthest back, and with it all that the same page covers.
func (c *pageCache) read(ctx context.Context) error {
	r, s, h := c.room, c.room.shard, c.room.shard.history
	s.mu.Lock()
	waiting, end, names, forgotten := c.waiting, s.position, s.names.Load(), c.forgotten
	c.waiting = nil
	s.mu.Unlock()

	after := slices.MinFunc(waiting, func(x, y pendingRead) int { return cmp.Compare(x.after.Seq, y.after.Seq) }).after
	h.storeReads.Add(1)
	page, err := h.store.Read(ctx, r.name, min(after.Seq, end.Seq), event.Position{Epoch: names.streamEpoch, Seq: end.Seq})
	if err == nil && !s.verified() {
		err = errBehind // the page may be of another history
	}
	found := Span{epoch: end.Epoch, asked: after.Seq, From: page.From, Through: page.Through, readAt: h.clock()}
	for _, m := range page.Messages {
		e := names.message(r.name, m)
		found.records, found.size = append(found.records, Record{m.Seq, e}), found.size+event.Size(e)
	}

	s.mu.Lock()
	if err == nil && forgotten == c.forgotten && s.rooms[r.name] == r && h.pageBytes.Load() < maxPageBytes {
		c.pages = append(c.pages, found)
		h.pageBytes.Add(int64(found.size))
	}
	waiting = slices.DeleteFunc(waiting, func(w pendingRead) bool {
		served := err != nil || w.after.Epoch != end.Epoch || w.after.Seq >= end.Seq || found.Covers(w.after)
		if !served {
			c.waiting = append(c.waiting, w)
		}
		return !served
	})
	if c.reading = len(c.waiting) > 0; c.reading {
		h.reads.do(c.read)
	}
	s.mu.Unlock()
	for _, w := range waiting {
		w.then(found, err)
	}
	return err
}

// forget drops all pages, and the one that is being read.
func (c *pageCache) forget() {
	if c != nil {
		c.dropOldest(len(c.pages))
		c.forgotten++
	}
}

// expire reports whether the cache is no longer in use.
func (c *pageCache) expire(now time.Duration) (unused bool) {
	if c == nil {
		return true
	}
	c.dropOldest(sort.Search(len(c.pages), func(i int) bool { return now-c.pages[i].readAt < pageKeep }))
	return len(c.pages) == 0 && !c.reading
}

func (c *pageCache) dropOldest(count int) {
	for _, page := range c.pages[:count] {
		c.room.shard.history.pageBytes.Add(-int64(page.size))
	}
	c.pages = slices.Delete(c.pages, 0, count)
}
