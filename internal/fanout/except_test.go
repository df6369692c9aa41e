package fanout

import (
	"strconv"
	"testing"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/testkit"
)

type taggedClient struct {
	*client
	tag uint64
}

func (c taggedClient) Tag() uint64 { return c.tag }

func TestAnEventIsKeptFromTheMemberWithItsTag(t *testing.T) {
	l, r := newLoop(), new(Room)
	clients := []*client{l.join(r, Live), new(client), new(client), new(client)}
	for tag, c := range clients[1:] {
		c.Add(r, l.LoopQueue, Output{words, taggedClient{c, uint64(tag + 1)}}, c)
		c.SetState(Live)
	}
	for i, tag := range []uint64{1, 0, 2, 2, 1, 9, 0, 1} {
		u := update(event.ToAll, strconv.Itoa(i*7))
		u.Event.Except = tag
		r.Emit(u)
	}
	l.finish()
	const all = "0 7 14 21 28 35 42 49"
	for i, want := range []string{all, "7 14 21 35 42", "0 7 28 35 42 49", all} {
		testkit.Equal(t, "member "+strconv.Itoa(i), clients[i].take(), want)
	}
	testkit.Equal(t, "runs of the third", clients[2].deliveries, 2)
	testkit.Equal(t, "deliveries", l.Stats().Deliveries, 27)
}

func TestABarrierFallsBetweenEarlierAndLaterUpdates(t *testing.T) {
	for _, earlier := range []int{0, 3, 35} { // the last takes several turns
		l, r := newLoop(), new(Room)
		c := l.join(r, Live)
		emitMany(r, earlier)
		seen := -1
		l.Barrier(func() { seen = len(c.got) })
		emitMany(r, 2)
		l.Flush()
		l.finish()
		testkit.Equal(t, "before the barrier", seen, earlier)
		testkit.Equal(t, "in all", len(c.got), earlier+2)
	}
}
