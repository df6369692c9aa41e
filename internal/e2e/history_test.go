package e2e

import (
	"net/http"
	"slices"
	"testing"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func dataOf(messages []Frame) (data []string) {
	for _, m := range messages {
		data = append(data, string(m.Data))
	}
	return data
}

// readAll pages through a room's history in one direction, from a cursor or from the newest.
func readAll(t *testing.T, c *Client, room, direction, cursor string, limit int) (all []string, pages int) {
	t.Helper()
	for more := true; more; pages++ {
		request := Fields{"room": room, "limit": limit}
		if cursor != "" {
			request[direction] = cursor
		}
		page := c.OK("history", request)
		if more = page.More; len(page.Messages) == 0 {
			equal(t, "more after an empty page", more, false)
		} else if direction == "after" {
			all, cursor = append(all, dataOf(page.Messages)...), page.Messages[len(page.Messages)-1].Cursor
		} else {
			all, cursor = append(dataOf(page.Messages), all...), page.Messages[0].Cursor
		}
	}
	return all, pages
}

func TestHistoryPagesBothWays(t *testing.T) {
	t.Parallel()
	c := Start(t, "--client-rate=0", rules(t, liveRooms)).Connect("ada")
	start := c.Join("r").Cursor
	c.OK("leave", Fields{"room": "r"})
	var cursors []string
	for chunk := range slices.Chunk(numbers(1, 600), 50) {
		cursors = append(cursors, publishAll(t, c, "r", chunk...)...)
		for _, neighbour := range numbers(1, 30) { // some share its shard
			c.SendText(`{"op":"publish","room":"` + neighbour + `","data":0}`)
		}
	}
	for limit, want := range map[int]int{37: 17, 200: 3, 5000: 1} {
		for direction, from := range map[string]string{"after": start, "before": ""} {
			all, pages := readAll(t, c, "r", direction, from, limit)
			equal(t, direction, all, numbers(1, 600))
			equal(t, "pages", pages, want)
		}
	}
	equal(t, "the default page", dataOf(c.OK("history", Fields{"room": "r"}).Messages), numbers(501, 600))
	equal(t, "before", dataOf(c.OK("history", Fields{"room": "r", "before": cursors[9], "limit": 3}).Messages), numbers(7, 9))
	equal(t, "after the newest", len(c.OK("history", Fields{"room": "r", "after": cursors[599]}).Messages), 0)
	c.Refused("bad_request", "history", Fields{"room": "1", "after": cursors[0]})
	c.Publish("live", 1)
	contains(t, c.OK("history", Fields{"room": "live"}).Text, `"messages":[],"more":false`)
}

func TestHistoryPagesFitTheQueue(t *testing.T) {
	t.Parallel()
	c := Start(t, "--client-rate=0", "--client-queue=64KiB", "--max-message=16KiB").Connect("ada")
	data := padded(1, 40, 10_000)
	publishAll(t, c, "r", data...)
	all, pages := readAll(t, c, "r", "before", "", 100)
	if equal(t, "messages", all, data); pages < 7 {
		t.Fatalf("400 KB came in %d pages", pages)
	}
}

func TestJoinReplaysTheNewest(t *testing.T) {
	t.Parallel()
	n := Start(t)
	publishAll(t, n.Connect("ada"), "r", numbers(1, 10)...)
	for last, want := range map[int][]string{1: {"10"}, 4: numbers(7, 10), 50: numbers(1, 10)} {
		c := n.Connect("bob")
		start := c.Join("r", Fields{"last": last}).Cursor
		c.ExpectData(want...)
		c.ExpectNothing()
		// A client that drops before the first of them still gets them all.
		again := n.Connect("bob")
		resume(t, again, "r", start, true)
		again.ExpectData(want...)
	}
	c := n.Connect("bob")
	c.Join("empty", Fields{"last": 5})
	c.Publish("empty", 1)
	c.ExpectData("1")
}

func TestKeysMakeRetriesSafe(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, "--dev")
	member := nodes[0].Connect("member")
	member.Join("r")
	publish := func(c *Client, room string, data int) string {
		return c.OK("publish", Fields{"room": room, "data": data, "key": "k"}).Cursor
	}
	anonymous := func(n *Node) *Client {
		c := n.Dial()
		c.OK("hello", nil)
		return c
	}
	first := publish(nodes[0].Connect("ada"), "r", 1)
	equal(t, "the repeat's cursor", publish(nodes[1].Connect("ada"), "r", -1), first)
	publish(nodes[0].Connect("ada"), "other", -1)
	publish(nodes[0].Connect("bob"), "r", 2)
	equal(t, "an anonymous repeat", publish(anonymous(nodes[0]), "r", 3), publish(anonymous(nodes[1]), "r", -3))
	for _, n := range nodes {
		n.API(http.MethodPost, "/rooms/r/messages", `{"data":4,"key":"k","user":"ada"}`, nil)
	}
	member.Publish("r", 5)
	equal(t, "the first's cursor", member.ExpectData("1").Cursor, first)
	member.ExpectData("2", "3", "4", "5")
}

func TestVolatileMessagesAreNotStored(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2)
	sender, member := nodes[0].Connect("ada"), nodes[1].Connect("bob")
	member.Join("r")
	equal(t, "the reply's cursor", sender.OK("publish", Fields{"room": "r", "data": "typing", "volatile": true}).Cursor, "")
	equal(t, "the push's cursor", member.ExpectData(`"typing"`).Cursor, "")
	equal(t, "history", len(member.OK("history", Fields{"room": "r"}).Messages), 0)
	sender.Refused("unavailable", "publish", Fields{"room": "r", "data": 1, "volatile": true, "retry": true})
}
