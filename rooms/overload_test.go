package rooms_test

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
	"github.com/roomcast/roomcast/rooms"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func startPair(t *testing.T) (a, b *roomstest.Node) {
	nats := gatewaytest.NewNATS(t).Start()
	a, b = roomstest.StartOn(t, nats.URL(), "a"), roomstest.StartOn(t, nats.URL(), "b")
	testkit.Eventually(t, "the nodes to meet", func() bool { return len(a.Bus.Peers())+len(b.Bus.Peers()) == 2 })
	// b has missed a's earlier heartbeats, and tells its members so. Let that pass before there are any.
	testkit.Eventually(t, "b to catch up", func() bool { return b.Bus.Status().Misses > 0 })
	return a, b
}

// flood publishes the numbers from 0 on, each padded to the largest size, and returns them.
func flood(n *roomstest.Node, room string, mebibytes int) (numbers []string) {
	for i := range mebibytes << 20 / roomstest.MaxData {
		number := strconv.Itoa(i)
		n.Publish(room, number+strings.Repeat(" ", roomstest.MaxData-len(number)))
		numbers = append(numbers, number)
	}
	return numbers
}

func expectCode(t *testing.T, err error, code rooms.Code) {
	t.Helper()
	if err == nil || rooms.AsError(err).Code != code {
		t.Fatalf("got %v, want %s", err, code)
	}
}

func TestABlockedLoopHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	stuck, free := a.Connect(0, "ada", "live-busy"), a.Connect(1, "bob", "stored", "live")
	release := a.Block(0)
	sent := flood(b, "live-busy", 2)

	// A node that has not been heard for 3 s counts as missing without being asked.
	for began := time.Now(); time.Since(began) < 3500*time.Millisecond; time.Sleep(250 * time.Millisecond) {
		for _, n := range []*roomstest.Node{a, b} {
			testkit.Equal(t, "missing nodes", n.Hub.Nodes(t.Context(), "", 0).Missing, nil)
			for _, room := range []string{"stored", "live"} {
				n.Publish(room, "1")
				free.ExpectData("1")
			}
		}
	}
	release()
	stuck.ExpectData(sent...)
}

func TestAPublishThatWaitsForALoopHoldsUpNoOtherRoom(t *testing.T) {
	t.Parallel()
	n := roomstest.Start(t)
	stuck, free := n.Connect(0, "ada", "live-busy"), n.Connect(1, "bob", "live")
	release := n.Block(0)
	data := "0" + strings.Repeat(" ", roomstest.MaxData-1)
	n.Publish("live-busy", data)
	n.Publish("live-busy", data)
	held := make(chan error, 1)
	go func() {
		_, err := n.Hub.Publish(t.Context(), rooms.Publication{Room: "live-busy", Data: []byte("1")})
		held <- err
	}()
	for range 100 {
		n.Publish("live", "2")
		free.ExpectData("2")
	}
	testkit.Equal(t, "publishes that passed the blocked loop", len(held), 0)
	release()
	testkit.Check(t, testkit.Receive(t, "the held publish", held))
	stuck.ExpectData("0", "0", "1")
}

func TestAFullBacklogGivesAReplayOrAGapAndSparesLightRooms(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	heavy, stored, light := a.Connect(0, "ada", "live-heavy"), a.Connect(0, "ada", "stored"), a.Connect(0, "ada", "live-light")
	witness := a.Connect(1, "bob", "stored", "live-light")
	release := a.Block(0)
	unstored, kept := flood(b, "live-heavy", 40), flood(b, "stored", 2)
	witness.ExpectData(kept...)
	b.Publish("live-light", "1")
	witness.ExpectData("1")
	if waiting := a.Hub.Stats().FanOutBytes; waiting > 34<<20 {
		t.Fatalf("%d bytes wait for the loop", waiting)
	}

	release()
	light.ExpectData("1")
	stored.ExpectData(kept...)
	got := 0
	for e := heavy.Next(); e.Kind != rooms.Gap; e, got = heavy.Next(), got+1 {
		testkit.Equal(t, "a message before the gap", e.Data, unstored[got])
	}
	if got < 32<<20/roomstest.MaxData-1 {
		t.Errorf("only %d messages were kept", got)
	}
	for room, m := range map[string]*roomstest.Member{"live-heavy": heavy, "stored": stored, "live-light": light} {
		b.Publish(room, "2")
		m.ExpectData("2")
	}
}

func TestAnnouncementsPastTheirLimitAreDroppedAndMadeUpFor(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	a.Connect(0, "first", "r")
	ada, watcher := a.Connect(0, "ada"), b.Connect(0, "watcher")
	watcher.Join(rooms.Join{Room: "r", Presence: true})
	watcher.Expect(rooms.Online)
	var heard atomic.Int64
	b.Bus.SubscribePresence("noisy", func(_ bus.NodeID, change []byte) { heard.Add(int64(len(change))) })
	b.Connect(0, "sync", "other") // a join waits until earlier subscriptions hold

	// A message that NATS cannot take is refused on the sender, which is held there as by a slow link.
	blocked, released := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	testkit.Check(t, a.Bus.Broadcast("none", bus.Message{Data: make([]byte, 2<<20)}, func(error) {
		close(blocked)
		<-released
	}))
	testkit.Receive(t, "the sender to block", blocked)
	for range 1000 {
		a.Bus.Announce("noisy", make([]byte, 16<<10))
	}
	ada.Join(rooms.Join{Room: "r"})
	release()

	testkit.Equal(t, "who came", watcher.Expect(rooms.Online).User, "ada")
	if bytes := heard.Load(); bytes == 0 || bytes > 8<<20 {
		t.Fatalf("%d bytes of announcements had waited", bytes)
	}
}

func TestPresenceQueriesKeepABoundedNumberOfRoomsOpen(t *testing.T) {
	t.Parallel()
	nats := gatewaytest.NewNATS(t).Start()
	n := roomstest.StartOn(t, nats.URL(), "a")
	m := n.Connect(0, "ada")
	before := int(nats.Server().NumSubscriptions())
	for i := range 1500 {
		_, err := roomstest.Call(m, (*rooms.Client).Presence, rooms.PresenceQuery{Room: fmt.Sprint("r", i)})
		testkit.Check(t, err)
	}
	if added := int(nats.Server().NumSubscriptions()) - before; added > 1050 {
		t.Fatalf("the queries left %d subscriptions", added)
	}
}

func TestRevocationsLeaveRoomForBans(t *testing.T) {
	t.Parallel()
	n := roomstest.Start(t)
	// Keys far longer than a user's fill the quota in a tenth of the writes.
	var writers sync.WaitGroup
	for w := range 32 {
		writers.Go(func() {
			for i := range 384 {
				key := fmt.Sprintf("revocation\x00%02d%02000d", w, i)
				if _, err := n.Bus.Put(t.Context(), bus.Bans, key, []byte(`{"since":"2026-01-01T00:00:00Z"}`), 0); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	testkit.Eventually(t, "the node to read them", func() bool { return len(n.Hub.RefreshBans(context.Background())) == 0 })

	m := n.Connect(0, "ada")
	_, err := n.Hub.Revoke(t.Context(), "ada")
	expectCode(t, err, rooms.LimitReached)
	testkit.Equal(t, "dismissals by the refused call", len(m.Dismissed), 0)
	_, err = n.Hub.Ban(t.Context(), rooms.Ban{User: "ada"})
	testkit.Check(t, err)
	testkit.Equal(t, "the cause", testkit.Receive(t, "the ban", m.Dismissed).Cause, rooms.Banned)
}

func TestAnAnswerThatWaitedIsWithheldAfterABan(t *testing.T) {
	t.Parallel()
	n := roomstest.Start(t)
	n.Connect(1, "bob", "r")
	eve := n.Connect(0, "eve")
	// The answer has to wait until the client has read this.
	const unread = 32 << 20
	eve.Do(func() { eve.Conn.Send(make([]byte, unread)) })
	await := roomstest.Begin(eve, (*rooms.Client).Presence, rooms.PresenceQuery{Room: "r"})
	_, err := n.Hub.Ban(t.Context(), rooms.Ban{User: "eve", Room: "r"})
	testkit.Check(t, err)
	_, err = io.CopyN(io.Discard, eve.Peer, unread)
	testkit.Check(t, err)
	page, err := await()
	expectCode(t, err, rooms.Forbidden)
	testkit.Equal(t, "the page", page, rooms.PresencePage{})
}
