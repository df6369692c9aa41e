package rooms

import (
	"context"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/names"
)

// The sizes of a page of any list. A larger limit is cut.
const (
	defaultLimit = 100
	maxLimit     = 1000
)

func pageSize(limit int) int {
	if limit <= 0 {
		return defaultLimit
	}
	return min(limit, maxLimit)
}

// HistoryQuery asks for the page of messages nearest to a cursor, or else the newest.
type HistoryQuery struct {
	Room string
	// At most one of these cursors is set. They are exclusive.
	Before, After string
	Limit         int
}

// Check says what is wrong with the query's form.
func (q HistoryQuery) Check() error {
	if err := names.CheckRoom(q.Room); err != nil {
		return badRequest(err)
	}
	if q.Before != "" && q.After != "" {
		return BadRequest.Errorf(`give "before" or "after", not both`)
	}
	if name, cursor := q.cursor(); cursor != "" {
		if _, readable := parsePlace(cursor); !readable {
			return BadRequest.Errorf("%q is not a cursor", name)
		}
	}
	return nil
}

func (q HistoryQuery) cursor() (name, cursor string) {
	if q.After != "" {
		return "after", q.After
	}
	return "before", q.Before
}

// HistoryPage is shared among those who asked alike, and must not be changed.
type HistoryPage struct {
	// Messages are oldest first. They fit half of a client's queue, or are one.
	Messages []*Event
	// More says that there are others in the query's direction.
	More bool
	// Gap says that messages right after the query's After may be gone.
	Gap bool
}

// History calls done, perhaps before it returns. q must have passed its Check. A
// room without history has an empty one.
func (c *Client) History(q HistoryQuery, done func(HistoryPage, error)) {
	if err := c.mayUse(q.Room); err != nil {
		done(HistoryPage{}, err)
		return
	}
	c.hub().history(q, whenRoomy(c, func(page HistoryPage, err error) {
		if err == nil {
			err = c.mayUse(q.Room)
		}
		done(page, err)
	}))
}

// History is [Client.History] for the backend.
func (h *Hub) History(ctx context.Context, q HistoryQuery) (HistoryPage, error) {
	if err := q.Check(); err != nil {
		return HistoryPage{}, err
	}
	return await(ctx, func(done func(HistoryPage, error)) { h.history(q, done) })
}

func (h *Hub) history(q HistoryQuery, done func(HistoryPage, error)) {
	if !h.Policy(q.Room).History {
		done(HistoryPage{}, nil)
		return
	}
	shareRead(&h.reads, q, func(ctx context.Context) (HistoryPage, error) { return h.readHistory(ctx, q) }, done)
}

func (h *Hub) readHistory(ctx context.Context, q HistoryQuery) (page HistoryPage, err error) {
	name, cursor := q.cursor()
	from, _ := parsePlace(cursor)
	query := bus.Query{Seq: from.seq, Forward: q.After != "", Limit: pageSize(q.Limit), MaxBytes: h.opts.MaxQueue / 2, Overhead: 2*len(q.Room) + eventOverhead}
	if q.Before != "" {
		query.Seq = max(from.seq, 1)
	}
	h.counts.storeReads.Add(1)
	excerpt, err := h.bus.Excerpt(ctx, q.Room, query)
	if err != nil {
		return page, err
	}
	origin := placeOf(q.Room, bus.Position{Epoch: excerpt.Epoch})
	if cursor != "" && from.tag != origin.tag {
		return page, BadRequest.Errorf("%q is a cursor of another room, or of a history that has been replaced", name)
	}
	page.More, page.Gap = excerpt.More, excerpt.Lost
	for _, m := range excerpt.Messages {
		page.Messages = append(page.Messages, storedEvent(q.Room, origin, m))
	}
	return page, nil
}

// Purge deletes a room's history. Cursors from before it no longer resume.
func (h *Hub) Purge(ctx context.Context, room string) error {
	if err := names.CheckRoom(room); err != nil || h.surveyors == nil {
		return badRequest(err)
	}
	_, err := await(ctx, func(done func(bus.Position, error)) {
		if err := h.bus.Append(room, bus.Message{Purge: true}, "", done); err != nil {
			done(bus.Position{}, err)
		}
	})
	return err
}
