package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// keep returns a rule for the rooms whose names start with a prefix.
func keep(prefix string, keys ...string) string {
	return fmt.Sprintf("[[rooms]]\nmatch = '%s*'\n%s\n", prefix, strings.Join(keys, "\n"))
}

// eachStore runs a test on one node, and on two that share an external NATS.
func eachStore(t *testing.T, test func(t *testing.T, start func(args ...string) []*Node)) {
	t.Parallel()
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		test(t, func(args ...string) []*Node { return []*Node{Start(t, args...)} })
	})
	t.Run("external NATS", func(t *testing.T) {
		t.Parallel()
		test(t, func(args ...string) []*Node { return StartOn(t, NewNATS(t).Start(), 2, args...) })
	})
}

// restartAll restarts one node at a time, with more flags.
func restartAll(nodes []*Node, args ...string) {
	for _, n := range nodes {
		n.Stop()
		n.Args = append(n.Args[:len(n.Args):len(n.Args)], args...)
		n.Start()
	}
}

func historyOf(t *testing.T, n *Node, room string) []string {
	t.Helper()
	all, _ := readAll(t, n.Connect("reader"), room, "before", "", 1000)
	return all
}

func isTruncated(reply Frame) bool { return strings.Contains(reply.Text, `"truncated":true`) }

// expectKept requires that a room has exactly the messages from some index on, and
// that a cursor resumes if and only if it needs no earlier one.
func expectKept(t *testing.T, nodes []*Node, room string, data, cursors []string, from int) {
	t.Helper()
	for _, n := range nodes {
		c := n.Connect("bob")
		if from >= 2 {
			resume(t, c, room, cursors[from-2], false)
		}
		resume(t, c, room, cursors[max(from-1, 0)], true)
		c.ExpectData(data[max(from, 1):]...)
		equal(t, "the history of "+room, historyOf(t, n, room), data[from:])
	}
}

func expectSizesOfRules(t *testing.T, start func(args ...string) []*Node) {
	nodes := start("--client-rate=0", "--history-size=10", rules(t, keep("inbox", "history-size = 150")+keep("ticker", "history-size = 1")))
	data, cursors := numbers(1, 300), map[string][]string{}
	sizes := map[string]int{"inbox": 150, "ticker": 1, "other": 10}
	for room := range sizes {
		cursors[room] = publishAll(t, nodes[0].Connect("ada"), room, data...)
	}
	check := func() {
		for room, size := range sizes {
			expectKept(t, nodes, room, data, cursors[room], len(data)-size)
		}
	}
	check()
	testkit.Eventually(t, "the rooms to be trimmed", func() bool { return sumOf(nodes, "roomcast_history_trimmed_total") >= 500 })
	equal(t, "evicted messages", sumOf(nodes, "roomcast_history_evicted_total"), 0)
	restartAll(nodes)
	check()
}

func sumOf(nodes []*Node, metric string) (sum float64) {
	for _, n := range nodes {
		sum += n.Metric(metric)
	}
	return sum
}

func TestARuleKeepsMoreOrFewerMessagesThanTheFlag(t *testing.T) {
	eachStore(t, expectSizesOfRules)
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		expectSizesOfRules(t, func(args ...string) []*Node { return StartCluster(t, args...).Nodes })
	})
}

func TestARuleKeepsMessagesLongerOrShorterThanTheFlag(t *testing.T) {
	eachStore(t, func(t *testing.T, start func(args ...string) []*Node) {
		for name, args := range map[string][]string{
			"longer":  {"--history-ttl=2s", rules(t, keep("long", "history-ttl = '365d'"))},
			"shorter": {rules(t, keep("short", "history-ttl = '2s'"))},
		} {
			nodes, data := start(args...), numbers(1, 3)
			long := publishAll(t, nodes[0].Connect("ada"), "long", data...)
			short := publishAll(t, nodes[0].Connect("ada"), "short", data...)
			testkit.Eventually(t, "the expiry with a "+name+" rule", func() bool { return len(historyOf(t, nodes[0], "short")) == 0 })
			check := func() {
				expectKept(t, nodes, "long", data, long, 0)
				expectKept(t, nodes, "short", data, short, 3)
				equal(t, "the rooms with history", storedRooms(t, nodes[0], ""), []string{"long"})
			}
			check()
			restartAll(nodes)
			check()
		}
	})
}

func TestAChangedLimitKeepsWhatBothLimitsWould(t *testing.T) {
	eachStore(t, func(t *testing.T, start func(args ...string) []*Node) {
		limits := func(size int, ttl string) []string {
			rule := keep("ruled", fmt.Sprint("history-size = ", size), "history-ttl = '"+ttl+"'")
			return []string{"--client-rate=0", fmt.Sprint("--history-size=", size), "--history-ttl=" + ttl, rules(t, rule)}
		}
		nodes, was := start(limits(20, "1h")...), 20
		data, cursors := []string{}, map[string][]string{}
		for _, size := range []int{100, 5, 20} {
			more := numbers(len(data), len(data)+129)
			for _, room := range []string{"ruled", "plain"} {
				cursors[room] = append(cursors[room], publishAll(t, nodes[0].Connect("ada"), room, more...)...)
				expectKept(t, nodes, room, append(data, more...), cursors[room], len(data)+len(more)-was)
			}
			data = append(data, more...)
			restartAll(nodes, limits(size, fmt.Sprint(size, "d"))...)
			for room := range cursors {
				// A higher limit may also show messages that were still waiting to be deleted.
				kept := len(historyOf(t, nodes[0], room))
				if kept < min(was, size) || kept > size {
					t.Fatalf("%s has %d messages after its limit went from %d to %d", room, kept, was, size)
				}
				expectKept(t, nodes, room, data, cursors[room], len(data)-kept)
			}
			was = size
		}
	})
}

// The first release left no record of what it dropped from a room, except that the room was full.
func TestARoomThatWasFullInTheFirstReleaseDoesNotRecoverUnderAHigherLimit(t *testing.T) {
	t.Parallel()
	for name, raise := range map[string]string{"a rule": rules(t, keep("", "history-size = 100")), "the flag": "--history-size=100"} {
		for _, external := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", external ", external), func(t *testing.T) {
				t.Parallel()
				n := New(t, "--client-rate=0", "--history-size=5")
				if external {
					n.Args = append(n.Args, "--nats-url", NewNATS(t).Start().URL())
				}
				nodes, data := []*Node{n.UseFirstRelease().Start()}, numbers(1, 40)
				full, roomy := publishAll(t, n.Connect("ada"), "h", data[:20]...), publishAll(t, n.Connect("ada"), "q", data[:4]...)
				n.Args = append(n.Args, raise)
				n.Upgrade()
				expectKept(t, nodes, "h", data[:20], full, 15)
				full = append(full, publishAll(t, n.Connect("ada"), "h", data[20:]...)...)
				roomy = append(roomy, publishAll(t, n.Connect("ada"), "q", data[4:]...)...)
				for range 2 {
					resume(t, n.Connect("bob"), "h", full[0], false)
					expectKept(t, nodes, "h", data, full, 15)
					expectKept(t, nodes, "q", data, roomy, 0)
					equal(t, "whether the full room is truncated", isTruncated(n.Connect("bob").Join("h", Fields{"last": 50})), true)
					equal(t, "whether the other is", isTruncated(n.Connect("bob").Join("q", Fields{"last": 50})), false)
					restartAll(nodes)
				}
			})
		}
	}
}

func TestRepliesSayWhenOlderMessagesWereDropped(t *testing.T) {
	eachStore(t, func(t *testing.T, start func(args ...string) []*Node) {
		nodes := start("--client-rate=0", rules(t, liveRooms+keep("", "history-size = 5")))
		sender := nodes[0].Connect("ada")
		cursors := publishAll(t, sender, "over", numbers(1, 8)...)
		whole := publishAll(t, sender, "whole", numbers(1, 5)...)
		publishAll(t, sender, "purged", "1", "2")
		nodes[0].API(http.MethodDelete, "/rooms/purged/messages", "", nil)
		for range 2 {
			n := nodes[len(nodes)-1]
			for _, c := range []struct {
				op     string
				fields Fields
				want   bool
			}{
				{"join", Fields{"room": "over", "last": 6}, true},
				{"join", Fields{"room": "over", "last": 5}, false},
				{"join", Fields{"room": "over"}, false},
				{"join", Fields{"room": "over", "last": 6, "since": cursors[0]}, true},
				{"join", Fields{"room": "over", "last": 6, "since": cursors[6]}, false},
				{"join", Fields{"room": "whole", "last": 6}, false},
				{"join", Fields{"room": "purged", "last": 1}, true},
				{"join", Fields{"room": "unused", "last": 6}, false},
				{"join", Fields{"room": "live", "last": 6}, false},
				{"history", Fields{"room": "over", "limit": 6}, true},
				{"history", Fields{"room": "over", "limit": 5}, false},
				{"history", Fields{"room": "over", "limit": 3, "before": cursors[5]}, true},
				{"history", Fields{"room": "over", "limit": 2, "before": cursors[5]}, false},
				{"history", Fields{"room": "over", "after": cursors[0]}, true},
				{"history", Fields{"room": "over", "after": cursors[2]}, false},
				{"history", Fields{"room": "whole"}, false},
				{"history", Fields{"room": "whole", "before": whole[0]}, false},
				{"history", Fields{"room": "purged"}, true},
			} {
				reply := n.Connect("bob").OK(c.op, c.fields)
				if isTruncated(reply) != c.want || strings.Contains(reply.Text, `"truncated":false`) {
					t.Errorf("%s %v: got %v, want truncated to be %v", c.op, c.fields, reply, c.want)
				}
			}
			for room, want := range map[string]bool{"over": true, "whole": false} {
				var page struct{ Truncated bool }
				n.API(http.MethodGet, "/rooms/"+room+"/messages", "", &page)
				equal(t, "whether the backend's page of "+room+" is truncated", page.Truncated, want)
			}
			restartAll(nodes)
		}
	})
}

// storedRooms pages through the list, two rooms at a time.
func storedRooms(t *testing.T, n *Node, prefix string) (rooms []string) {
	t.Helper()
	for after := ""; ; {
		var page struct {
			Items []struct{ Room string }
			Next  string
		}
		n.API(http.MethodGet, "/rooms?stored=true&limit=2&prefix="+prefix+"&after="+after, "", &page)
		for _, item := range page.Items {
			rooms = append(rooms, item.Room)
		}
		if after = page.Next; after == "" {
			return rooms
		}
	}
}

func TestTheRoomsThatHaveHistoryAreListed(t *testing.T) {
	eachStore(t, func(t *testing.T, start func(args ...string) []*Node) {
		nodes := start("--client-rate=0", rules(t, liveRooms+keep("team:busy", "history-size = 1")))
		sender := nodes[0].Connect("ada")
		for _, room := range []string{"team:2", "lobby", "team:1", "team:purged", "zoo", "live"} {
			sender.Publish(room, 1)
		}
		sender.Join("team:empty")
		nodes[0].API(http.MethodDelete, "/rooms/team:purged/messages", "", nil)
		publishAll(t, sender, "team:busy", numbers(1, 64)...)
		testkit.Eventually(t, "a trim, whose record ends its room", func() bool { return sumOf(nodes, "roomcast_history_trimmed_total") > 0 })
		for range 2 {
			for _, n := range nodes {
				equal(t, "all", storedRooms(t, n, ""), []string{"lobby", "team:1", "team:2", "team:busy", "zoo"})
				equal(t, "those with a prefix", storedRooms(t, n, "team:"), []string{"team:1", "team:2", "team:busy"})
			}
			restartAll(nodes)
		}
	})
}

// A store learns its keys again from the messages that it still has.
func TestAKeyOutlivesItsMessageAndARestart(t *testing.T) {
	t.Parallel()
	for _, external := range []bool{false, true} {
		t.Run(fmt.Sprint("external ", external), func(t *testing.T) {
			t.Parallel()
			n, nats := New(t, "--client-rate=0", "--history-size=5"), NewNATS(t)
			if external {
				n.Args = append(n.Args, "--nats-url", nats.Start().URL())
			}
			c, once := n.Start().Connect("ada"), Fields{"room": "r", "data": "once", "key": "k"}
			publishAll(t, c, "r", numbers(1, 10)...)
			first := c.OK("publish", once).Cursor
			publishAll(t, c, "r", numbers(11, 200)...)
			testkit.Eventually(t, "the room to be trimmed", func() bool { return n.Metric("roomcast_history_trimmed_total") > 0 })
			if n.Stop(); external {
				nats.Stop()
				nats.Start()
			}
			equal(t, "the retry's cursor", n.Start().Connect("ada").OK("publish", once).Cursor, first)
			equal(t, "history", historyOf(t, n, "r"), numbers(196, 200))
		})
	}
}

func TestAPageOfLargeMessagesReadsNoMoreThanItReturns(t *testing.T) {
	t.Parallel()
	const size = 60_000
	nats := NewNATS(t).Start()
	n := Start(t, "--nats-url", nats.URL(), "--client-rate=0")
	cursors := publishAll(t, n.Connect("ada"), "r", padded(1, 120, size)...)
	n.Stop() // which empties the cache
	c := n.Start().Connect("bob")
	sent := func() int64 {
		varz, err := nats.Server().Varz(nil)
		testkit.Check(t, err)
		return varz.OutBytes
	}
	c.OK("history", Fields{"room": "r", "limit": 1}) // the first reads the room once, for its index
	for _, query := range []Fields{{}, {"limit": 1000}, {"limit": 2}, {"before": cursors[100]}, {"after": cursors[0], "limit": 200}} {
		before := sent()
		query["room"] = "r"
		page := c.OK("history", query)
		// The server also sends heartbeats and the streams' states meanwhile.
		read, returned := sent()-before, int64(len(page.Messages)*size)
		if t.Log(query, read, returned); returned == 0 || read > returned+2*size || !page.More || isTruncated(page) {
			t.Errorf("%v read %d bytes to return %d; more: %v, truncated: %v", query, read, returned, page.More, isTruncated(page))
		}
	}
}
