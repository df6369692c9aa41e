package history

import (
	"context"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// Observer keeps track of the messages that await a confirmation.
type Observer interface {
	// Observe is given each record that asks for one or changes earlier messages, under its shard's lock.
	Observe(r store.Followed, cursor string)
	// BeforeTrim must succeed before a room's messages up to floor are deleted, or with an empty room a whole shard's.
	BeforeTrim(ctx context.Context, shard int, room string, floor uint64) error
}

// SetObserver must be called before the bus starts.
func (h *History) SetObserver(o Observer) { h.observer = o }

// observe must be called under the lock.
func (s *shard) observe(r store.Followed) {
	o := s.history.observer
	if o == nil || r.Room == "" {
		return
	}
	if _, to := r.Changes(); to != 0 {
		o.Observe(r, "")
	} else if r.ConfirmMS != 0 && r.Err == nil {
		o.Observe(r, s.names.Load().at(r.Room, r.Seq).String())
	}
}

func (s *shard) beforeTrim(ctx context.Context, room string, floor uint64) error {
	if s.history.observer == nil {
		return nil
	}
	return s.history.observer.BeforeTrim(ctx, s.index, room, floor)
}

// Observed returns the stretch of a shard, after from, that the observer has been
// given without a hole. Its epoch is the stream's, which all nodes share.
func (h *History) Observed(shard int) (from, to event.Position) {
	s := &h.shards[shard]
	s.mu.Lock()
	defer s.mu.Unlock()
	epoch := s.names.Load().streamEpoch
	return event.Position{Epoch: epoch, Seq: s.observedFrom}, event.Position{Epoch: epoch, Seq: s.position.Seq}
}

// ObserveAgain gives the observer some of the stored records that follow after, and returns how far it got toward upTo.
func (h *History) ObserveAgain(ctx context.Context, shard int, after, upTo uint64) (uint64, error) {
	records, err := h.store.ReadAfter(ctx, shard, after)
	if err != nil {
		return after, err
	}
	if len(records) == 0 {
		state, err := h.store.ReadState(ctx, shard)
		if err != nil || state.Records > 0 && state.First <= upTo {
			return after, errBehind // or a replica is
		}
		return upTo, nil
	}
	s := &h.shards[shard]
	s.mu.Lock()
	defer s.mu.Unlock()
	// Later ones too, as far as their cursors are known: a change may follow its message there.
	for _, r := range records {
		if r.Seq <= s.position.Seq {
			s.observe(r)
		}
	}
	return min(records[len(records)-1].Seq, upTo), nil
}

// AwaitEnd returns once this node has all of a shard that was acknowledged before the call.
func (h *History) AwaitEnd(ctx context.Context, shard int) error {
	return h.shards[shard].seeAcknowledged(ctx)
}

// Gave reports whether a cursor is one of a room's, and not ahead of this node.
func (h *History) Gave(room, text string) bool {
	s := h.shardOf(room)
	c, ok := parseCursor(text)
	return ok && c.seq <= s.current().Seq && s.names.Load().gave(room, c)
}
