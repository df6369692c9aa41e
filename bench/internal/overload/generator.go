package overload

import (
	"context"
	"time"
)

// tick is how often a generator sends what has become due.
const tick = time.Millisecond

// Generator makes requests of one kind. Its own methods are for one goroutine at a time.
type Generator struct {
	Tally
	// send starts batch requests, and does not wait for the gateway.
	send  func()
	batch int
}

func (g *Generator) sendBatch() {
	g.open.Add(int64(g.batch))
	g.send()
}

// Offer makes rate requests a second for d, however many are still unanswered.
func (g *Generator) Offer(ctx context.Context, rate float64, d time.Duration) {
	for began, sent := time.Now(), 0; time.Since(began) < d && ctx.Err() == nil; {
		if early := time.Duration(float64(sent)/rate*float64(time.Second)) - time.Since(began); early > 0 {
			time.Sleep(min(max(early, tick), d-time.Since(began)))
			continue
		}
		g.sendBatch()
		sent += g.batch
	}
}

// KeepOpen makes requests for d, as fast as it can with a number of them unanswered.
func (g *Generator) KeepOpen(ctx context.Context, count int, d time.Duration) {
	for began := time.Now(); time.Since(began) < d && ctx.Err() == nil; {
		if g.open.Load() < int64(count) {
			g.sendBatch()
		} else {
			time.Sleep(tick)
		}
	}
}

// Drain waits until every request has its outcome, which takes about [Patience] at most.
func (g *Generator) Drain(ctx context.Context) {
	for g.open.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * tick)
	}
}
