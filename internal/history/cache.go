package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

const (
	// cacheKeep is how long what was read stays for others who resume.
	cacheKeep = 10 * time.Second
	// maxCached bounds all of a node's caches, and maxTail one's live part.
	// Past them, replays still work, and read the store more often.
	maxCached = 64 << 20
	maxTail   = 1 << 20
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

// cache lets a room's replays share reads of the store. It also keeps the live
// messages that come meanwhile, or a replay in a busy room would never catch up.
// The room's lock guards it, and its methods do nothing on nil.
type cache struct {
	room     *Room
	pages    []Span // in the order read
	tail     Span
	restarts int

	waiting []pendingRead
	reading bool
	usedAt  time.Duration
}

type pendingRead struct {
	after event.Position
	then  func(Span, error)
}

// Read returns a span that covers a position behind the room's, if there is one in
// memory. Otherwise it calls then later, from any goroutine.
func (r *Room) Read(after event.Position, then func(Span, error)) (found Span, cached bool) {
	return r.read(after, false, then)
}

// read counts memory, when deciding on a resume, only if it holds all that
// follows: the store may have lost the rest since.
func (r *Room) read(after event.Position, deciding bool, then func(Span, error)) (found Span, cached bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	if r.cache == nil {
		r.cache = &cache{room: r}
		r.cache.restart()
		h.mu.Lock()
		h.cached[r] = struct{}{}
		h.mu.Unlock()
	}
	c := r.cache
	c.usedAt = h.clock()
	if found, cached = c.find(after); cached && (!deciding || after.Seq < found.From || c.holdsAllAfter(after)) {
		return found, true
	}
	if c.waiting = append(c.waiting, pendingRead{after, then}); !c.reading {
		c.reading = true
		h.reads.do(c.read)
	}
	return Span{}, false
}

func (c *cache) find(p event.Position) (Span, bool) {
	if c.tail.Covers(p) {
		return c.tail, true
	}
	for _, page := range slices.Backward(c.pages) {
		if page.Covers(p) {
			return page, true
		}
	}
	return Span{}, false
}

// holdsAllAfter also keeps to the history's limits, so that whether a client
// recovers does not depend on who else has just resumed.
func (c *cache) holdsAllAfter(p event.Position) bool {
	limits := c.room.history.store.History()
	count, cutoff := 0, time.Now().Add(-limits.TTL).UnixMilli()
	for p.Seq < c.room.position.Seq {
		found, cached := c.find(p)
		events := found.After(p.Seq)
		if count += len(events); !cached || p.Seq < found.From || count > limits.Size || len(events) > 0 && events[0].Event.Time < cutoff {
			return false
		}
		p.Seq = found.Through
	}
	return true
}

// read serves the waiting read that is furthest back, and with it all
// that the same page covers.
func (c *cache) read(ctx context.Context) {
	r, h := c.room, c.room.history
	r.mu.Lock()
	waiting, end, restarts := c.waiting, c.room.position, c.restarts
	c.waiting = nil
	r.mu.Unlock()

	after := slices.MinFunc(waiting, func(x, y pendingRead) int { return cmp.Compare(x.after.Seq, y.after.Seq) }).after
	h.storeReads.Add(1)
	page, err := h.store.Read(ctx, r.name, min(after.Seq, end.Seq), end)
	if err != nil {
		c.room.due.Store(0) // the history may have been replaced
	}
	found := Span{epoch: end.Epoch, asked: after.Seq, From: page.From, Through: page.Through, readAt: h.clock()}
	for _, m := range page.Messages {
		e := messageEvent(r.name, end.Epoch, m)
		found.records, found.size = append(found.records, Record{m.Seq, e}), found.size+event.Size(e)
	}

	r.mu.Lock()
	if err == nil && restarts == c.restarts && h.cachedBytes.Load() < maxCached {
		c.pages = append(c.pages, found)
		h.cachedBytes.Add(int64(found.size))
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
	r.mu.Unlock()
	for _, w := range waiting {
		w.then(found, err)
	}
}

// follow is given every update that moves the room.
func (c *cache) follow(u event.Update) {
	if c == nil {
		return
	}
	if u.Route == event.Skip || u.Route == event.Restart {
		c.restart() // a purge may be among what was missed
		return
	}
	total := &c.room.history.cachedBytes
	if c.tail.Through = u.Position.Seq; u.Event != nil && u.Event.Kind == event.Message {
		c.tail.records, c.tail.size = append(c.tail.records, Record{u.Position.Seq, u.Event}), c.tail.size+event.Size(u.Event)
		total.Add(int64(event.Size(u.Event)))
	}
	for len(c.tail.records) > 0 && (c.tail.size > maxTail || total.Load() > maxCached) {
		c.trimTail()
	}
}

func (c *cache) trimTail() {
	t := &c.tail
	oldest := t.records[0]
	t.records, t.size, t.asked, t.From = t.records[1:], t.size-event.Size(oldest.Event), oldest.Seq, oldest.Seq
	c.room.history.cachedBytes.Add(-int64(event.Size(oldest.Event)))
}

// restart forgets everything, and a read that is under way.
func (c *cache) restart() {
	if c == nil {
		return
	}
	size := c.tail.size
	for _, page := range c.pages {
		size += page.size
	}
	c.room.history.cachedBytes.Add(-int64(size))
	now := c.room.position
	c.pages, c.tail = nil, Span{epoch: now.Epoch, asked: now.Seq, From: now.Seq, Through: now.Seq}
	c.restarts++
}

func (c *cache) drop() {
	if c != nil {
		c.restart()
		c.room.cache = nil
		h := c.room.history
		h.mu.Lock()
		delete(h.cached, c.room)
		h.mu.Unlock()
	}
}

func (h *History) expireCaches() {
	h.mu.Lock()
	rooms := slices.Collect(maps.Keys(h.cached))
	h.mu.Unlock()
	for _, r := range rooms {
		r.mu.Lock()
		r.cache.expire()
		r.mu.Unlock()
	}
}

func (c *cache) expire() {
	if c == nil {
		return
	}
	h := c.room.history
	cutoff := h.clock() - cacheKeep
	if c.usedAt < cutoff && !c.reading {
		c.drop()
		return
	}
	for len(c.pages) > 0 && c.pages[0].readAt < cutoff {
		h.cachedBytes.Add(-int64(c.pages[0].size))
		c.pages = slices.Delete(c.pages, 0, 1)
	}
}
