package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestChatAcrossNodes(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		nodes := StartOn(t, NewNATS(t).Start(), 2, model, "--reactors=2", "--client-rate=0", rules(t, liveRooms))
		for _, room := range []string{"lobby", "live"} {
			members := []*Client{nodes[0].Connect("ada"), nodes[0].Connect("bob"), nodes[1].Connect("cy")}
			outsider := nodes[1].Connect("dee")
			outsider.Join("elsewhere")
			for _, m := range members {
				m.Join(room)
			}
			const each = 150
			for i := range each {
				members[0].SendText(fmt.Sprintf(`{"op":"publish","room":%q,"data":%d}`, room, i))
				members[2].SendText(fmt.Sprintf(`{"op":"publish","room":%q,"data":%d,"user":"forged"}`, room, i))
			}
			var orders []string
			for _, m := range members {
				next, order := map[string]int{}, ""
				for range 2 * each {
					f := m.Expect("message")
					equal(t, f.User+"'s next message", string(f.Data), fmt.Sprint(next[f.User]))
					equal(t, "whether it has a cursor", f.Cursor != "", room == "lobby")
					next[f.User]++
					order += f.Text
				}
				equal(t, "messages by sender", next, map[string]int{"ada": each, "cy": each})
				m.ExpectNothing()
				orders = append(orders, order)
			}
			if orders[0] != orders[1] || room == "lobby" && orders[0] != orders[2] {
				t.Fatalf("the members of %s got different bytes or orders", room)
			}
			members[1].OK("leave", Fields{"room": room})
			members[1].OK("leave", Fields{"room": room})
			members[0].Join(room)
			nodes[1].Publish(room, `"from the backend"`)
			equal(t, "the backend's user", members[0].ExpectData(`"from the backend"`).User, "")
			for _, m := range []*Client{members[0], members[1], outsider} {
				m.ExpectNothing()
			}
		}
	})
}

func TestDataArrivesByteForByte(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, rules(t, liveRooms))
	sender, member := nodes[0].Connect("ada"), nodes[1].Connect("bob")
	values := []string{
		`9007199254740993`, `1.50e+3`, `null`, `false`, `""`, `"<b>&\u00e9é\ud83d\ude00 \/"`, `"\ud800"`,
		"{ \"b\" : 1,\r\n\t\"a\":[ ] ,\"a\":{\"op\":\"}\"}}",
	}
	for _, room := range []string{"stored", "live"} {
		member.Join(room)
		for _, data := range values {
			sender.SendText(`{"unknown":[1],"data": ` + data + ` ,"room":"` + room + `","op":"publish"}`)
			member.ExpectData(data)
		}
	}
	for i, m := range member.OK("history", Fields{"room": "stored"}).Messages {
		equal(t, "data in history", string(m.Data), values[i])
	}
	sender.ExpectNothing()
}

func TestNoNameReachesAnotherRoom(t *testing.T) {
	t.Parallel()
	names := []string{
		"a", "A", "a.b", "a.>", ">", "a b", "a ", " a", "a,b;c#d", "drivers/65", "100%", "%61", "...", `a"\`, "é", "e\u0301", "聊天室",
		"roomcast.r.YQ", "$JS.API.INFO", strings.Repeat("x", 200),
	}
	for _, size := range []string{"0", "10"} {
		nodes := StartOn(t, NewNATS(t).Start(), 2, "--history-size", size)
		sender := nodes[0].Connect("ada")
		var members []*Client
		for i, name := range names {
			members = append(members, nodes[1].Connect("bob"))
			members[i].Join(name)
		}
		for round := range 2 {
			for i, name := range names {
				sender.Publish(name, []int{round, i})
			}
		}
		for i, m := range members {
			equal(t, "room", m.ExpectData(fmt.Sprintf("[0,%d]", i), fmt.Sprintf("[1,%d]", i)).Room, names[i])
			m.ExpectNothing()
		}
	}
}

func TestNodeHearsOnlyItsOwnRoomsWithoutHistory(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	n := StartOn(t, nats, 1, rules(t, liveRooms))[0]
	hears := func() bool { return nats.Server().GlobalAccount().SubscriptionInterest("roomcast.r.bGl2ZQ") }
	testkit.Eventually(t, "the end of the new store's upgrade", func() bool { return !hears() })
	c := n.Connect("ada")
	c.Publish("live", 1)
	equal(t, "interest after a publish", hears(), false)
	c.Join("live")
	equal(t, "interest after a join", hears(), true)
	c.Close()
	testkit.Eventually(t, "the interest to end", func() bool { return !hears() })
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--client-rate=0")
		requests := []string{`"op":"hello","token":"` + Token("ada") + `"`, `"op":"join","room":"r"`}
		for i := range 700 {
			requests = append(requests, fmt.Sprintf(`"op":"publish","room":"r","data":%d`, i))
		}
		requests = append(requests, `"op":"publish","room":"","data":0`, `"op":"history","room":"r","limit":1`, `"op":"leave","room":"r"`, `"op":"ping"`)
		// All of them share a write with the upgrade.
		wire := []byte(testkit.UpgradeRequest(n.Address, "/ws"))
		for id, request := range requests {
			wire = append(wire, testkit.Encode(testkit.Text(fmt.Sprintf(`{"id":%d,%s}`, id, request)))...)
		}
		c := testkit.DialTCP(t, n.Address)
		c.Write(wire)
		c.ExpectUpgrade()
		replies, messages := 0, 0
		for replies < len(requests) {
			var f Frame
			testkit.Check(t, json.Unmarshal(c.Read().Payload, &f))
			switch {
			case f.Op == "message":
				equal(t, "message", string(f.Data), fmt.Sprint(messages))
				messages++
			case f.ID != nil:
				equal(t, "reply", *f.ID, int64(replies))
				equal(t, "whether it failed", f.Op == "error", replies == 702)
				if replies++; *f.ID == 703 {
					equal(t, "the newest in history", string(f.Messages[0].Data), "699")
				}
			}
		}
		equal(t, "messages before the leave", messages, 700)
	})
}

// medianReading is for a metric that the scrape itself moves: it counts a varying number of its own goroutines.
func medianReading(n *Node, metric string) float64 {
	readings := make([]float64, 9)
	for i := range readings {
		readings[i] = n.Metric(metric)
	}
	slices.Sort(readings)
	return readings[len(readings)/2]
}

func TestConnectionsAndRoomsLeaveNothingBehind(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--history-size=0")
		visit := func(count int) (clients []*Client) {
			for i := range count {
				clients = append(clients, n.Connect(fmt.Sprint("user", i)))
				clients[i].Join(fmt.Sprint("room", i/2), Fields{"presence": true})
			}
			return clients
		}
		visit(1)
		goroutines, descriptors := medianReading(n, "go_goroutines"), medianReading(n, "process_open_fds")
		clients := visit(120)
		if grown := n.Metric("go_goroutines") - goroutines; grown > 20 != strings.HasSuffix(model, "blocking") {
			t.Errorf("120 connections in 60 rooms added %v goroutines", grown)
		}
		for i, c := range clients {
			if i%2 == 0 {
				c.Close()
			} else {
				_ = c.Conn.CloseNow()
			}
		}
		n.AwaitMetric("roomcast_connections", 1)
		n.AwaitMetric("roomcast_rooms", 1)
		testkit.Eventually(t, "goroutines and descriptors to go", func() bool {
			return n.Metric("go_goroutines") <= goroutines && n.Metric("process_open_fds") <= descriptors
		})
		n.Stop()
	})
}
