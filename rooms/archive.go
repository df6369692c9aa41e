package rooms

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bus"
)

const (
	// archiveKeep is how long what was read stays for others who resume.
	archiveKeep = 10 * time.Second
	// maxArchived bounds all of a node's archives, and maxTail one's live part.
	// Past them, replays still work, and read the store more often.
	maxArchived = 64 << 20
	maxTail     = 1 << 20
)

// span is a stretch of a room that is known to be complete: events are all
// that was stored with from < seq ≤ through. What lay between asked and from
// may have been lost. Its events never change.
type span struct {
	tag                  uint64
	asked, from, through uint64
	events               []*Event
	size                 int
	readAt               time.Duration
}

func (sp span) covers(p place) bool {
	return p.tag == sp.tag && sp.asked <= p.seq && p.seq < sp.through
}

// archive lets a room's replays share reads of the store. It also keeps the live
// messages that come meanwhile, or a replay in a busy room would never catch up.
// The room's lock guards it, and its methods do nothing on nil.
type archive struct {
	feed     *feed
	pages    []span // in the order read
	tail     span
	restarts int

	waiting []recollection
	reading bool
	usedAt  time.Duration
}

type recollection struct {
	after place
	then  func(span, error)
}

// recall returns a span that covers a place behind the feed, if there is one in
// memory. Otherwise it calls then later, from any goroutine. To decide on a
// resume, memory counts only if it holds all that follows: the store may have
// lost the rest since.
func (f *feed) recall(after place, deciding bool, then func(span, error)) (found span, cached bool) {
	r := f.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.archive == nil {
		f.archive = &archive{feed: f}
		f.archive.restart()
		r.hub.startTending(r)
	}
	a := f.archive
	a.usedAt = r.hub.clock()
	if found, cached = a.find(after); cached && (!deciding || after.seq < found.from || a.holdsAllAfter(after)) {
		return found, true
	}
	if a.waiting = append(a.waiting, recollection{after, then}); !a.reading {
		a.reading = true
		r.hub.reads.do(a.read)
	}
	return span{}, false
}

func (a *archive) find(p place) (span, bool) {
	if a.tail.covers(p) {
		return a.tail, true
	}
	for _, page := range slices.Backward(a.pages) {
		if page.covers(p) {
			return page, true
		}
	}
	return span{}, false
}

// holdsAllAfter also keeps to the history's limits, so that whether a client
// recovers does not depend on who else has just resumed.
func (a *archive) holdsAllAfter(p place) bool {
	limits := a.feed.room.hub.bus.History()
	count, cutoff := 0, time.Now().Add(-limits.TTL).UnixMilli()
	for p.seq < a.feed.place.seq {
		found, cached := a.find(p)
		events := found.after(p.seq)
		if count += len(events); !cached || p.seq < found.from || count > limits.Size || len(events) > 0 && events[0].Time < cutoff {
			return false
		}
		p.seq = found.through
	}
	return true
}

// read serves the waiting recollection that is furthest back, and with it all
// that the same page covers.
func (a *archive) read(ctx context.Context) {
	r, h := a.feed.room, a.feed.room.hub
	r.mu.Lock()
	waiting, epoch, end, restarts := a.waiting, a.feed.epoch, a.feed.place, a.restarts
	a.waiting = nil
	r.mu.Unlock()

	after := slices.MinFunc(waiting, func(x, y recollection) int { return cmp.Compare(x.after.seq, y.after.seq) }).after
	h.counts.storeReads.Add(1)
	page, err := h.bus.Read(ctx, r.name, min(after.seq, end.seq), bus.Position{Epoch: epoch, Seq: end.seq})
	if err != nil {
		a.feed.due.Store(0) // the history may have been replaced
	}
	found := span{tag: end.tag, asked: after.seq, from: page.From, through: page.Through, readAt: h.clock()}
	for _, m := range page.Messages {
		e := storedEvent(r.name, end, m)
		found.events, found.size = append(found.events, e), found.size+e.size()
	}

	r.mu.Lock()
	if err == nil && restarts == a.restarts && h.archived.Load() < maxArchived {
		a.pages = append(a.pages, found)
		h.archived.Add(int64(found.size))
	}
	waiting = slices.DeleteFunc(waiting, func(w recollection) bool {
		served := err != nil || w.after.tag != end.tag || w.after.seq >= end.seq || found.covers(w.after)
		if !served {
			a.waiting = append(a.waiting, w)
		}
		return !served
	})
	if a.reading = len(a.waiting) > 0; a.reading {
		h.reads.do(a.read)
	}
	r.mu.Unlock()
	for _, w := range waiting {
		w.then(found, err)
	}
}

// follow is given every event that moves the feed.
func (a *archive) follow(e *Event) {
	if a == nil {
		return
	}
	if e.route == skip || e.route == restart {
		a.restart() // a purge may be among what was missed
		return
	}
	archived := &a.feed.room.hub.archived
	if a.tail.through = e.place.seq; e.Kind == Message {
		a.tail.events, a.tail.size = append(a.tail.events, e), a.tail.size+e.size()
		archived.Add(int64(e.size()))
	}
	for len(a.tail.events) > 0 && (a.tail.size > maxTail || archived.Load() > maxArchived) {
		a.trimTail()
	}
}

func (a *archive) trimTail() {
	t := &a.tail
	oldest := t.events[0]
	t.events, t.size, t.asked, t.from = t.events[1:], t.size-oldest.size(), oldest.place.seq, oldest.place.seq
	a.feed.room.hub.archived.Add(-int64(oldest.size()))
}

// restart forgets everything, and a read that is under way.
func (a *archive) restart() {
	if a == nil {
		return
	}
	size := a.tail.size
	for _, page := range a.pages {
		size += page.size
	}
	a.feed.room.hub.archived.Add(-int64(size))
	now := a.feed.place
	a.pages, a.tail = nil, span{tag: now.tag, asked: now.seq, from: now.seq, through: now.seq}
	a.restarts++
}

func (a *archive) drop() {
	if a != nil {
		a.restart()
		a.feed.archive = nil
	}
}

func (a *archive) tend() {
	h := a.feed.room.hub
	cutoff := h.clock() - archiveKeep
	if a.usedAt < cutoff && !a.reading {
		a.drop()
		return
	}
	for len(a.pages) > 0 && a.pages[0].readAt < cutoff {
		h.archived.Add(-int64(a.pages[0].size))
		a.pages = slices.Delete(a.pages, 0, 1)
	}
}
