package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestAnUpgradedNodeKeepsItsCursorsAndRefusesTheFirstRelease(t *testing.T) {
	t.Parallel()
	n := New(t).UseFirstRelease().Start()
	kept := n.Publish("r", "0")
	n.Stop()
	putBack := snapshot(t, n.DataDir)
	lost := publishAll(t, n.Start().Connect("ada"), "r", numbers(1, 5)...)
	n.Stop()
	putBack()
	n.Upgrade()
	expectRestored(t, n, kept, lost)
	n.Stop()

	before := contentsOf(t, n.DataDir)
	expectRefusal(t, n.UseFirstRelease(), "format 2", "newer")
	equal(t, "the directory", contentsOf(t, n.DataDir), before)
}

// Each round publishes through every node, upgrades one, and resumes on all.
func TestAnUpgradeNodeByNodeLosesNothing(t *testing.T) {
	t.Parallel()
	upgrade := func(t *testing.T, nodes []*Node) {
		cursors, data := []string{nodes[0].Connect("ada").Join("r").Cursor}, []string{}
		publish := func() {
			for _, n := range nodes {
				text := fmt.Sprint(len(data))
				testkit.Eventually(t, "message "+text+" to be stored", func() bool {
					response, err := n.Try(http.MethodPost, "/api/v1/rooms/r/messages", `{"data":`+text+`,"key":"`+text+`"}`)
					return err == nil && response.Status == http.StatusOK
				})
				var receipt struct{ Cursor string }
				n.API(http.MethodPost, "/rooms/r/messages", `{"data":`+text+`,"key":"`+text+`"}`, &receipt)
				cursors, data = append(cursors, receipt.Cursor), append(data, text)
			}
		}
		check := func() {
			for _, n := range nodes {
				for _, from := range []int{0, len(data) - 1} {
					c := n.Connect("bob")
					resume(t, c, "r", cursors[from], true)
					for i := from; i < len(data); i++ {
						equal(t, "a cursor on "+n.Name, c.ExpectData(data[i]).Cursor, cursors[i+1])
					}
				}
			}
		}
		timeline := func(cursor string) string { return strings.Split(cursor, "-")[0] }
		for i, n := range nodes {
			member, seen := nodes[(i+1)%len(nodes)].Connect("cy"), len(data)
			resume(t, member, "r", cursors[seen], true)
			publish()
			equal(t, "the timeline while an old node is left", timeline(cursors[len(data)]), timeline(cursors[0]))
			n.Upgrade()
			AwaitCluster(nodes...)
			publish()
			member.ExpectData(data[seen:]...)
			check()
		}
		testkit.Eventually(t, "the store's upgrade", func() bool {
			publish()
			return timeline(cursors[len(data)]) != timeline(cursors[0])
		})
		check()
		nodes[0].Stop()
		expectRefusal(t, nodes[0].UseFirstRelease(), "format 2", "newer")
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		c := NewCluster(t)
		for _, n := range c.Nodes {
			n.UseFirstRelease()
		}
		upgrade(t, c.Start().Nodes)
	})
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		url := NewNATS(t).Start().URL()
		nodes := []*Node{New(t, "--nats-url", url).UseFirstRelease().Start(), New(t, "--nats-url", url).UseFirstRelease().Start()}
		AwaitCluster(nodes...)
		upgrade(t, nodes)
	})
}

// New streams have the first release's format, in which an edit is refused and a rule's size does not apply.
func TestANodeOfANewClusterIsReadyOnlyOnceItHasTodaysFormat(t *testing.T) {
	t.Parallel()
	nodes := NewCluster(t).Nodes
	for _, n := range nodes {
		n.Launch()
	}
	for starting := slices.Clone(nodes); len(starting) > 0; {
		testkit.Eventually(t, "a node to be ready", func() bool {
			i := slices.IndexFunc(starting, func(n *Node) bool { return n.Status(n.AdminURL()+"/readyz") == http.StatusOK })
			if i >= 0 {
				binary := "{" + inBase64(nil) + "}"
				equal(t, "binary data on "+starting[i].Name, statusOf(t, starting[i], http.MethodPost, "/users/nobody/messages", binary), http.StatusOK)
				starting = slices.Delete(starting, i, i+1)
			}
			return i >= 0
		})
	}
}

func TestNodesStartWhileOneOfTheFirstReleaseStaysAway(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	c := NewCluster(t)
	for _, n := range c.Nodes {
		n.UseFirstRelease()
	}
	cursor := c.Start().Nodes[0].Publish("r", "1")
	for _, n := range c.Nodes {
		n.Stop()
	}
	upgraded := c.Nodes[:2]
	for _, n := range upgraded {
		n.Binary = ""
		n.Launch()
	}
	AwaitCluster(upgraded...)
	for _, n := range upgraded {
		contains(t, n.Log(), "keeps the first release's format")
		resume(t, n.Connect("ada"), "r", cursor, true)
	}
	resume(t, c.Nodes[2].Start().Connect("ada"), "r", cursor, true)
}

// The data directory takes the new format just before the first of its 16 streams does.
func TestAnUpgradeSurvivesAKill(t *testing.T) {
	t.Parallel()
	n := New(t, "--history-size=3", "--client-rate=0").UseFirstRelease().Start()
	c, cursors := n.Connect("ada"), map[string][]string{}
	for i := range 40 {
		room := fmt.Sprint("room", i)
		cursors[room] = publishAll(t, c, room, numbers(0, 5)...)
	}
	n.Stop()
	putBack := snapshot(t, n.DataDir)
	n.Binary = ""
	for _, delay := range []time.Duration{0, time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond} {
		putBack()
		n.Launch()
		for deadline := time.Now().Add(testkit.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if record, _ := os.ReadFile(filepath.Join(n.DataDir, "node.json")); strings.Contains(string(record), `"format": 2`) {
				break
			}
		}
		time.Sleep(delay) // which picks the moment of the kill
		n.Kill()
		c := n.Start().Connect("ada")
		for room, cursors := range cursors {
			resume(t, c, room, cursors[1], false)
			resume(t, c, room, cursors[2], true)
			equal(t, "the last cursor", c.ExpectData("3", "4", "5").Cursor, cursors[5])
		}
		n.Stop()
	}
}
