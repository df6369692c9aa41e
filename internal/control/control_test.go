package control_test

import (
	"fmt"
	"testing"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
	"github.com/roomcast/roomcast/rooms"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func start(t *testing.T, changes ...func(*rooms.Options)) (*roomstest.Node, *control.Control) {
	n := roomstest.Start(t, changes...)
	return n, (*control.Control)(n.Hub)
}

// reaching returns a check that an action succeeded on so many connections.
func reaching(t *testing.T, connections int) func(control.Outcome, error) {
	return func(o control.Outcome, err error) {
		t.Helper()
		testkit.Check(t, err)
		testkit.Equal(t, "the outcome", o, control.Outcome{Connections: connections})
	}
}

func TestRoomsAreListedByPrefixInPages(t *testing.T) {
	n, c := start(t)
	n.Connect(0, "ada", "a", "b", "b/1", "b/2", "c")
	n.Connect(1, "ada", "b")
	n.Connect(1, "bob", "b")
	for q, want := range map[control.RoomQuery]string{
		{Prefix: "b", Limit: 2}:               "{[{b 3 2} {b/1 1 1}] b/1 []}",
		{Prefix: "b", Limit: 1, After: "b/1"}: "{[{b/2 1 1}]  []}",
		{Prefix: "b", Exact: true}:            "{[{b 3 2}]  []}",
		{Prefix: "b/", Exact: true}:           "{[]  []}",
	} {
		testkit.Equal(t, fmt.Sprint(q), fmt.Sprint(c.Rooms(t.Context(), q)), want)
	}
}

func TestEachFilterOfConnectionsPagesInOrder(t *testing.T) {
	n, c := start(t)
	var ids []string
	for i := range 6 {
		ids = append(ids, n.Connect(i%2, []string{"ada", "bob", "bob"}[i%3], fmt.Sprint("live", i%2)).Client.ID())
	}
	for q, want := range map[control.ConnectionQuery][]string{
		{}: ids, {Node: "a"}: ids, {Node: "b"}: nil, {ID: ids[4]}: {ids[4]}, {ID: "none"}: nil,
		{User: "ada"}: {ids[0], ids[3]}, {Room: "live1"}: {ids[1], ids[3], ids[5]}, {User: "bob", Room: "live0"}: {ids[2], ids[4]},
	} {
		var got []string
		for q.Limit = 1; ; {
			page, err := c.Connections(t.Context(), q)
			testkit.Check(t, err)
			for _, item := range page.Items {
				got = append(got, item.ID)
			}
			if q.After = page.Next; q.After == "" {
				break
			}
		}
		testkit.Equal(t, fmt.Sprint(q), got, want)
	}
	for _, q := range []control.ConnectionQuery{{After: "x"}, {User: "\n"}, {Room: "*"}} {
		_, err := c.Connections(t.Context(), q)
		testkit.Equal(t, fmt.Sprint(q), event.AsError(err).Code, event.BadRequest)
	}
}

func TestActionsReachAllOfAUsersConnectionsAndNoOthers(t *testing.T) {
	removed := make(chan string, 1)
	n, c := start(t, func(o *rooms.Options) { o.Removed = func(user, room string) { removed <- user + " " + room } })
	tabs, bystander := []*roomstest.Member{n.Connect(0, "ada"), n.Connect(1, "ada")}, n.Connect(0, "adam")
	reaching(t, 2)(c.SendDirect(t.Context(), "ada", []byte("1")))
	reaching(t, 2)(c.AddMember(t.Context(), "r", "ada"))
	reaching(t, 2)(c.RemoveMember(t.Context(), "r", "ada"))
	testkit.Equal(t, "the callback", <-removed, "ada r")
	reaching(t, 1)(c.Kick(t.Context(), tabs[0].Client.ID()), nil)
	reaching(t, 1)(c.KickUser(t.Context(), "ada"))
	for _, m := range tabs {
		for _, kind := range []event.Kind{event.Direct, event.Joined, event.Left} {
			m.Expect(kind)
		}
		testkit.Equal(t, "the cause", testkit.Receive(t, "the kick", m.Dismissed).Cause, event.Kicked)
	}
	bystander.ExpectNothing()
	testkit.Equal(t, "connections left", c.Hub().Stats().Connections, 1)
}

func TestANodeWithABlockedLoopIsListedButConfirmsNoKick(t *testing.T) {
	n, c := start(t)
	m := n.Connect(0, "ada")
	release := n.Block(0)
	testkit.Equal(t, "connections", c.Nodes(t.Context(), "", 0).Items[0].Stats.Connections, 1)
	testkit.Equal(t, "the outcome", c.Kick(t.Context(), m.Client.ID()), control.Outcome{Missing: []string{"a"}})
	release()
	testkit.Receive(t, "the kick to act after all", m.Dismissed)
}

func TestADrainRefusesNewcomersAndDismissesEverybody(t *testing.T) {
	n, c := start(t)
	members := []*roomstest.Member{n.Connect(0, "ada"), n.Connect(1, "bob"), n.Connect(0, "cy")}
	testkit.Equal(t, "another name", event.AsError(c.AskToDrain(t.Context(), "b")).Code, event.NotFound)
	testkit.Check(t, c.Hub().Admitting())
	testkit.Check(t, c.AskToDrain(t.Context(), "a"))
	testkit.Receive(t, "the request", c.DrainAsked())
	if _, err := n.TryConnect(0, event.Identity{User: "late"}); err == nil {
		t.Fatal("a newcomer was admitted")
	}
	c.Drain(t.Context(), testkit.Patience)
	for _, m := range members {
		testkit.Equal(t, "the cause", testkit.Receive(t, "the dismissal", m.Dismissed).Cause, event.Draining)
	}
}
