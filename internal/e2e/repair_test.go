package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// awaitStore publishes to a room of no interest until that works.
func awaitStore(t *testing.T, n *Node, room string) {
	t.Helper()
	testkit.Eventually(t, "the store", func() bool {
		response, err := n.Try(http.MethodPost, "/api/v1/rooms/"+room+"/messages", `{"data":0,"key":"probe"}`)
		return err == nil && response.Status == http.StatusOK
	})
}

func TestALostLinkIsRepairedOrOwnedUpTo(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	link := StartProxy(t, nats.Address())
	near, far := Start(t, "--nats-url", nats.URL(), rules(t, liveRooms)), Start(t, "--nats-url", link.Address, rules(t, liveRooms))
	AwaitCluster(near, far)
	stored, live, watcher := far.Connect("ada"), far.Connect("ada"), far.Connect("ada")
	stored.Join("r")
	live.Join("live")
	watcher.Join("people", Fields{"presence": true})
	watcher.Rest()

	link.Swallow()
	sender := near.Connect("bob")
	publishAll(t, sender, "r", numbers(1, 5)...) // and nothing follows to reveal the hole
	sender.Publish("live", 1)
	sender.Join("people")
	stored.Refused("unavailable", "publish", Fields{"room": "r", "data": 0})
	far.AwaitMetric("roomcast_bus_connected", 0)
	live.Refused("unavailable", "publish", Fields{"room": "live", "data": 0})
	equal(t, "readiness in an outage", far.Status(far.URL()+"/readyz"), http.StatusOK)
	link.Mend()

	stored.ExpectData(numbers(1, 5)...)
	equal(t, "the gap's room", live.Expect("gap").Room, "live")
	expectPresence(t, watcher, "online", "bob")
	sender.Publish("live", 2)
	equal(t, "the next message", string(live.Await("message").Data), "2")
	stored.ExpectNothing()
}

func TestNATSRestarts(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	n := StartOn(t, nats, 1)[0]
	c := n.Connect("ada")
	start := c.Join("r").Cursor
	c.Publish("r", 1)
	c.ExpectData("1")

	nats.Stop()
	c.Refused("unavailable", "publish", Fields{"room": "r", "data": 0})
	c.Refused("unavailable", "history", Fields{"room": "r"})
	c.Refused("unavailable", "join", Fields{"room": "new"})
	nats.Start()
	awaitStore(t, n, "probe")
	c.Publish("r", 2)
	c.ExpectData("2")

	// On an empty disk, the same sequence numbers will mean other messages.
	nats.Stop()
	nats.Options.StoreDir = t.TempDir()
	nats.Start()
	gap := c.Expect("gap")
	awaitStore(t, n, "probe")
	publishAll(t, c, "r", numbers(3, 8)...)
	c.ExpectData(numbers(3, 8)...)
	resume(t, n.Connect("bob"), "r", start, false)
	resume(t, c, "r", gap.Cursor, true)
	c.ExpectData(numbers(3, 8)...)
}

// A route between NATS servers fails without any event for their clients.
func TestACutRouteIsNoticed(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, rules(t, liveRooms))
	sender, member := c.Nodes[0].Connect("ada"), c.Nodes[1].Connect("bob")
	for i := range 50 {
		room := fmt.Sprint("live", i)
		member.Join(room)
		sender.Publish(room, i)
		for f := member.Next(); f.Room != room || f.Op != "message"; f = member.Next() {
			equal(t, "what came in place of the message after a join", f.Op, "gap")
		}
		member.OK("leave", Fields{"room": room})
	}

	member.Join("live")
	member.Rest()
	for _, link := range c.Links(0, 1) {
		link.Swallow()
	}
	sender.Publish("live", "lost")
	disturb(c.Links(0, 1), (*Proxy).Swallow, func() { time.Sleep(100 * time.Millisecond) })
	equal(t, "the gap's room", member.Expect("gap").Room, "live")
}

// For some seconds, a node that is cut off still acts as the leader of its streams. To that
// node, a cursor from the new leader seems to be from the future.
func TestANodeThatIsCutOffDisownsNoCursor(t *testing.T) {
	t.Parallel()
	c := StartCluster(t)
	outside, alone := c.Nodes[0], c.Nodes[2]
	members := map[string]*Client{}
	for i := range 32 {
		members[fmt.Sprint("room", i)] = alone.Connect("ada")
	}
	for _, link := range slices.Concat(c.Links(2, 0), c.Links(2, 1)) {
		link.Swallow()
	}
	publisher, joins := outside.Connect("bob"), map[*Client]int64{}
	for room, member := range members {
		var stored Frame
		testkit.Eventually(t, room+" to have a new leader", func() bool {
			stored = publisher.Call("publish", Fields{"room": room, "data": 1})
			return stored.Op == "ok"
		})
		joins[member] = member.Send("join", Fields{"room": room, "since": stored.Cursor})
	}
	for member, id := range joins {
		equal(t, "the answer to a resume", member.Reply(id).Code, "unavailable")
	}
}
