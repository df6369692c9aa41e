package history

import (
	"context"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// checker is the goroutine that checks one shard's rooms against the store:
// those that are due, and those that a join is waiting for. All that come
// together share one survey.
type checker struct {
	history  *History
	shard    int
	requests *flow.Queue[checkRequest] // at most one for each client

	mu    sync.Mutex
	rooms map[*Room]struct{} // the open ones
}

type checkRequest struct {
	room *Room
	then func(error)
}

// request calls then, on the checker, once r has been brought up to where the
// store stood at some time after the call.
func (c *checker) request(r *Room, then func(error)) { c.requests.Put(checkRequest{r, then}) }

// requestWithProof is request, with no way for a deposed leader to mislead it. It costs a write.
func (c *checker) requestWithProof(r *Room, then func(error)) {
	shareRead(&c.history.reads, c, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.history.store.ProveEnd(ctx, c.shard)
	}, func(_ struct{}, err error) {
		if err != nil {
			then(err)
		} else {
			c.request(r, then)
		}
	})
}

func (c *checker) add(r *Room) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rooms[r] = struct{}{}
}

func (c *checker) remove(r *Room) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.rooms, r)
}

func (c *checker) run(ctx context.Context) {
	ticker := time.NewTicker(c.history.within(checkQuiet) / 2)
	defer ticker.Stop()
	for {
		chosen := map[*Room]struct{}{}
		select {
		case <-ctx.Done():
			return
		case <-c.requests.Ready():
		case <-ticker.C:
			c.chooseDue(chosen)
		}
		requests := c.requests.Take(nil)
		for _, request := range requests {
			chosen[request.room] = struct{}{}
		}
		if len(chosen) == 0 {
			continue
		}
		err := c.survey(ctx, chosen)
		for _, request := range requests {
			request.then(err)
		}
	}
}

func (c *checker) chooseDue(chosen map[*Room]struct{}) {
	now := int64(c.history.clock())
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := range c.rooms {
		if r.due.Load() <= now {
			chosen[r] = struct{}{}
		}
	}
}

// survey leaves rooms due if it fails.
func (c *checker) survey(ctx context.Context, rooms map[*Room]struct{}) error {
	h := c.history
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	started := h.clock()
	marks := make([]store.Watermark, 0, len(rooms))
	for r := range rooms {
		r.mu.Lock()
		if r.ready {
			marks = append(marks, store.Watermark{Room: r.name, Position: r.position})
		}
		r.mu.Unlock()
	}
	result, err := h.store.Survey(ctx, c.shard, marks)
	if err != nil {
		return err
	}
	if len(result.Unsettled) > 0 {
		// Most of what seems to be missing is only on its way.
		_, _ = flow.Result(ctx, h.syncBus)
	}
	for r := range rooms {
		r.applySurvey(result, started)
	}
	return nil
}
