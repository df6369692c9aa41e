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
}

// Page calls done, from any goroutine, with a page of about maxBytes at most. q must have passed its Check.
func (h *History) Page(q Query, maxBytes int, done func(Page, error)) {
	shareRead(&h.reads, q, func(ctx context.Context) (Page, error) { return h.readPage(ctx, q, maxBytes) }, done)
}

func (h *History) readPage(ctx context.Context, q Query, maxBytes int) (page Page, err error) {
	name, text := q.cursor()
	from, _ := parseCursor(text)
	query := store.Query{Seq: from.seq, Forward: q.After != "", Limit: event.PageSize(q.Limit), MaxBytes: maxBytes, Overhead: 2*len(q.Room) + event.Overhead}
	if q.Before != "" {
		query.Seq = max(from.seq, 1)
	}
	h.storeReads.Add(1)
	excerpt, end, err := h.store.Excerpt(ctx, q.Room, query)
	if err != nil {
		return page, err
	}
	// The shard knows the timelines as far as it has got.
	s, newest := h.shardOf(q.Room), min(from.seq, end)
	if len(excerpt.Messages) > 0 {
		newest = max(newest, excerpt.Messages[len(excerpt.Messages)-1].Seq)
	}
	if err := s.await(ctx, newest); err != nil {
		return page, err
	}
	names := s.names.Load()
	if names.streamEpoch != excerpt.Epoch {
		return page, errBehind
	}
	if text != "" && !names.gave(q.Room, from) {
		return page, event.BadRequest.Errorf("%q is a cursor of another room, or of a history that has been replaced", name)
	}
	page.More, page.Gap = excerpt.More, excerpt.Lost || query.Forward && from.seq < names.timelines.LossBefore()
	for _, m := range excerpt.Messages {
		page.Messages = append(page.Messages, names.message(q.Room, m))
	}
	return page, nil
}

// AddPage adds a page's fields to a reply, as clients and the REST API show them.
func AddPage(o jsontext.Object, page Page) jsontext.Object {
	if o = jsontext.List(o, "messages", page.Messages, event.AppendJSON).Flag("more", page.More); page.Gap {
		o = o.Flag("gap", true)
	}
	return o
}
