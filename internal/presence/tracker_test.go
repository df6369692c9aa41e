package presence

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/testkit"
)

// network joins two trackers. What they send arrives in order, when the test says so.
type network struct {
	inFlight []func()
	// lossy drops announcements, and leaves questions unanswered.
	lossy bool
}

func (w *network) send(arrive func()) { w.inFlight = append(w.inFlight, arrive) }

func (w *network) step() {
	if len(w.inFlight) > 0 {
		arrive := w.inFlight[0]
		w.inFlight = w.inFlight[1:]
		arrive()
	}
}

func (w *network) finish() {
	for len(w.inFlight) > 0 {
		w.step()
	}
}

// node is a tracker and its Bus.
type node struct {
	*Tracker
	*network
	id        bus.NodeID
	peer      *node
	calls     *cluster.Cluster
	receivers map[string]func(bus.NodeID, []byte)
	announced []string
}

func newPair(t *testing.T, keepSets bool) (a, b *node) {
	w := new(network)
	a, b = &node{id: 1}, &node{id: 2}
	a.peer, b.peer = b, a
	for _, n := range []*node{a, b} {
		n.network, n.calls, n.receivers = w, cluster.New(t.Context(), nil), map[string]func(bus.NodeID, []byte){}
		n.Tracker = New(n, n.calls, keepSets)
	}
	return a, b
}

func (n *node) ID() bus.NodeID                  { return n.id }
func (n *node) Alone() bool                     { return false }
func (n *node) Sync(done func([]string, error)) { n.send(func() { done(nil, nil) }) }

func (n *node) Announce(room string, change []byte) {
	n.announced = append(n.announced, string(change))
	if receive := n.peer.receivers[room]; receive != nil && !n.lossy {
		n.send(func() { receive(n.id, change) })
	}
}

func (n *node) SubscribePresence(room string, receive func(bus.NodeID, []byte)) *bus.Subscription {
	n.receivers[room] = receive
	return nil // which is safe to cancel
}

func (n *node) Ask(q bus.Question) {
	if n.lossy {
		n.send(func() { q.Done([]string{"peer"}) })
		return
	}
	n.send(func() {
		n.peer.calls.Answer(q.Topic, q.Body, func(answer []byte) {
			n.send(func() {
				q.Each(n.peer.id, "peer", answer)
				q.Done(nil)
			})
		})
	})
}

func (n *node) list(q Query, maxBytes int) (page Page) {
	n.List(q, maxBytes, func(p Page, _ error) { page = p })
	n.finish()
	return page
}

func (n *node) users(room string) (users []string) {
	for _, p := range n.list(Query{Room: room}, 1<<20).Items {
		users = append(users, p.User)
	}
	return users
}

// watch returns a function that takes the room's events so far.
func (n *node) watch(room string) (take func() []string) {
	var events []string
	n.Open(room).Watch(func(u event.Update) {
		events = append(events, map[event.Kind]string{event.Online: "+", event.Offline: "-"}[u.Event.Kind]+u.Event.User+string(u.Event.Data))
	})
	n.finish()
	return func() (taken []string) {
		n.finish()
		taken, events = events, nil
		return taken
	}
}

func TestOnlyAUsersFirstAndLastConnectionsMakeEvents(t *testing.T) {
	a, b := newPair(t, false)
	here, there := a.Open("r"), b.Open("r")
	there.Enter("early", "")
	events := a.watch("r")
	there.Enter("ada", "{1}")
	there.Enter("ada", "{2}")
	testkit.Equal(t, "events", events(), []string{"+ada{1}"})
	here.Enter("ada", "{3}")
	there.Leave("ada")
	there.Leave("ada")
	testkit.Equal(t, "events while one connection is left", events(), nil)
	here.Leave("ada")
	testkit.Equal(t, "events", events(), []string{"-ada{1}"})
	testkit.Equal(t, "what was sent", b.announced, []string{"+early\t\n", "+ada\t{1}\n", "-ada\n"})
}

func TestADeadNodeTakesOnlyItsOwnUsers(t *testing.T) {
	a, b := newPair(t, false)
	a.Open("r").Enter("both", "")
	b.Open("r").Enter("both", "")
	b.Open("r").Enter("far", "")
	events := a.watch("r")
	a.NodeLeft(b.id)
	testkit.Equal(t, "events", events(), []string{"-far"})
}

func TestARosterIsLoadedAgainUntilEveryNodeHasAnswered(t *testing.T) {
	a, b := newPair(t, false)
	there := b.Open("r")
	there.Enter("gone", "")
	events := a.watch("r")
	a.lossy = true
	there.Leave("gone")
	there.Enter("new", "")
	a.Missed()
	a.Maintain()
	testkit.Equal(t, "events without an answer", events(), nil)
	a.lossy = false
	a.Maintain()
	testkit.Equal(t, "events", events(), []string{"+new", "-gone"})
	a.Maintain()
	testkit.Equal(t, "further questions", len(a.inFlight), 0)
}

func TestPagesAreCutByCountAndByBytes(t *testing.T) {
	a, b := newPair(t, false)
	for i, user := range []string{"c", "a", "d", "b"} {
		[]*node{a, b}[i%2].Open("r").Enter(user, strings.Repeat("i", 100))
	}
	describe := func(q Query, maxBytes int) string {
		q.Room = "r"
		page := a.list(q, maxBytes)
		return fmt.Sprintf("%d of %d from %s, next %q", len(page.Items), page.Count, page.Items[0].User, page.Next)
	}
	testkit.Equal(t, "by count", describe(Query{Limit: 3}, 1000), `3 of 4 from a, next "c"`)
	testkit.Equal(t, "the last", describe(Query{Limit: 1, After: "c"}, 1000), `1 of 4 from d, next ""`)
	testkit.Equal(t, "by bytes", describe(Query{}, 300), `2 of 4 from a, next "b"`)
	testkit.Equal(t, "never empty", describe(Query{}, 1), `1 of 4 from a, next "a"`)
}

func TestOccupiedRoomsAreVisitedInOrder(t *testing.T) {
	a, _ := newPair(t, true)
	var want, got []string
	for i := range 600 {
		if r := a.Open(fmt.Sprintf("r%03d", i)); i%3 > 0 {
			r.Enter("ada", "")
			r.Enter("ada", "")
			want = append(want, r.name+" 2 1")
		}
	}
	a.EachOccupied("", func(room string, connections, users int) bool {
		got = append(got, fmt.Sprint(room, " ", connections, users))
		return true
	})
	testkit.Equal(t, "rooms", got, want)
	testkit.Equal(t, "their count", a.Occupied(), 400)
}

func TestUnusedRostersAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newPair(t, false)
		events := a.watch("watched")
		for i := range 2 * maxUnusedRosters {
			room := fmt.Sprint("r", i)
			b.Open(room).Enter("ada", "")
			testkit.Equal(t, "users", a.users(room), []string{"ada"})
		}
		testkit.Equal(t, "open rooms", a.rooms.Len(), maxUnusedRosters+1)
		time.Sleep(rosterKeep + time.Second)
		a.Maintain()
		testkit.Equal(t, "open rooms later", a.rooms.Keys(), []string{"watched"})
		b.Open("watched").Enter("bob", "")
		testkit.Equal(t, "events", events(), []string{"+bob"})
	})
}

func TestASetIsFollowedFromItsPresentState(t *testing.T) {
	a, b := newPair(t, true)
	b.CountUser("early", true)
	a.sets[ConnectedUsers].Load(func() {})
	a.finish()
	var seen []string
	stop, err := a.Follow(t.Context(), ConnectedUsers, func(name string, present bool) { seen = append(seen, fmt.Sprint(name, " ", present)) })
	testkit.Check(t, err)
	b.CountUser("anon:1", true)
	b.CountUser("early", false)
	a.finish()
	stop()
	a.CountUser("late", true)
	testkit.Equal(t, "what was seen", seen, []string{"early true", "early false"})
}

func TestARosterThatOpensAmidChangesEndsUpRight(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		a, b := newPair(t, false)
		rooms, connections := []*Room{a.Open("r"), b.Open("r")}, []map[string]int{{}, {}}
		opensAt := random.IntN(50)
		for step := range 60 {
			i, user := random.IntN(2), fmt.Sprint("u", random.IntN(5))
			switch {
			case step == opensAt:
				rooms[0].Load(func() {})
			case random.IntN(3) == 0:
				a.step()
			case connections[i][user] > 0 && random.IntN(4) > 0:
				rooms[i].Leave(user)
				if connections[i][user]--; connections[i][user] == 0 {
					delete(connections[i], user)
				}
			default:
				rooms[i].Enter(user, "")
				connections[i][user]++
			}
		}
		testkit.Equal(t, fmt.Sprint("local users with seed ", seed), slices.Sorted(slices.Values(b.LocalUsers("r"))), slices.Sorted(maps.Keys(connections[1])))
		maps.Copy(connections[0], connections[1])
		testkit.Equal(t, fmt.Sprint("all users with seed ", seed), a.users("r"), slices.Sorted(maps.Keys(connections[0])))
	}
}
