package e2e

import (
	"fmt"
	"testing"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func expectPresence(t *testing.T, c *Client, op, user string) Frame {
	t.Helper()
	f := c.Expect(op)
	equal(t, op, f.User, user)
	return f
}

func TestPresenceIsPerUserAcrossNodes(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, "--reactors=2")
	nodes[1].Connect("early").Join("r")
	watcher, uninterested := nodes[0].Connect("watcher"), nodes[0].Connect("watcher")
	uninterested.Join("r")
	watcher.Join("r", Fields{"presence": true})
	count := func() int { return watcher.OK("presence", Fields{"room": "r"}).Count }

	var tabs []*Client
	for _, n := range []*Node{nodes[1], nodes[1], nodes[0]} {
		tabs = append(tabs, n.Connect("ada", Fields{"info": Fields{"name": "Ada"}}))
		tabs[len(tabs)-1].Join("r")
	}
	equal(t, "info", string(expectPresence(t, watcher, "online", "ada").Info), `{"name":"Ada"}`)
	equal(t, "count", count(), 3)
	tabs[0].OK("leave", Fields{"room": "r"})
	tabs[2].OK("leave", Fields{"room": "r"})
	equal(t, "count", count(), 3)
	watcher.ExpectNothing()
	tabs[1].Close()
	expectPresence(t, watcher, "offline", "ada")
	equal(t, "count", count(), 2)
	uninterested.ExpectNothing()

	nodes[1].Kill()
	expectPresence(t, watcher, "offline", "early")
	equal(t, "count", count(), 1)
}

func TestPresencePages(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, "--history-size=0")
	var want, got []string
	for i := range 25 {
		want = append(want, fmt.Sprintf("user%02d", i))
		nodes[i%2].Connect(want[i]).Join("r")
	}
	c := nodes[0].Connect("outsider")
	for after, pages := "", 0; pages == 0 || after != ""; pages++ {
		page := c.OK("presence", Fields{"room": "r", "limit": 10, "after": after})
		equal(t, "count", page.Count, 25)
		equal(t, "the page's size", len(page.Users), min(10, 25-10*pages))
		for _, u := range page.Users {
			got = append(got, u.User)
		}
		after = page.Next
	}
	equal(t, "users", got, want)
}
