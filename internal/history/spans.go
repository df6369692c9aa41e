package history

import (
	"context"
	"sort"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// What one span has at most, unless one message is larger.
const spanMessages, spanBytes = 1000, 256 << 10

// Span is a stretch of a room that is known to be complete: it has all that was
// stored with From < Seq ≤ Through. What lay between the position that was asked
// for and From may have been lost. Its records never change.
type Span struct {
	From, Through uint64
	// Purged is where the room was last purged, or may be zero if that was before the position.
	Purged uint64

	epoch, asked, readAt uint64
	records              []Record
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

// Read returns a span that covers a position behind the room's, if there is one in
// memory. Otherwise it calls then later, from any goroutine. wanted is as in [History.Page].
func (r *Room) Read(after event.Position, wanted func() bool, then func(Span, error)) (found Span, cached bool) {
	s := r.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if found, cached = s.recentSpan(r.name, after, spanMessages); !cached {
		// There is one of these for each replay under way.
		go func() { then(r.readSpan(s.history.reads.whileWanted(wanted), after)) }()
	}
	return found, cached
}

func (r *Room) readSpan(ctx context.Context, after event.Position) (span Span, err error) {
	span.records, err = r.shard.read(ctx, r.name, func(view roomView) []store.IndexEntry {
		entries, more := view.Replay(store.Query{Seq: after.Seq, Forward: true, Limit: spanMessages, MaxBytes: spanBytes})
		span = Span{epoch: view.position.Epoch, asked: after.Seq, From: max(after.Seq, view.Floor), Through: view.position.Seq}
		if span.Purged, span.readAt = view.Purged(), view.position.Seq; more {
			span.Through = entries[len(entries)-1].Seq
		}
		return entries
	})
	return span, err
}
