package store

import (
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
)

// inbox takes the replies to all requests that get several, through one
// subscription. With one for each, a NATS that limits them would leave some unanswered.
type inbox struct {
	prefix string

	mu   sync.Mutex
	open map[string]chan *nats.Msg // by subject
	last uint64
}

func (in *inbox) subscribe(conn *nats.Conn) error {
	in.prefix, in.open = conn.NewInbox()+".", map[string]chan *nats.Msg{}
	subscription, err := conn.Subscribe(in.prefix+"*", func(reply *nats.Msg) {
		in.mu.Lock()
		defer in.mu.Unlock()
		select {
		case in.open[reply.Subject] <- reply:
		default: // its request has ended
		}
	})
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(-1, -1) // each request bounds its replies
}

// expect returns a subject for up to count replies, which must be given to forget.
func (in *inbox) expect(count int) (subject string, replies <-chan *nats.Msg) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.last++
	subject = in.prefix + strconv.FormatUint(in.last, 36)
	in.open[subject] = make(chan *nats.Msg, count)
	return subject, in.open[subject]
}

func (in *inbox) forget(subject string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.open, subject)
}
