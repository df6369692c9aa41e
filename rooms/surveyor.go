package rooms

import (
	"context"
	"sync"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/flow"
)

// surveyor is the goroutine that checks one shard's rooms against the store:
// those that are due, and those that a join is waiting for. All that come
// together share one survey.
type surveyor struct {
	hub      *Hub
	shard    int
	requests *flow.Queue[surveyRequest] // at most one for each client

	mu    sync.Mutex
	feeds map[*feed]struct{} // the open ones
}

type surveyRequest struct {
	feed *feed
	then func(error)
}

// request calls then, on the surveyor, once f has been brought up to where the
// store stood at some time after the call.
func (s *surveyor) request(f *feed, then func(error)) { s.requests.Put(surveyRequest{f, then}) }

// requestWithProof is request, with no way for a deposed leader to mislead it. It costs a write.
func (s *surveyor) requestWithProof(f *feed, then func(error)) {
	shareRead(&s.hub.reads, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.hub.bus.ProveEnd(ctx, s.shard)
	}, func(_ struct{}, err error) {
		if err != nil {
			then(err)
		} else {
			s.request(f, then)
		}
	})
}

func (s *surveyor) add(f *feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feeds[f] = struct{}{}
}

func (s *surveyor) remove(f *feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.feeds, f)
}

func (s *surveyor) run() {
	ticker := time.NewTicker(s.hub.within(surveyQuiet) / 2)
	defer ticker.Stop()
	for {
		chosen := map[*feed]struct{}{}
		select {
		case <-s.hub.ctx.Done():
			return
		case <-s.requests.Ready():
		case <-ticker.C:
			s.chooseDue(chosen)
		}
		requests := s.requests.Take(nil)
		for _, r := range requests {
			chosen[r.feed] = struct{}{}
		}
		if len(chosen) == 0 {
			continue
		}
		err := s.survey(chosen)
		for _, r := range requests {
			r.then(err)
		}
	}
}

func (s *surveyor) chooseDue(chosen map[*feed]struct{}) {
	now := int64(s.hub.clock())
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.feeds {
		if f.due.Load() <= now {
			chosen[f] = struct{}{}
		}
	}
}

// survey leaves feeds due if it fails.
func (s *surveyor) survey(feeds map[*feed]struct{}) error {
	h := s.hub
	ctx, cancel := context.WithTimeout(h.ctx, storeTimeout)
	defer cancel()
	started := h.clock()
	marks := make([]bus.Watermark, 0, len(feeds))
	for f := range feeds {
		f.room.mu.Lock()
		if f.open {
			marks = append(marks, bus.Watermark{Room: f.room.name, Position: bus.Position{Epoch: f.epoch, Seq: f.place.seq}})
		}
		f.room.mu.Unlock()
	}
	result, err := h.bus.Survey(ctx, s.shard, marks)
	if err != nil {
		return err
	}
	if len(result.Unsettled) > 0 {
		// Most of what seems to be missing is only on its way.
		_, _ = h.sync(ctx)
	}
	for f := range feeds {
		f.room.mu.Lock()
		if f.room.feed == f {
			f.settle(result, started)
		}
		f.room.mu.Unlock()
	}
	return nil
}
