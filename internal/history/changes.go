package history

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// changeTimeout bounds one edit or delete, with its waits for rivals.
const changeTimeout = 10 * time.Second

// Change asks for a message to be edited or deleted.
type Change struct {
	// Target is the message's cursor.
	Room, Target string
	Delete       bool
	// Data and Binary are those of an edit.
	Data   []byte
	Binary bool
	// Author, unless it is empty, must be the message's user.
	Author string
}

// NotFound is the error for a target that is not in its room's history.
func (c Change) NotFound() error {
	return event.NotFound.Errorf("the history of room %q has no message with the cursor %.60q", c.Room, c.Target)
}

// Change returns the event that members get, once this node has applied it.
func (h *History) Change(ctx context.Context, c Change) (*event.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	s := h.shardOf(c.Room)
	if err := s.seeAcknowledged(ctx); err != nil {
		return nil, err
	}
	for lost := (rivalry{}); ; {
		e, err := s.change(ctx, c, &lost)
		if !errors.Is(err, store.ErrRival) || !flow.Sleep(ctx, time.Millisecond) {
			return e, err
		}
	}
}

// rivalry is a version of a message, and the record that was first to change it.
type rivalry struct{ version, winner uint64 }

// FindTarget returns the refusal that a change would meet just now, or nil.
func (h *History) FindTarget(ctx context.Context, c Change) error {
	s := h.shardOf(c.Room)
	err := s.seeAcknowledged(ctx)
	if err == nil {
		_, _, err = s.findTarget(ctx, c)
	}
	return err
}

func (s *shard) findTarget(ctx context.Context, c Change) (message Record, view roomView, err error) {
	target, readable := parseCursor(c.Target)
	found, err := s.read(ctx, c.Room, func(v roomView) []store.IndexEntry {
		if view = v; !readable || !v.names.gave(c.Room, target) {
			return nil
		}
		return v.Message(target.seq)
	})
	switch {
	case err != nil:
		return message, view, err
	case len(found) == 0:
		return message, view, c.NotFound()
	case c.Author != "" && found[0].Event.User != c.Author:
		return message, view, event.Forbidden.Errorf("the message is somebody else's")
	}
	return found[0], view, nil
}

// change makes one attempt, on the message as this node knows it.
func (s *shard) change(ctx context.Context, c Change, lost *rivalry) (*event.Event, error) {
	target, view, err := s.findTarget(ctx, c)
	if err != nil {
		return nil, err
	}
	r := store.Followed{Room: c.Room, Change: &store.Change{Target: target.Seq, Deletes: true, Outgrown: view.Floor}}
	if was := target.Event; !c.Delete {
		r.Message = store.Message{User: was.User, Data: c.Data, Binary: c.Binary}
		r.Change = &store.Change{Target: target.Seq, Published: was.Time, Confirm: was.Confirm}
	}
	version := view.Version(target.Seq)
	id := view.names.at(c.Room, version).String()
	if lost.version == version && lost.winner != 0 {
		id += " " + strconv.FormatUint(lost.winner, 10) // the store remembers a rival that it does not have
	}
	err = s.withReminder(ctx, c.Room, func() error { return s.writeChange(ctx, view.names, &r, id) })
	if errors.Is(err, store.ErrRival) {
		*lost = rivalry{version, r.Seq}
	}
	if err != nil {
		return nil, err
	}
	if now, err := s.view(ctx, c.Room); err == nil && target.Seq <= now.Purged() && now.Purged() < r.Seq {
		return nil, c.NotFound()
	}
	return s.names.Load().event(c.Room, r), nil
}

// writeChange sets r's time and sequence number, and returns once that is applied. So it does for a rival's.
func (s *shard) writeChange(ctx context.Context, names *cursorNames, r *store.Followed, version string) error {
	h := s.history
	for due := time.Now().Add(maxWait); !s.verified() || !r.Change.Deletes && !s.hasSpace(); {
		if time.Now().After(due) || !flow.Sleep(ctx, 10*time.Millisecond) {
			return errBehind
		}
	}
	if s.names.Load().epoch != names.epoch {
		return errBehind // the target may be of another history
	}
	var err error
	r.Time = time.Now().UnixMilli()
	if r.Seq, err = h.store.WriteChange(ctx, r.Room, r.Message, *r.Change, version); r.Seq != 0 {
		if err := s.await(ctx, r.Seq); err != nil {
			return err
		}
	}
	if err == nil && r.Change.Deletes {
		h.deletes.Add(1)
	} else if err == nil {
		h.edits.Add(1)
	}
	return err
}

// withReminder makes writes that leave obsolete records in a room, so that they are
// erased whenever this node dies. A reminder lasts for eraseDelay at least.
func (s *shard) withReminder(ctx context.Context, room string, write func() error) error {
	began, keeper := time.Now(), s.history.store
	if err := keeper.Remind(ctx, room); err != nil {
		return err
	}
	err := write()
	if time.Since(began) < eraseDelay/2 {
		return err
	}
	if again := keeper.Remind(context.WithoutCancel(ctx), room); err == nil {
		return again
	}
	return err
}

// Purge deletes a room's history. Cursors from before it no longer resume.
func (h *History) Purge(ctx context.Context, room string) error {
	purge := func() error {
		_, err := flow.Result(ctx, func(done func(*event.Event, error)) {
			if err := h.Append(room, store.Message{Purge: true}, "", done); err != nil {
				done(nil, err)
			}
		})
		return err
	}
	s := h.shardOf(room)
	if h.store.Current() {
		return s.withReminder(ctx, room, purge)
	}
	if err := purge(); err != nil || !h.store.Current() {
		return err
	}
	return h.store.Remind(ctx, room) // the upgrade came between
}

// event returns what members are told of a room's message or change.
func (n *cursorNames) event(room string, r store.Followed) *event.Event {
	c := r.Change
	if c == nil || c.Target == r.Seq {
		return n.current(room, r)
	}
	e := &event.Event{Kind: event.Edited, Room: room, Data: r.Data, Binary: r.Binary, Time: r.Time}
	if e.Cursor, e.Target = n.at(room, r.Seq).String(), n.at(room, c.Target).String(); c.Deletes {
		e.Kind = event.Deleted
	}
	return e
}

// current returns a message as its own record or an edit has it.
func (n *cursorNames) current(room string, r store.Followed) *event.Event {
	c := r.Change
	if c == nil {
		return n.message(room, r.Message)
	}
	e := n.message(room, store.Message{User: r.User, Data: r.Data, Binary: r.Binary, Time: c.Published, Seq: c.Target})
	e.Edited, e.Confirm = r.Time, c.Confirm
	return e
}

// Seq returns the number by which a cursor sorts among those of its room.
func Seq(cursor string) uint64 {
	c, _ := parseCursor(cursor)
	return c.seq
}

// outdates is false for a text that has merely left history, or is of another store.
func (v roomView) outdates(t event.Text) bool {
	version, readable := parseCursor(t.Cursor)
	return readable && v.names.gave(t.Room, version) && v.Outdates(Seq(t.Target), version.seq)
}

// Outdated reports whether a text has since been replaced, deleted or purged. Unless it must
// be exact, it goes by what this node has applied, and normally needs no call to the store.
func (h *History) Outdated(ctx context.Context, t event.Text, exact bool) (bool, error) {
	s, version := h.shardOf(t.Room), Seq(t.Cursor)
	if exact {
		if err := s.seeAcknowledged(ctx); err != nil {
			return false, err
		}
	}
	s.mu.Lock()
	unchanged := s.verified() && version >= s.recent.from && len(s.recent.changesAfter(t.Room, version)) == 0
	s.mu.Unlock()
	if unchanged {
		return false, nil
	}
	view, err := s.view(ctx, t.Room)
	return err == nil && view.outdates(t), err
}
