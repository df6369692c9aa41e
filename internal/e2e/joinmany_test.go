package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

type joinResult struct {
	Cursor, Code, Message string
	Recovered             *bool
	Unread                *int
}

// roomItems names rooms by a prefix and a number. Each item has the given fields too.
func roomItems(prefix string, count int, fields Fields) (items []any) {
	for i := range count {
		item := Fields{"room": prefix + strconv.Itoa(i)}
		maps.Copy(item, fields)
		items = append(items, item)
	}
	return items
}

func resultsOf(t *testing.T, reply Frame, count int) []joinResult {
	t.Helper()
	var body struct{ Results []joinResult }
	testkit.Check(t, json.Unmarshal([]byte(reply.Text), &body))
	if reply.Op != "ok" || len(body.Results) != count {
		t.Fatalf("got %v, want %d results", reply, count)
	}
	return body.Results
}

// joinMany requires that the reply is the next frame.
func joinMany(t *testing.T, c *Client, items []any) []joinResult {
	t.Helper()
	c.Send("join", Fields{"rooms": items})
	return resultsOf(t, c.Next(), len(items))
}

// joinWhenAllowed waits as long as a refusal says, once.
func joinWhenAllowed(t *testing.T, c *Client, items []any) []joinResult {
	t.Helper()
	reply := c.Call("join", Fields{"rooms": items})
	if reply.Code == "rate_limited" {
		time.Sleep(time.Duration(reply.RetryAfter) * time.Millisecond)
		reply = c.Call("join", Fields{"rooms": items})
	}
	return resultsOf(t, reply, len(items))
}

func TestItemsOfAJoinFailAlone(t *testing.T) {
	t.Parallel()
	n := Start(t, rules(t, liveRooms), "--client-rate=0")
	cursors := publishAll(t, n.Connect("bob"), "r", numbers(1, 3)...)
	n.API(http.MethodPut, "/rooms/r-banned/bans/ada", "", nil)
	n.Dial().Refused("unauthorized", "join", Fields{"rooms": []any{}})
	c := n.Connect("ada", Fields{"read": []string{"r*", "live"}})
	results := joinMany(t, c, []any{
		Fields{"room": "r", "since": cursors[0]}, Fields{"room": "secret"}, "r", nil, Fields{"room": "a*"}, Fields{"room": "r2", "last": -1},
		Fields{"room": "r-banned"}, Fields{"room": "r", "last": 1, "unread": cursors[1]}, Fields{"room": "live", "since": "x", "unread": "x"},
	})
	var codes []string
	for _, result := range results {
		equal(t, "whether there is a message", result.Message != "", result.Code != "")
		codes = append(codes, result.Code)
	}
	equal(t, "codes", strings.Join(codes, ","), ",forbidden,bad_request,bad_request,bad_request,bad_request,forbidden,,")
	equal(t, "the resume", []any{results[0].Cursor, *results[0].Recovered, results[0].Unread}, []any{cursors[0], true, nil})
	equal(t, "the second item of its room", []any{results[7].Recovered, *results[7].Unread}, []any{nil, 1})
	equal(t, "a room without history", []any{results[8].Cursor, *results[8].Recovered, *results[8].Unread}, []any{"", false, 0})
	c.ExpectData("2", "3")
	for _, room := range []string{"secret", "r2", "r-banned", "r", "live"} {
		n.Publish(room, strconv.Quote(room))
	}
	c.ExpectData(`"r"`, `"live"`)
	c.ExpectNothing()

	joinMany(t, c, []any{})
	c.Refused("bad_request", "join", Fields{"rooms": "r"})
	c.Refused("bad_request", "join", Fields{"room": "r", "rooms": []any{}})
	c.Refused("too_large", "join", Fields{"rooms": roomItems("r", 1001, nil)})
	c.SendText(`{"op":"join","rooms":[{"room":"r"}]}`)
	c.SendText(`{"op":"join","rooms":[{"room":"r"},{"room":"secret"}]}`)
	equal(t, "a failure without an id", resultsOf(t, c.Next(), 2)[1].Code, "forbidden")
	for i, result := range joinMany(t, c, roomItems("r", 1000, nil)) {
		equal(t, fmt.Sprint("whether room ", i, " is past the limit"), result.Code == "limit_reached", i >= 998)
	}
}

func TestAJoinOfManyRoomsAsksTheBackendAboutSeveralAtATime(t *testing.T) {
	t.Parallel()
	const count, atATime = 120, 50
	var asking, most atomic.Int64
	release, releaseLast := make(chan struct{}), make(chan struct{})
	url := startBackend(t, func(w http.ResponseWriter, r *http.Request, c call) {
		if asking.Add(1) > atATime {
			most.Store(asking.Load())
		}
		gate := release
		if c.Room == "r119" {
			gate = releaseLast
		}
		select {
		case <-gate:
		case <-r.Context().Done():
		}
		asking.Add(-1)
		fmt.Fprintf(w, `{"allow":%t}`, !strings.HasSuffix(c.Room, "7"))
	})
	n := Start(t, rules(t, askBackend), "--auth-hook-url", url, "--hook-secret", hookSecret)
	c, gone := n.Connect("ada", noGrants), n.Connect("bob", Fields{"read": []string{"held"}})
	c.Send("join", Fields{"rooms": roomItems("r", count, Fields{"unread": ""})})
	testkit.Eventually(t, "concurrent calls", func() bool { return asking.Load() == atATime })
	close(release)

	// While the last room is undecided, the others go on.
	testkit.Eventually(t, "the other rooms", func() bool {
		return n.Metric(`roomcast_auth_hook_calls_total{result="allowed"}`)+n.Metric(`roomcast_auth_hook_calls_total{result="denied"}`) == count-1
	})
	gone.Send("join", Fields{"rooms": []any{Fields{"room": "held", "presence": true}, Fields{"room": "r119"}}})
	n.Publish("r0", "1")
	n.API(http.MethodDelete, "/rooms/r1/members/ada", "", nil)
	n.API(http.MethodDelete, "/users/bob/connections", "", nil)
	close(releaseLast)
	for i, result := range resultsOf(t, c.Next(), count) {
		switch i {
		case 0:
			equal(t, "a message from during the join", *result.Unread, 1)
		case 1:
			equal(t, "a room that the user was removed from", result.Code, "unavailable")
		default:
			equal(t, fmt.Sprint("room ", i), result.Code, map[bool]string{true: "forbidden"}[i%10 == 7])
		}
	}
	equal(t, "calls beyond the bound", most.Load(), 0)
	c.ExpectNothing()
	c.Close()
	n.AwaitMetric("roomcast_rooms", 0)
}

func TestUnreadAndLiveMessagesAddUp(t *testing.T) {
	t.Parallel()
	const rooms = 8
	nodes := StartOn(t, NewNATS(t).Start(), 2, "--client-rate=0", "--history-size=2000")
	publisher := nodes[0].Connect("bob")
	var items []any
	for i, result := range joinMany(t, nodes[0].Connect("early"), roomItems("r", rooms, nil)) {
		items = append(items, Fields{"room": fmt.Sprint("r", i), "unread": result.Cursor})
	}
	for number := 1; number <= 60; {
		var ids []int64
		acknowledged, c := number-1, nodes[1].Connect("ada")
		for range 10 {
			for room := range rooms {
				ids = append(ids, publisher.Send("publish", Fields{"room": fmt.Sprint("r", room), "data": number}))
			}
			if number++; number%10 == 5 {
				c.Send("join", Fields{"rooms": items})
			}
		}
		seen, lacking := map[string]int{}, 0
		for i, result := range resultsOf(t, c.Next(), rooms) {
			if *result.Unread < acknowledged {
				t.Fatalf("%d are unread, of %d that were acknowledged", *result.Unread, acknowledged)
			}
			seen[fmt.Sprint("r", i)], lacking = *result.Unread, lacking+number-1-*result.Unread
		}
		for range lacking {
			f := c.Expect("message")
			seen[f.Room]++
			equal(t, "the next message of "+f.Room, string(f.Data), strconv.Itoa(seen[f.Room]))
		}
		for _, id := range ids {
			publisher.Reply(id)
		}
		c.ExpectNothing()
		c.Close()
	}

	cursors := publishAll(t, publisher, "long", numbers(1, 1005)...)
	c := nodes[1].Connect("ada")
	for cursor, want := range map[string]int{cursors[0]: 1000, cursors[5]: 999, cursors[1004]: 0} {
		contains(t, c.Join("long", Fields{"unread": cursor}).Text, fmt.Sprintf(`"unread":%d}`, want))
	}
	for _, void := range []string{"", "nonsense", cursors[1000]} {
		contains(t, c.Join("r0", Fields{"unread": void}).Text, `"unread":60}`)
	}
	c.Refused("bad_request", "join", Fields{"room": "r0", "unread": 5})

	nodes[0].API(http.MethodPut, "/rooms/long/messages/"+cursors[1002], `{"data":0}`, nil)
	nodes[0].API(http.MethodDelete, "/rooms/long/messages/"+cursors[1003], "", nil)
	contains(t, c.Join("long", Fields{"unread": cursors[1000]}).Text, `"unread":3}`)
	contains(t, c.Join("long", Fields{"unread": cursors[1003]}).Text, `"unread":1}`)
	nodes[0].API(http.MethodDelete, "/rooms/long/messages", "", nil)
	contains(t, c.Join("long", Fields{"unread": cursors[1000]}).Text, `"unread":0}`)
}

func TestTenRoomsCostOneRequest(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=2", "--history-size=0")
	c := n.Connect("ada")
	joinMany(t, c, roomItems("r", 30, nil)) // with the hello, that is the burst of four
	// More than a burst is taken once the allowance is full, and is then owed.
	joinWhenAllowed(t, c, roomItems("r", 1000, nil))
	if wait := c.Refused("rate_limited", "ping", nil).RetryAfter; wait < 40_000 || wait > 48_500 {
		t.Fatalf("after 100 requests at two a second, the wait is %d ms", wait)
	}
}

func TestReplaysOfManyRoomsShareTheClientsQueue(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	const rooms, each = 100, 10
	n := Start(t, "--client-rate=0", "--client-queue=128KiB")
	publisher, data := n.Connect("bob"), padded(1, each, 6000)
	for room := range rooms {
		publishAll(t, publisher, fmt.Sprint("r", room), data...)
	}
	n.Stop() // so that they are not in memory
	n.Start()
	c := n.Connect("ada")
	joinMany(t, c, roomItems("r", rooms, Fields{"last": each}))
	seen := map[string]int{}
	for range rooms * each {
		f := c.Expect("message")
		equal(t, "the next message of "+f.Room, string(f.Data), data[seen[f.Room]])
		seen[f.Room]++
	}
	c.ExpectNothing()
	if reads := n.Metric("roomcast_store_reads_total"); reads > 15*rooms {
		t.Fatalf("%d rooms took %v reads of the store", rooms, reads)
	}
}
