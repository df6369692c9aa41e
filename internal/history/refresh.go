package history

import (
	"slices"

	"github.com/roomcast/roomcast/internal/event"
)

// What was read for a member may wait for its loop or its socket, while the room
// changes. This file brings it up to date just before it is sent.

// refresh applies to records the changes that came after they were read. It reports false
// if they must be read again. The records are shared, so it changes a copy.
func (s *shard) refresh(room string, records []Record, readAt event.Position) ([]Record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(records) == 0 || readAt.Epoch != s.position.Epoch {
		return records, true
	}
	if readAt.Seq < s.recent.from {
		x := s.indexes.byRoom[room]
		return records, x != nil && x.use != nil && x.LastChange() <= readAt.Seq
	}
	changes, names := s.recent.changesAfter(room, readAt.Seq), s.names.Load()
	if len(changes) > 0 {
		records = slices.Clone(records)
	}
	for _, r := range changes {
		if r.Purge {
			return nil, false
		}
		target := names.at(room, r.Change.Target).String()
		records = slices.DeleteFunc(records, func(old Record) bool {
			return old.Event.Kind == event.Edited && old.Event.Target == target || old.Seq == r.Change.Target && r.Change.Deletes
		})
		if i := slices.IndexFunc(records, func(old Record) bool { return old.Seq == r.Change.Target }); i >= 0 {
			records[i].Event = names.current(room, r)
		}
	}
	return records, true
}

// Refresh returns a span without the text that has been replaced or deleted since it
// was read. It reports false if the span must be read again.
func (r *Room) Refresh(span Span) (_ Span, ok bool) {
	span.records, ok = r.shard.refresh(r.name, span.records, event.Position{Epoch: span.epoch, Seq: span.readAt})
	return span, ok
}

// Refresh is [Room.Refresh] for a page.
func (h *History) Refresh(room string, page Page) (_ Page, ok bool) {
	page.records, ok = h.shardOf(room).refresh(room, page.records, page.readAt)
	page.Messages = eventsOf(page.records)
	return page, ok
}

func eventsOf(records []Record) (events []*event.Event) {
	for _, r := range records {
		events = append(events, r.Event)
	}
	return events
}
