package store

import (
	"context"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/flow"
)

// inbox takes the replies to all requests that get several, through one
// subscription. With one for each, a NATS that limits them would leave some unanswered.
type inbox struct {
	prefix string

	mu   sync.Mutex
	open map[string]*replies // by subject
	last uint64
}

func (in *inbox) subscribe(conn *nats.Conn) error {
	in.prefix, in.open = conn.NewInbox()+".", map[string]*replies{}
	subscription, err := conn.Subscribe(in.prefix+"*", func(reply *nats.Msg) {
		in.mu.Lock()
		defer in.mu.Unlock()
		if r := in.open[reply.Subject]; r != nil { // or its request has ended
			r.arrived.Put(reply)
		}
	})
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(-1, -1) // each request bounds its replies
}

// replies are those to one subject. They belong to one goroutine.
type replies struct {
	subject string
	arrived *flow.Queue[*nats.Msg]
	taken   []*nats.Msg
}

// expect returns a new subject's replies, which must be given to forget.
func (in *inbox) expect() *replies {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.last++
	r := &replies{subject: in.prefix + strconv.FormatUint(in.last, 36), arrived: flow.NewQueue[*nats.Msg]()}
	in.open[r.subject] = r
	return r
}

func (in *inbox) forget(r *replies) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.open, r.subject)
}

func (r *replies) next(ctx context.Context) (*nats.Msg, error) {
	for len(r.taken) == 0 {
		select {
		case <-r.arrived.Ready():
			r.taken = r.arrived.Take(nil)
		case <-ctx.Done():
			return nil, Unavailable(ctx.Err())
		}
	}
	reply := r.taken[0]
	r.taken = r.taken[1:]
	return reply, nil
}
