package fanout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/testkit"
)

func TestABacklogIsDeliveredOneShareATurn(t *testing.T) {
	l, other, r := newLoop(), newLoop(), new(Room)
	c := l.join(r, Live)
	elsewhere := new(Room)
	other.join(elsewhere, Live)
	for range 5 {
		emitMany(r, 7)
		l.After(func() {})
	}
	testkit.Equal(t, "congestion here and elsewhere", []bool{r.Congestion() != nil, elsewhere.Congestion() != nil}, []bool{true, false})
	for _, want := range []int{10, 20, 30, 35} {
		// An early flush, as for a ping, must not add to the turn's share.
		l.Flush()
		l.turn()
		testkit.Equal(t, "messages so far", len(c.got), want)
	}
	testkit.Equal(t, "congestion at the end", r.Congestion() != nil, false)
}

func TestATaskKeepsItsPlaceInTheBacklog(t *testing.T) {
	l, r := newLoop(), new(Room)
	c := l.join(r, Live)
	// This is how the hub sends a direct message.
	direct := func(word string) {
		send := func() {
			l.Flush()
			l.Send(Output{words, c}, update(event.ToAll, word).Event)
		}
		if l.Flush() {
			send()
		} else {
			l.After(send)
		}
	}
	emitMany(r, 12)
	direct("first")
	l.After(func() { panic("a fault in a task") })
	r.Emit(update(event.ToAll, "second"))
	l.turn()
	direct("third")
	l.finish()
	testkit.Equal(t, "the order", c.take(), strings.Repeat("x ", 12)+"first second third")
}

func TestWhatAFullBacklogDropsIsMadeKnown(t *testing.T) {
	for want, u := range map[string]event.Update{
		"gap": update(event.ToAll, "y"), "behind:0": stored(event.ToLive, 7), "overrun": update(event.ToWatchers, "y"),
		"": update(event.Volatile, "y"), "7": stored(event.Restart, 7),
	} {
		l, heavy, light := newLoop(), new(Room), new(Room)
		l.backlog.limit = 512 * event.Overhead
		c, bystander := l.join(heavy, Live), l.join(light, Live)
		c.SetWatching(true)
		emitMany(heavy, 10+512)
		heavy.Emit(u)
		light.Emit(update(event.ToAll, "spared"))
		l.finish()
		testkit.Equal(t, "what stands for the update", strings.Join(slices.DeleteFunc(c.got, func(word string) bool { return word == "x" }), " "), want)
		testkit.Equal(t, "the position", c.Position(), u.Position)
		testkit.Equal(t, "volatile copies dropped", l.Stats().Dropped == 1, u.Route == event.Volatile)
		testkit.Equal(t, "the light room", bystander.take(), "spared")
	}
}

func TestManyLightRoomsStopAtTwiceTheLimit(t *testing.T) {
	l := newLoop()
	l.backlog.limit = 512 * event.Overhead
	var members []*client
	for range 1500 {
		r := new(Room)
		members = append(members, l.join(r, Live))
		emitMany(r, 1)
	}
	l.finish()
	got := map[string]int{}
	for _, c := range members {
		got[c.take()]++
	}
	const kept = 10 + 2*512
	testkit.Equal(t, "what the rooms got", got, map[string]int{"x": kept, "gap": 1500 - kept})
}

// follower checks that a member gets each of its room's numbers once and in
// order, but for those that it is told it has missed.
type follower struct {
	*client
	room   int
	next   int  // the number that it is due
	excuse bool // it has been told of a gap since its last message
	gaps   int
}

func (f *follower) check(t *testing.T) {
	for _, word := range strings.Fields(f.take()) {
		number, err := strconv.Atoi(word)
		switch {
		case word == "gap":
			f.excuse = true
			f.gaps++
		case word == fmt.Sprint("behind:", f.next-1):
			// Its replay ends where the loop's live members are.
			f.next = int(f.Position().Seq) + 1
			f.SetState(Live)
			f.gaps++
		case err != nil || number < f.next || number > f.next && !f.excuse:
			t.Fatalf("a member of room %d is due %d, and got %s", f.room, f.next, word)
		default:
			f.next, f.excuse = number+1, false
		}
	}
}

func TestNothingIsLostInSilenceOrReordered(t *testing.T) {
	const limit, roomCount = 40 * event.Overhead, 4
	missed := map[bool]int{}
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			loops := []*loop{newLoop(), newLoop()}
			var rooms [roomCount]Room
			var last [roomCount]int
			var followers []*follower
			isStored := func(room int) bool { return room%2 == 0 }
			for _, l := range loops {
				l.backlog.limit = limit
				for i := range rooms {
					followers = append(followers, &follower{client: l.join(&rooms[i], Live), room: i, next: 1})
				}
			}
			checkAll := func() {
				for _, f := range followers {
					f.check(t)
				}
			}
			tasks := 0
			for range 300 {
				which, room := random.IntN(len(loops)), random.IntN(roomCount)
				switch l, f := loops[which], followers[which*roomCount+room]; random.IntN(8) {
				case 0, 1:
					for range random.IntN(40) {
						last[room]++
						if isStored(room) {
							rooms[room].Emit(stored(event.ToLive, last[room]))
						} else {
							rooms[room].Emit(update(event.ToAll, strconv.Itoa(last[room])))
						}
					}
				case 2:
					l.Flush()
				case 3:
					f.CatchUp()
				case 4:
					before := last[room]
					tasks++
					l.After(func() {
						l.Flush()
						if f.check(t); f.next <= before && !f.excuse {
							t.Errorf("a task ran before message %d of room %d", f.next, room)
						}
						tasks--
					})
				default:
					l.turn()
				}
				checkAll()
				for _, l := range loops {
					if l.backlog.bytes > 2*limit+event.Overhead {
						t.Fatalf("the backlog has %d bytes", l.backlog.bytes)
					}
				}
			}
			for _, l := range loops {
				l.finish()
				testkit.Equal(t, "bytes left", []int{int(l.Stats().WaitingBytes), l.turnBytes, l.backlog.bytes}, []int{0, 0, 0})
			}
			checkAll()
			testkit.Equal(t, "tasks left", tasks, 0)
			for _, f := range followers {
				if missed[isStored(f.room)] += f.gaps; f.next != last[f.room]+1 && !f.excuse {
					t.Errorf("a member of room %d stopped before %d of %d", f.room, f.next, last[f.room])
				}
			}
		})
	}
	if slices.Contains([]int{missed[true], missed[false]}, 0) {
		t.Fatalf("the runs must cause both replays and gaps: %v", missed)
	}
}
