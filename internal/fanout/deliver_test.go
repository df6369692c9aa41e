package fanout

import (
	"testing"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/testkit"
)

func TestEachRouteReachesItsMembers(t *testing.T) {
	l, r := newLoop(), new(Room)
	joining, replaying, live, watcher := l.join(r, Joining), l.join(r, Replaying), l.join(r, Live), l.join(r, Live)
	watcher.SetWatching(true)
	for _, u := range []event.Update{
		update(event.ToAll, "all"), update(event.Volatile, "volatile"), update(event.ToWatchers, "online"),
		stored(event.ToLive, 1), stored(event.Advance, 2), stored(event.Skip, 5), stored(event.ToLive, 6),
		stored(event.Restart, 0), stored(event.ToLive, 1),
	} {
		r.Emit(u)
	}
	l.finish()
	testkit.Equal(t, "joining", joining.take(), "")
	testkit.Equal(t, "replaying", replaying.take(), "all volatile 0 1")
	testkit.Equal(t, "live", live.take(), "all volatile 1 behind:2 0 1")
	testkit.Equal(t, "watching", watcher.take(), "all volatile online 1 behind:2 0 1")
	testkit.Equal(t, "the position that a new loop starts at", newLoop().join(r, Live).Position().Seq, 1)
}

func TestATurnIsOneTaskAndOneDelivery(t *testing.T) {
	l, r := newLoop(), new(Room)
	c := l.join(r, Live)
	l.join(r, Live)
	emitMany(r, 5)
	testkit.Equal(t, "tasks", len(l.tasks), 1)
	l.turn()
	testkit.Equal(t, "deliveries", c.deliveries, 1)
	testkit.Equal(t, "stats", l.Stats(), Stats{Deliveries: 10, DeliveredBytes: 20})
}

func TestOnlyAMemberThatIsBehindMissesVolatileMessages(t *testing.T) {
	l, r := newLoop(), new(Room)
	slightly, far := l.join(r, Live), l.join(r, Live)
	slightly.buffered, far.buffered = 1, l.maxQueue/2
	r.Emit(update(event.Volatile, "typing"))
	r.Emit(update(event.ToAll, "text"))
	l.finish()
	testkit.Equal(t, "slightly behind", slightly.take(), "typing text")
	testkit.Equal(t, "far behind", far.take(), "text")
	testkit.Equal(t, "dropped", l.Stats().Dropped, 1)
}

func TestRemovingAMemberLeavesTheOthersAsTheyWere(t *testing.T) {
	l, r := newLoop(), new(Room)
	first, middle, last := l.join(r, Live), l.join(r, Live), l.join(r, Replaying)
	first.SetWatching(true)
	last.SetWatching(true)
	first.Remove()
	testkit.Equal(t, "states", []State{first.State(), middle.State(), last.State()}, []State{Gone, Live, Replaying})
	r.Emit(update(event.ToWatchers, "offline"))
	l.finish()
	testkit.Equal(t, "events", []string{first.take(), middle.take(), last.take()}, []string{"", "", "offline"})
	last.Remove()
	middle.Remove()
	emitMany(r, 1)
	testkit.Equal(t, "tasks for a loop without members", len(l.tasks), 0)
}

func TestCatchUpDeliversMessagesAndLetsPresenceGather(t *testing.T) {
	l, r := newLoop(), new(Room)
	c := l.join(r, Live)
	c.SetWatching(true)
	r.Emit(update(event.ToWatchers, "online"))
	c.CatchUp()
	testkit.Equal(t, "after presence alone", c.take(), "")
	r.Emit(update(event.ToAll, "text"))
	c.CatchUp()
	testkit.Equal(t, "after a message", c.take(), "online text")
	l.finish()
	testkit.Equal(t, "afterwards", c.take(), "")
}

func TestAPanicCostsOneMemberAndLeavesTheGateOpen(t *testing.T) {
	for method, u := range map[string]event.Update{
		"Deliver": update(event.ToAll, "x"), "Stalled": update(event.Volatile, "x"), "FellBehind": stored(event.Skip, 1),
	} {
		t.Run(method, func(t *testing.T) {
			l, r, later := newLoop(), new(Room), new(Room)
			var members []*client
			for range 2 * prefetched {
				members = append(members, l.join(r, Live))
			}
			const faulty = prefetched + 5
			members[faulty].panics = method
			bystander := l.join(later, Live)
			r.Emit(u)
			emitMany(later, 30)
			opened := false
			later.Congestion().WhenOpen(func() { opened = true })
			l.finish()

			healthy := members[len(members)-1].got[0]
			for i, c := range members {
				testkit.Equal(t, "what a member got", c.take(), map[bool]string{true: "aborted", false: healthy}[i == faulty])
			}
			testkit.Equal(t, "the other room's messages", len(bystander.got), 30)
			testkit.Equal(t, "whether the gate opened", opened, true)
			testkit.Equal(t, "waiting bytes", l.Stats().WaitingBytes, 0)
		})
	}
}
