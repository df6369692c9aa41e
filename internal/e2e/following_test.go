package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestAResumeOnAnyNodeNeedsNoRead(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2)
	cursors := publishAll(t, nodes[0].Connect("ada"), "r", numbers(0, 5)...)
	for _, n := range nodes {
		c := n.Connect("bob")
		resume(t, c, "r", cursors[0], true)
		c.ExpectData(numbers(1, 5)...)
		equal(t, "reads of the store", n.Metric("roomcast_store_reads_total"), 0)
	}
}

func TestAfterARestartOneReadServesAStreamsRooms(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0")
	c, cursors := n.Connect("ada"), map[string]string{}
	for i := range 300 {
		room := fmt.Sprint("room", i)
		cursors[room] = publishAll(t, c, room, "0", "1")[0]
	}
	n.Stop()
	c = n.Start().Connect("ada")
	for room, cursor := range cursors {
		resume(t, c, room, cursor, true)
		c.ExpectData("1")
	}
	if reads := n.Metric("roomcast_store_reads_total"); reads > bus.Shards {
		t.Fatalf("%d resumes read the store %v times", len(cursors), reads)
	}
}

// The model is each room's list of messages, and how many purges it has had. A node
// that has restarted finds holes in the stream, where a trim or a purge has
// deleted. With large messages, the stream's tail does not fit its cache either.
func TestRecoveredMatchesAModelAcrossRestarts(t *testing.T) {
	t.Parallel()
	for _, padding := range []int{0, 60_000} {
		t.Run(fmt.Sprint(padding, " bytes"), func(t *testing.T) {
			t.Parallel()
			const size = 15
			type bookmark struct {
				room, cursor string
				seen, purges int
			}
			n := Start(t, "--client-rate=0", "--client-queue=4MiB", fmt.Sprint("--history-size=", size))
			random, outcomes := rand.New(rand.NewPCG(7, uint64(padding))), map[bool]int{}
			data, purges := map[string][]string{}, map[string]int{}
			var bookmarks []bookmark
			for round := range 4 {
				sender := n.Connect("ada")
				for i := range 70 {
					room := []string{"h", "h", "q", "C"}[random.IntN(4)] // they share a shard
					if random.IntN(40) == 0 {
						n.API(http.MethodDelete, "/rooms/"+room+"/messages", "", nil)
						purges[room]++
					}
					text := padded(100*round+i, 100*round+i, 10+padding)[0]
					data[room] = append(data[room], text)
					bookmarks = append(bookmarks, bookmark{room, publishAll(t, sender, room, text)[0], len(data[room]), purges[room]})
				}
				n.Kill()
				c := n.Start().Connect("bob")
				for range 25 {
					from := bookmarks[len(bookmarks)-1-random.IntN(70)]
					missed := data[from.room][from.seen:]
					recovered := from.purges == purges[from.room] && len(missed) <= size
					resume(t, c, from.room, from.cursor, recovered)
					if outcomes[recovered]++; recovered {
						c.ExpectData(missed...)
					}
					c.OK("leave", Fields{"room": from.room})
					c.ExpectNothing()
				}
			}
			if outcomes[true] < 15 || outcomes[false] < 15 {
				t.Fatalf("the walk is one-sided: %v", outcomes)
			}
		})
	}
}

// What a node missed is partly gone, and the stream does not say whose it was.
func TestOnlyTheRoomThatLostMessagesInAnOutageGetsAGap(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	link := StartProxy(t, nats.Address())
	near, far := Start(t, "--nats-url", nats.URL()), Start(t, "--nats-url", link.Address)
	busy, calm, quiet := far.Connect("ada"), far.Connect("ada"), far.Connect("ada")
	busy.Join("h") // the three share a shard
	calm.Join("q")
	quiet.Join("C")
	link.Cut()
	far.AwaitMetric("roomcast_bus_connected", 0)
	sender := near.Connect("bob")
	publishAll(t, sender, "q", "1")
	publishAll(t, sender, "h", numbers(1, 6)...)
	near.API(http.MethodDelete, "/rooms/h/messages", "", nil)
	publishAll(t, sender, "h", numbers(7, 9)...)
	publishAll(t, sender, "q", "2")
	link.Mend()

	busy.Expect("purged")
	busy.Expect("gap")
	busy.ExpectData(numbers(7, 9)...)
	calm.ExpectData("1", "2")
	sender.Publish("C", 3)
	quiet.ExpectData("3")
}

// That is so for a while when a changed rule is rolled out.
func TestNodesThatDisagreeOnARoomsHistoryHearEachOther(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	with, without := Start(t, "--nats-url", nats.URL()), Start(t, "--nats-url", nats.URL(), rules(t, liveRooms))
	AwaitCluster(with, without)
	members := []*Client{with.Connect("ada"), without.Connect("bob")}
	for _, c := range members {
		c.Join("live")
	}
	for _, volatile := range []bool{false, true} {
		for i, sender := range members {
			sender.OK("publish", Fields{"room": "live", "data": i, "volatile": volatile})
			for _, c := range members {
				equal(t, "the message", string(c.Await("message").Data), fmt.Sprint(i))
			}
		}
	}
	testkit.Eventually(t, "the node with history to hear every room", func() bool {
		return nats.Server().GlobalAccount().SubscriptionInterest("roomcast.r.b3RoZXI")
	})
}
