package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const statusRooms = "[[rooms]]\nmatch = 'team*'\nstatus = true\n"

// watch joins a room with presence, and takes its own user's arrival.
func watch(t *testing.T, c *Client, room string) *Client {
	t.Helper()
	c.Join(room, Fields{"presence": true})
	c.Expect("online")
	return c
}

func TestTheLatestStatusWinsAcrossNodes(t *testing.T) {
	t.Parallel()
	checkLatestStatus(t, (*Node).Stop)
}

func TestADeadNodeTakesItsStatusesWithIt(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	checkLatestStatus(t, (*Node).Kill)
}

func checkLatestStatus(t *testing.T, end func(*Node)) {
	nodes := StartOn(t, NewNATS(t).Start(), 2, rules(t, statusRooms), "--reactors=2")
	watcher, elsewhere := watch(t, nodes[0].Connect("watcher"), "team"), watch(t, nodes[0].Connect("watcher"), "lobby")
	uninterested := nodes[0].Connect("watcher")
	uninterested.Join("team")
	expect := func(status, info string) {
		t.Helper()
		equal(t, "the push", watcher.Next().Text, `{"op":"status","room":"team","user":"ada","status":`+status+`,"info":`+info+`}`)
		listed := `{"user":"ada","info":` + info + strings.TrimSuffix(`,"status":`+status, `,"status":null`) + `}`
		var members json.RawMessage
		nodes[0].API(http.MethodGet, "/rooms/team/members", "", &members)
		contains(t, string(members), listed)
		contains(t, watcher.OK("presence", Fields{"room": "team"}).Text, listed)
	}
	set := func(c *Client, status string) { c.SendText(`{"op":"status","status":` + status + `}`) }
	connect := func(n *Node) *Client { return n.Connect("ada", Fields{"info": 1}) }

	phone, laptop, tablet := connect(nodes[1]), connect(nodes[0]), connect(nodes[1])
	set(phone, "{ \"on\":\n\t\"a call\" }")
	phone.Join("team")
	phone.Join("lobby")
	equal(t, "the arrival", watcher.Next().Text, `{"op":"online","room":"team","user":"ada","info":1,"status":{"on":"a call"}}`)
	lacks(t, elsewhere.Expect("online").Text, "status")
	laptop.Join("team")
	tablet.Join("team")
	set(laptop, `"busy"`)
	expect(`"busy"`, "1")
	set(tablet, `"away"`)
	expect(`"away"`, "1")
	set(tablet, `"away"`) // which changes nothing
	set(tablet, "null")
	expect("null", "1")
	tablet.OK("leave", Fields{"room": "team"})
	expect(`"busy"`, "1")
	phone.OK("hello", Fields{"token": Token("ada", Fields{"info": 2})})
	expect(`"busy"`, "2")
	set(phone, `"driving"`)
	expect(`"driving"`, "2")
	// This node had no roster so far, and builds one from snapshots.
	contains(t, phone.OK("presence", Fields{"room": "team"}).Text, `{"user":"ada","info":2,"status":"driving"}`)
	contains(t, elsewhere.OK("presence", Fields{"room": "lobby"}).Text, `{"user":"ada","info":1}`)
	elsewhere.ExpectNothing()

	end(nodes[1])
	expect(`"busy"`, "2")
	laptop.Close()
	lacks(t, watcher.Expect("offline").Text, "status")
	connect(nodes[0]).Join("team")
	equal(t, "a new arrival", watcher.Next().Text, `{"op":"online","room":"team","user":"ada","info":1}`)
	uninterested.ExpectNothing()
}

func TestStatusLimitsAndRules(t *testing.T) {
	t.Parallel()
	file := File(t, "rules.toml", statusRooms)
	n := Start(t, "--config="+file, "--history-size=0", "--client-rate=50")
	n.Dial().Refused("unauthorized", "status", Fields{"status": 1})
	c := watch(t, n.Connect("ada"), "team")
	c.Refused("bad_request", "status", nil)
	c.Refused("too_large", "status", Fields{"status": strings.Repeat("s", 1023)})
	c.OK("status", Fields{"status": strings.Repeat("s", 1022)})
	c.Expect("status")
	c.OK("status", Fields{"status": "away"})
	c.Expect("status")
	for _, step := range [][2]string{{liveRooms, "null"}, {statusRooms, `"away"`}} {
		testkit.Check(t, os.WriteFile(file, []byte(step[0]), 0o600))
		n.Signal(syscall.SIGHUP)
		contains(t, c.Expect("status").Text, `"status":`+step[1])
	}

	// 40 requests fit the burst of 100, unless each costs 11.
	crowded := n.Connect("bob")
	joinWhenAllowed(t, crowded, roomItems("team", 1000, nil))
	testkit.Eventually(t, "the join to be paid for", func() bool { return crowded.Call("ping", nil).Op == "ok" })
	for range 40 {
		crowded.SendText(`{"op":"status","status":1}`)
	}
	equal(t, "the refusal", crowded.Expect("error").Code, "rate_limited")
}

func TestStatusAndManyRoomsOnEveryModel(t *testing.T) {
	eachModel(t, func(t *testing.T, modelFlag string) {
		n := Start(t, modelFlag, "--dev")
		n.Publish("any1", "1")
		c := n.Connect("ada")
		c.OK("status", Fields{"status": "away"})
		equal(t, "unread", *joinMany(t, c, roomItems("any", 3, Fields{"presence": true, "unread": ""}))[1].Unread, 1)
		for range 3 {
			contains(t, c.Expect("online").Text, `"status":"away"`)
		}
		c.OK("status", Fields{"status": nil})
		for range 3 {
			contains(t, c.Expect("status").Text, `"status":null`)
		}
	})
}
