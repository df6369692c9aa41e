package fanout

import (
	"log/slog"
	"strconv"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
)

// loop runs its tasks when the test says so.
type loop struct {
	*LoopQueue
	tasks []func()
}

// newLoop returns a loop that delivers ten small messages in a turn.
func newLoop() *loop {
	l := new(loop)
	l.LoopQueue = NewLoopQueue(func(task func()) { l.tasks = append(l.tasks, task) }, 20*event.Overhead, slog.New(slog.DiscardHandler))
	return l
}

// turn contains a task's panic, as a real loop does.
func (l *loop) turn() {
	tasks := l.tasks
	l.tasks = nil
	for _, task := range tasks {
		func() {
			defer func() { _ = recover() }()
			task()
		}()
	}
}

func (l *loop) finish() {
	for len(l.tasks) > 0 {
		l.turn()
	}
}

var words = &event.Encoder{Encode: func(e *event.Event) []byte {
	if e.Kind == event.Gap {
		return []byte("gap ")
	}
	return []byte(e.Reason + " ")
}}

// client is a member's Sink and Owner. It notes a word for all that happens to it.
type client struct {
	Member
	got        []string
	deliveries int
	buffered   int
	// panics names the methods that do.
	panics string
}

func (l *loop) join(r *Room, state State) *client {
	c := new(client)
	c.Add(r, l.LoopQueue, Output{words, c}, c)
	c.SetState(state)
	return c
}

func (c *client) called(method string) {
	if strings.Contains(c.panics, method) {
		panic("a fault in " + method)
	}
}

func (c *client) Deliver(encoded []byte) {
	c.called("Deliver")
	c.got = append(c.got, strings.Fields(string(encoded))...)
	c.deliveries++
}

func (c *client) Stalled() bool {
	c.called("Stalled")
	return c.buffered > 0
}

func (c *client) FellBehind(seq uint64) {
	c.called("FellBehind")
	c.got = append(c.got, "behind:"+strconv.FormatUint(seq, 10))
}

func (c *client) Buffered() int { return c.buffered }
func (c *client) Overrun()      { c.got = append(c.got, "overrun") }
func (c *client) Abort()        { c.got = append(c.got, "aborted") }

func (c *client) take() string {
	got := strings.Join(c.got, " ")
	c.got = nil
	return got
}

// update has the size event.Overhead, whatever its word.
func update(route event.Route, word string) event.Update {
	return event.Update{Route: route, Event: &event.Event{Kind: event.Message, Reason: word}}
}

func stored(route event.Route, seq int) event.Update {
	u := update(route, strconv.Itoa(seq))
	if u.Position.Seq = uint64(seq); route == event.Skip || route == event.Advance {
		u.Event = nil
	}
	return u
}

func emitMany(r *Room, count int) {
	for range count {
		r.Emit(update(event.ToAll, "x"))
	}
}
