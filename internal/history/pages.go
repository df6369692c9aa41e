package history

import (
	"context"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/store"
)

// Query asks for the page of messages nearest to a cursor, or else the newest.
type Query struct {
	Room string
	// At most one of these cursors is set. They are exclusive.
	Before, After string
	Limit         int
}

// Check says what is wrong with the query's form.
func (q Query) Check() error {
	if err := names.CheckRoom(q.Room); err != nil {
		return event.AsBadRequest(err)
	}
	if q.Before != "" && q.After != "" {
		return event.BadRequest.Errorf(`give "before" or "after", not both`)
	}
	if name, cursor := q.cursor(); cursor != "" {
		if _, readable := parseCursor(cursor); !readable {
			return event.BadRequest.Errorf("%q is not a cursor", name)
		}
	}
	return nil
}

func (q Query) cursor() (name, cursor string) {
	if q.After != "" {
		return "after", q.After
	}
	return "before", q.Before
}

// Page is shared among those who asked alike, and must not be changed.
type Page struct {
	// Messages are oldest first. They fit half of a client's queue, or are one.
	Messages []*event.Event
	// More says that there are others in the query's direction.
	More bool
	// Gap says that messages right after the query's After may be gone.
	Gap bool
	// Truncated says that the page has fewer messages than were asked for because
	// older ones were dropped, or may have been.
	Truncated bool

	// For [History.Refresh].
	records []Record
	readAt  event.Position
}

// Page calls done, from any goroutine, with a page of about maxBytes at most. q must have passed its Check.
// It may fail once wanted, which any goroutine may call, reports false.
func (h *History) Page(q Query, maxBytes int, wanted func() bool, done func(Page, error)) {
	// There is one of these for each request under way.
	go func() { done(h.shardOf(q.Room).page(h.reads.whileWanted(wanted), q, maxBytes)) }()
}

func (s *shard) page(ctx context.Context, q Query, maxBytes int) (page Page, err error) {
	name, text := q.cursor()
	from, _ := parseCursor(text)
	if err := s.seeAcknowledged(ctx); err != nil {
		return page, err
	}
	if text != "" && !s.names.Load().gave(q.Room, from) {
		return page, event.BadRequest.Errorf("%q is a cursor of another room, or of a history that has been replaced", name)
	}
	query := store.Query{Seq: from.seq, Forward: q.After != "", Limit: event.PageSize(q.Limit), MaxBytes: maxBytes, Overhead: 2*len(q.Room) + event.Overhead}
	if q.Before != "" {
		query.Seq = max(from.seq, 1)
	}
	records, err := s.read(ctx, q.Room, func(view roomView) []store.IndexEntry {
		entries, more := view.Select(query)
		page = Page{readAt: view.position, More: more, Gap: query.Forward && from.seq < max(view.Floor, view.names.timelines.LossBefore())}
		page.Truncated = !more && len(entries) < query.Limit && (page.Gap || !query.Forward && view.hasLost())
		return entries
	})
	page.Messages = eventsOf(records)
	if page.fit(maxBytes, query.Forward); query.Forward {
		page.records = records[:len(page.Messages)]
	} else {
		page.records = records[len(records)-len(page.Messages):]
	}
	return page, err
}

// AddPage adds a page's fields to a reply, as clients and the REST API show them.
func AddPage(o jsontext.Object, page Page) jsontext.Object {
	if o = jsontext.List(o, "messages", page.Messages, event.AppendJSON).Flag("more", page.More); page.Gap {
		o = o.Flag("gap", true)
	}
	if page.Truncated {
		o = o.Flag("truncated", true)
	}
	return o
}
