package rooms_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
	"github.com/roomcast/roomcast/rooms"
)

// These tests and package roomstest use only what the first release exported, and pass with it too.

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func TestAProgramChatsThroughTheExportedNames(t *testing.T) {
	t.Parallel()
	receipts, ctx := make(chan rooms.Receipt, 3), t.Context()
	n := roomstest.Start(t, func(o *rooms.Options) {
		o.Stored = func(r rooms.Receipt, done func(error)) {
			receipts <- r
			done(nil)
		}
	})
	ada := must(n.TryConnect(0, rooms.Identity{User: "ada", Info: "{}"}))
	start := ada.Join(rooms.Join{Room: "r"}).Cursor
	p := rooms.Publication{Room: "r", Data: []byte("1")}
	testkit.Check(t, n.Hub.Check(p))
	first := must(roomstest.Call(ada, (*rooms.Client).Publish, p))
	testkit.Equal(t, "the message", ada.Next(), roomstest.Event{Kind: rooms.Message, Room: "r", User: "ada", Cursor: first, Data: "1"})
	receipt := <-receipts
	testkit.Equal(t, "the receipt", fmt.Sprint(receipt.Message.Cursor, receipt.FromClient), fmt.Sprint(first, true))
	second := n.Hub.PublishAll(ctx, []rooms.Publication{{Room: "r", Data: []byte("2")}})[0].Cursor
	ada.ExpectData("2")

	bob := n.Connect(1, "bob")
	testkit.Equal(t, "the resume", bob.Join(rooms.Join{Room: "r", Since: start}), rooms.Seat{Cursor: start, Recovered: true})
	bob.ExpectData("1", "2")
	query := rooms.HistoryQuery{Room: "r", After: first}
	testkit.Check(t, query.Check())
	for _, page := range []rooms.HistoryPage{must(n.Hub.History(ctx, query)), must(roomstest.Call(bob, (*rooms.Client).History, query))} {
		testkit.Equal(t, "history", fmt.Sprint(len(page.Messages), page.Messages[0].Cursor), fmt.Sprint(1, second))
	}
	who := rooms.PresenceQuery{Room: "r"}
	for _, page := range []rooms.PresencePage{must(n.Hub.Presence(ctx, who)), must(roomstest.Call(bob, (*rooms.Client).Presence, who))} {
		testkit.Equal(t, "presence", page.Items, []rooms.Present{{User: "ada", Info: "{}"}, {User: "bob"}})
	}
	stats := n.Hub.Stats()
	testkit.Equal(t, "stats", []uint64{stats.Stored, stats.Recovered, uint64(stats.Connections)}, []uint64{2, 1, 2})
	testkit.Equal(t, "a policy", n.Hub.Policy("live"), rooms.Policy{Presence: true})

	var joined []string
	bob.Do(func() {
		joined = bob.Client.Rooms()
		bob.Client.Remove("r", "why")
	})
	testkit.Equal(t, "rooms", joined, []string{"r"})
	testkit.Equal(t, "the reason", bob.Expect(rooms.Left).Reason, "why")
	ada.Do(func() { ada.Client.Leave("r") })
	testkit.Equal(t, "occupied rooms", n.Hub.Rooms(ctx, rooms.RoomQuery{}).Items, nil)
	testkit.Check(t, n.Hub.Purge(ctx, "r"))
	testkit.Equal(t, "history after a purge", len(must(n.Hub.History(ctx, rooms.HistoryQuery{Room: "r"})).Messages), 0)
}

func TestAProgramModeratesThroughTheExportedNames(t *testing.T) {
	t.Parallel()
	n := roomstest.Start(t, func(o *rooms.Options) { o.Version = "v" })
	h, ctx, one := n.Hub, t.Context(), rooms.Outcome{Connections: 1}
	refusal := func(user string) rooms.Cause {
		_, err := n.TryConnect(0, rooms.Identity{User: user})
		why, _ := errors.AsType[rooms.Dismissal](err)
		return why.Cause
	}
	ada := n.Connect(0, "ada")
	testkit.Equal(t, "version", h.Nodes(ctx, "", 0).Items[0].Version, "v")
	listed := must(h.Connections(ctx, rooms.ConnectionQuery{})).Items[0]
	testkit.Equal(t, "the connection", []string{listed.ID, listed.User, listed.Address}, []string{ada.Client.ID(), ada.Client.User(), "here"})
	testkit.Equal(t, "outcomes", []rooms.Outcome{
		must(h.AddMember(ctx, "r", "ada")), must(h.SendDirect(ctx, "ada", []byte("1"))), must(h.RemoveMember(ctx, "r", "ada")), h.Kick(ctx, listed.ID),
	}, []rooms.Outcome{one, one, one, one})
	testkit.Equal(t, "events", []rooms.Kind{ada.Next().Kind, ada.Next().Kind, ada.Next().Kind}, []rooms.Kind{rooms.Joined, rooms.Direct, rooms.Left})

	must(h.Ban(ctx, rooms.Ban{User: "eve"}))
	testkit.Equal(t, "the ban", must(h.Bans("", 0)).Items[0].User, "eve")
	must(h.Revoke(ctx, "ada"))
	testkit.Equal(t, "refusals", []rooms.Cause{refusal("eve"), refusal("ada")}, []rooms.Cause{rooms.Banned, rooms.Revoked})
	must(h.Unban(ctx, "eve", ""))
	must(h.Unrevoke(ctx, "ada"))
	testkit.Equal(t, "refusals afterwards", []rooms.Cause{refusal("eve"), refusal("ada")}, []rooms.Cause{0, 0})
	testkit.Equal(t, "the kick", must(h.KickUser(ctx, "eve")), one)

	testkit.Check(t, h.AskToDrain(ctx, "a"))
	testkit.Receive(t, "the request to drain", h.DrainAsked())
	testkit.Equal(t, "the refusal", refusal("late"), rooms.Draining)
}

func TestAProgramFollowsEachCensus(t *testing.T) {
	t.Parallel()
	n := roomstest.Start(t, func(o *rooms.Options) { o.Census = true })
	n.Hub.Stand("me")
	seen := make(chan string, 5)
	for _, census := range []rooms.Census{rooms.Candidates, rooms.ConnectedUsers, rooms.OccupiedRooms} {
		defer must(n.Hub.Follow(t.Context(), census, func(name string, present bool) { seen <- fmt.Sprint(name, " ", present) }))()
	}
	testkit.Check(t, n.Connect(0, "ada", "r").Peer.Close())
	for _, want := range []string{"me true", "ada true", "r true", "r false", "ada false"} {
		testkit.Equal(t, "a change", testkit.Receive(t, want, seen), want)
	}
}
