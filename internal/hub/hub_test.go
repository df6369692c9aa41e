package hub_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
	"github.com/roomcast/roomcast/rooms"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func hubOf(n *roomstest.Node) *hub.Hub { return (*control.Control)(n.Hub).Hub() }

func clientOf(m *roomstest.Member) *hub.Client { return (*hub.Client)(m.Client) }

func codeOf(err error) event.Code {
	if err == nil {
		return "ok"
	}
	return event.AsError(err).Code
}

func TestAllLoopsSeeOneOrder(t *testing.T) {
	n := roomstest.Start(t)
	for _, room := range []string{"stored", "live"} {
		members := []*roomstest.Member{n.Connect(0, "ada", room), n.Connect(1, "bob", room)}
		for _, m := range members {
			m.Conn.Post(func() {
				for i := range 200 {
					clientOf(m).Publish(hub.Publication{Room: room, Data: []byte(strconv.Itoa(i)), User: "forged"}, func(string, error) {})
				}
			})
		}
		next := map[string]int{}
		for range 400 {
			e := members[0].Expect(event.Message)
			testkit.Equal(t, "the other loop's message", members[1].Next(), e)
			testkit.Equal(t, "the sender's next", e.Data, strconv.Itoa(next[e.User]))
			next[e.User]++
		}
	}
}

func TestAReplayMeetsLiveMessagesExactly(t *testing.T) {
	n := roomstest.Start(t)
	since := n.Publish("r", "before")
	var batch []hub.Publication
	var want []string
	for i := range 500 {
		want = append(want, strconv.Itoa(i))
		batch = append(batch, hub.Publication{Room: "r", Data: []byte(want[i])})
	}
	members := []*roomstest.Member{n.Connect(0, "ada"), n.Connect(1, "bob"), n.Connect(0, "cy")}
	hubOf(n).PublishAll(t.Context(), batch[:100])
	published := make(chan struct{})
	go func() {
		defer close(published)
		for i := 100; i < len(batch); i++ {
			hubOf(n).PublishAll(t.Context(), batch[i:i+1])
		}
	}()
	for _, m := range members {
		testkit.Equal(t, "the answer", m.Join(hub.Join{Room: "r", Since: since}), hub.Joined{Cursor: since, Recovered: true})
	}
	<-published
	for _, m := range members {
		m.ExpectData(want...)
		m.ExpectNothing()
	}
}

func TestLastAppliesWhenSinceDoesNot(t *testing.T) {
	n := roomstest.Start(t)
	for _, data := range []string{"1", "2", "3"} {
		n.Publish("r", data)
	}
	m := n.Connect(0, "ada")
	testkit.Equal(t, "recovered", m.Join(hub.Join{Room: "r", Since: "unreadable", Last: 2}).Recovered, false)
	m.ExpectData("2", "3")
	testkit.Equal(t, "a room without history", m.Join(hub.Join{Room: "live", Since: "unreadable", Last: 2}), hub.Joined{})
	m.ExpectNothing()
}

func TestLeavingFreesAPlaceAndEndsDeliveries(t *testing.T) {
	n := roomstest.Start(t, func(o *rooms.Options) { o.MaxRooms = 2 })
	m := n.Connect(0, "ada", "live-b", "live-a", "live-b")
	_, err := roomstest.Call(m, (*rooms.Client).Join, hub.Join{Room: "live-c"})
	testkit.Equal(t, "a third room", codeOf(err), event.LimitReached)
	m.Do(func() {
		c := clientOf(m)
		c.Publish(hub.Publication{Room: "live-a", Data: []byte("before")}, func(string, error) {})
		c.Leave("live-a")
		c.Publish(hub.Publication{Room: "live-a", Data: []byte("after")}, func(string, error) {})
	})
	m.ExpectData("before")
	m.ExpectNothing()
	m.Join(hub.Join{Room: "live-c"})
	testkit.Check(t, m.Peer.Close())
	testkit.Eventually(t, "all to be freed", func() bool { return hubOf(n).Stats().Connections+hubOf(n).Stats().Rooms == 0 })
}

func TestAJoinThatIsInterruptedLeavesNothingBehind(t *testing.T) {
	n := roomstest.Start(t)
	for name, interrupt := range map[string]func(*hub.Client){
		"closed": (*hub.Client).Close, "removed": func(c *hub.Client) { c.Remove("r", "removed") },
	} {
		m, answered := n.Connect(0, "ada"), make(chan error, 1)
		m.Do(func() {
			clientOf(m).Join(hub.Join{Room: "r", Presence: true, Last: 1}, func(_ hub.Joined, err error) { answered <- err })
			interrupt(clientOf(m))
		})
		err := testkit.Receive(t, "the answer", answered)
		testkit.Equal(t, name, fmt.Sprint(codeOf(err), " ", errors.Is(err, hub.ErrClosed)), fmt.Sprint("unavailable ", name == "closed"))
		members, err := hubOf(n).ClientsIn(t.Context(), "r")
		testkit.Check(t, err)
		testkit.Equal(t, "members and rooms", len(members)+hubOf(n).Stats().Rooms, 0)
		m.ExpectNothing()
	}
}

func TestPresenceFollowsThePolicyAndTheLatestJoin(t *testing.T) {
	n := roomstest.Start(t)
	m := n.Connect(0, "ada")
	m.Join(hub.Join{Room: "hidden", Presence: true})
	_, err := roomstest.Call(m, (*rooms.Client).Presence, rooms.PresenceQuery{Room: "hidden"})
	testkit.Equal(t, "a client's query", codeOf(err), event.Forbidden)
	page, _ := hubOf(n).Present(t.Context(), rooms.PresenceQuery{Room: "hidden"})
	testkit.Equal(t, "the backend's count", page.Count, 1)

	m.Join(hub.Join{Room: "r", Presence: true})
	testkit.Equal(t, "the first event", m.Next(), roomstest.Event{Kind: event.Online, Room: "r", User: "ada"})
	m.Join(hub.Join{Room: "r"})
	n.Connect(1, "bob", "r", "hidden")
	m.ExpectNothing()
}

func TestAKeyBelongsToItsUser(t *testing.T) {
	n := roomstest.Start(t)
	p := hub.Publication{Room: "r", Data: []byte("1"), Key: "k"}
	cursors := map[string][]string{}
	for _, user := range []string{"ada", "ada", "backend", "anon:1", "anon:2"} {
		cursor, err := roomstest.Call(n.Connect(0, user), (*rooms.Client).Publish, p)
		testkit.Check(t, err)
		cursors[cursor] = append(cursors[cursor], user)
	}
	cursor, err := hubOf(n).Publish(t.Context(), p)
	testkit.Check(t, err)
	testkit.Equal(t, "users who share the backend's message", cursors[cursor], nil)
	testkit.Equal(t, "messages of users", len(cursors), 3)
}

func TestABadPublicationFailsAlone(t *testing.T) {
	n := roomstest.Start(t)
	m, one := n.Connect(0, "ada", "r"), []byte("1")
	var codes []event.Code
	for _, result := range hubOf(n).PublishAll(t.Context(), []hub.Publication{
		{Room: "*", Data: one}, {Room: "r"}, {Room: "r", Data: one, User: "\n"}, {Room: "r", Data: one, Key: strings.Repeat("k", 201)},
		{Room: "r", Data: make([]byte, roomstest.MaxData+1)}, {Room: "r", Data: one},
	}) {
		codes = append(codes, codeOf(result.Err))
	}
	testkit.Equal(t, "codes", codes, []event.Code{event.BadRequest, event.BadRequest, event.BadRequest, event.BadRequest, event.TooLarge, "ok"})
	m.ExpectData("1")
	m.ExpectNothing()
}

func TestABanTakesAClientOutOfOneRoomOnly(t *testing.T) {
	n := roomstest.Start(t)
	eve := n.Connect(1, "eve", "r", "other")
	_, err := hubOf(n).Bans.Ban(t.Context(), rooms.Ban{User: "eve", Room: "r"})
	testkit.Check(t, err)
	testkit.Equal(t, "the event", eve.Next(), roomstest.Event{Kind: event.Left, Room: "r", Reason: "banned"})
	_, joining := roomstest.Call(eve, (*rooms.Client).Join, hub.Join{Room: "r"})
	_, publishing := roomstest.Call(eve, (*rooms.Client).Publish, hub.Publication{Room: "r", Data: []byte("1")})
	_, reading := roomstest.Call(eve, (*rooms.Client).History, rooms.HistoryQuery{Room: "r"})
	for _, err := range []error{joining, publishing, reading} {
		testkit.Equal(t, "the code", codeOf(err), event.Forbidden)
	}
	n.Publish("r", "secret")
	n.Publish("other", "open")
	eve.ExpectData("open")
}
