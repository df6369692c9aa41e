package hub

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// pacePatience is how long a batch waits for a member that reads nothing. It
	// is not waited for again until it has caught up.
	pacePatience = 3 * time.Second
	// maxPacing bounds all of one batch's waiting.
	maxPacing = time.Minute
)

// Result is what became of one publication of a batch.
type Result struct {
	// Cursor is empty if it was not stored.
	Cursor string
	Err    error
}

// PublishAll publishes in order. After each quarter of a client's queue it
// waits until the members that are reading have taken what they were sent, on
// every node, so that a batch does not by itself make one too slow.
func (h *Hub) PublishAll(ctx context.Context, batch []Publication) []Result {
	results := make([]Result, len(batch))
	var inFlight sync.WaitGroup
	paceUntil := time.Now().Add(maxPacing)
	size, rooms := 0, map[string]struct{}{}
	for i, p := range batch {
		cost := event.DataSize(p.Data, p.Binary) + len(p.Room) + len(p.User) + event.Overhead
		if p.Slot == "" && size > 0 && size+cost > h.opts.MaxQueue/4 {
			inFlight.Wait()
			for time.Now().Before(paceUntil) && ctx.Err() == nil && h.membersAreBehind(ctx, slices.Collect(maps.Keys(rooms))) {
				continue
			}
			size, rooms = 0, map[string]struct{}{}
		}
		if p.Slot == "" && h.Check(p) == nil { // a member that is behind skips a slot's values
			size, rooms[p.Room] = size+cost, struct{}{}
		}
		inFlight.Add(1)
		h.submit(ctx, p, func(cursor string, err error) {
			results[i] = Result{cursor, err}
			inFlight.Done()
		})
	}
	inFlight.Wait()
	return results
}

func (h *Hub) membersAreBehind(ctx context.Context, rooms []string) bool {
	behind, _ := h.pace.Ask(ctx, rooms)
	return slices.Contains(behind, true)
}

// awaitMembers waits for up to pacePatience, and reports whether some member is
// still behind although it has been reading.
func (h *Hub) awaitMembers(ctx context.Context, rooms []string) (behind bool, err error) {
	if _, err := flow.Result(ctx, h.bus.Sync); err != nil {
		return false, err
	}
	queued := map[*Client]int{} // of those that are behind, when they were found
	for _, q := range h.queues {
		here, err := onLoopOf(ctx, q.After, func() map[*Client]int { return h.findLaggards(q, rooms) })
		if err != nil {
			return false, err
		}
		maps.Copy(queued, here)
	}
	laggards := slices.Collect(maps.Keys(queued))
	for giveUp := time.Now().Add(pacePatience); len(laggards) > 0 && flow.Sleep(ctx, 2*time.Millisecond); {
		last := time.Now().After(giveUp)
		count, err := h.Visit(ctx, laggards, func(c *Client) bool {
			c.stuck = last && c.lags() && c.conn.Buffered() >= queued[c]
			return c.lags() && !c.stuck
		})
		if count == 0 || last || err != nil {
			return count > 0, err
		}
	}
	return false, ctx.Err()
}

func (c *Client) lags() bool { return c.conn.Stalled() && c.conn.Buffered() > c.hub.opts.MaxQueue/4 }

func (h *Hub) findLaggards(q *fanout.LoopQueue, rooms []string) (queued map[*Client]int) {
	q.Flush()
	queued = map[*Client]int{}
	for _, name := range rooms {
		for _, c := range h.membersOn(q, name) {
			if c.stuck = c.stuck && c.lags(); c.lags() && !c.stuck {
				queued[c] = c.conn.Buffered()
			}
		}
	}
	return queued
}
