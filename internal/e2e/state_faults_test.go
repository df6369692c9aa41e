package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// setSlotAtLast tries until the store takes a value.
func setSlotAtLast(t *testing.T, n *Node, room, slot, data string) {
	t.Helper()
	testkit.Eventually(t, "the store", func() bool { return sendSlots(n, slotBody(room, slot, data))[0] == "" })
}

func TestStateIsRepaired(t *testing.T) {
	t.Parallel()
	server := NewNATS(t).Start()
	link := StartProxy(t, server.Address())
	near, far := Start(t, "--nats-url", server.URL()), Start(t, "--nats-url", link.Address)
	AwaitCluster(near, far)
	setSlots(t, near, slotBody("r", "kept", "1"), slotBody("r", "changed", "1"), slotBody("r", "cleared", "1"), slotBody("purged", "n", "1"))
	member, other := far.Connect("ada"), far.Connect("bob")
	view, purged := joinState(t, member, "r"), joinState(t, other, "purged")

	t.Log("a node is cut off")
	link.Cut()
	setSlots(t, near, slotBody("r", "changed", "2"), slotBody("r", "changed", "3"), slotBody("r", "cleared", "null"))
	near.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
	link.Mend()
	view.apply(expectSlot(t, member, "changed", "3"))
	view.apply(expectSlot(t, member, "cleared", "null"))
	member.ExpectNothing()
	purged.await(t, other, slotView{})

	t.Log("the last record is lost, with no other sign")
	conn, err := nats.Connect(server.URL())
	testkit.Check(t, err)
	defer conn.Close()
	js, err := conn.JetStream()
	testkit.Check(t, err)
	info, err := js.StreamInfo("roomcast_state")
	testkit.Check(t, err)
	silent := info.Config
	silent.RePublish = nil
	_, err = js.UpdateStream(&silent)
	testkit.Check(t, err)
	setSlot(t, near, "r", "changed", "4")
	view.await(t, member, slotView{"kept": "1", "changed": "4"})
	_, err = js.UpdateStream(&info.Config)
	testkit.Check(t, err)

	t.Log("NATS comes back with an empty disk")
	server.Stop()
	server.Options.StoreDir = t.TempDir()
	server.Start()
	view.await(t, member, slotView{})
	setSlotAtLast(t, near, "r", "changed", "5")
	view.await(t, member, slotView{"changed": "5"})
}

func TestAMinimalAccountRefusesOnlySlots(t *testing.T) {
	t.Parallel()
	n := StartOn(t, natsLimits{accountJetStream: "max_streams: 17"}.start(t), 1, rules(t, slotRules))[0]
	c := n.Connect("ada")
	equal(t, "the state", joinState(t, c, "any"), slotView{})
	refusal := c.Refused("limit_reached", "publish", Fields{"room": "any", "slot": "n", "data": 1})
	contains(t, refusal.Message, "roomcast_state", "maximum number of streams")
	c.OK("publish", Fields{"room": "any", "slot": "n", "data": 2, "volatile": true})
	expectSlot(t, c, "n", "2")
	n.API(http.MethodDelete, "/rooms/any/messages", "", nil)
	equal(t, "the value after a purge", string(c.Await("state").Data), "null")
	n.API(http.MethodGet, "/backup", "", nil)
}

func TestSlotsWaitForTheUpgrade(t *testing.T) {
	t.Parallel()
	testkit.Long(t)
	server := NewNATS(t).Start()
	old := New(t, "--nats-url", server.URL()).UseFirstRelease().Start()
	today := Start(t, "--nats-url", server.URL(), rules(t, slotRules))
	c := today.Connect("ada")
	equal(t, "the state", joinState(t, c, "any"), slotView{})
	contains(t, c.Refused("unavailable", "publish", Fields{"room": "any", "slot": "n", "data": 1}).Message, "first release")
	old.Upgrade()
	setSlotAtLast(t, today, "any", "n", "2")
	equal(t, "the list", listSlots(old, "any"), slotView{"n": "2"})
}

// Two nodes set the same slots while the third is cut off, comes back, dies and starts again.
func TestStateConvergesInAClusterThatFails(t *testing.T) {
	t.Parallel()
	testkit.Long(t)
	cluster := StartCluster(t)
	nodes := cluster.Nodes
	setSlot(t, nodes[0], "r", "first", "0")
	var members []*Client
	var views []slotView
	for _, n := range nodes {
		c := n.Connect("ada")
		members, views = append(members, c), append(views, joinState(t, c, "r"))
	}
	// Each writer counts up, in slots of its own and in shared ones, some of which it clears.
	during := func(fault func()) {
		var writers sync.WaitGroup
		stop := make(chan struct{})
		for i, n := range nodes[:2] {
			writers.Go(func() {
				for round := 0; ; round++ {
					now := strconv.FormatInt(time.Now().UnixMicro(), 10)
					bodies := append(manySlots("r", 1, 5, now), slotBody("r", strconv.Itoa(round%5+1), "null"), slotBody("r", fmt.Sprint("own", i), now))
					_, _ = n.Try(http.MethodPost, "/api/v1/messages", `{"messages":[`+strings.Join(bodies, ",")+`]}`)
					select {
					case <-stop:
						return
					case <-time.After(20 * time.Millisecond):
					}
				}
			})
		}
		defer writers.Wait()
		defer close(stop)
		fault()
	}
	converge := func(step string) {
		setSlotAtLast(t, nodes[0], "r", "step", strconv.Quote(step))
		want := listSlots(nodes[1], "r")
		for i, c := range members {
			for views[i]["step"] != want["step"] {
				v := slotIn(t, c.Await("state").Text)
				if strings.HasPrefix(v.Slot, "own") && (string(v.Data) <= views[i][v.Slot] || string(v.Data) == "null") {
					t.Fatalf("on %s, %s went from %s to %s", nodes[i].Name, v.Slot, views[i][v.Slot], v.Data)
				}
				views[i].apply(v)
			}
			views[i].await(t, c, want)
		}
	}
	during(func() {
		links := append(cluster.Links(0, 2), cluster.Links(1, 2)...)
		for _, link := range links {
			link.Cut()
		}
		setSlotAtLast(t, nodes[0], "r", "first", "null")
		for _, link := range links {
			link.Mend()
		}
		setSlotAtLast(t, nodes[2], "r", "back", "1")
	})
	converge("cut")
	during(func() {
		nodes[2].Kill()
		setSlotAtLast(t, nodes[0], "r", "back", "null")
		members[2] = nodes[2].Start().Connect("ada")
		views[2] = joinState(t, members[2], "r")
	})
	converge("killed")
}

// filesWith counts the files under a directory that hold some text.
func filesWith(t *testing.T, dir, text string) (count int) {
	t.Helper()
	testkit.Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		// A directory cannot be read, and a file may have gone.
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			count++
		}
		return nil
	}))
	return count
}

func TestPurgedSlotValuesLeaveTheFiles(t *testing.T) {
	t.Parallel()
	n := Start(t)
	setSlots(t, n, slotBody("gone", "n", `"secret-1"`), slotBody("r", "n", `"secret-2"`), slotBody("r", "n", `"lasting"`))
	setSlots(t, n, manySlots("r", 1, 50, "1")...)
	member := n.Connect("ada")
	view := joinState(t, member, "r")
	testkit.Eventually(t, "the values to reach the files", func() bool { return filesWith(t, n.DataDir, "secret-") > 0 })
	n.API(http.MethodDelete, "/rooms/gone/messages", "", nil)
	n.Kill()
	member = n.Start().Connect("ada")
	equal(t, "the state after the restart", joinState(t, member, "r"), view)
	n.AwaitMetric("roomcast_state_rewrites_total", 1)
	testkit.Eventually(t, "the values to leave the files", func() bool { return filesWith(t, n.DataDir, "secret-") == 0 })
	member.ExpectNothing()
	equal(t, "waiting erasures", n.Metric("roomcast_state_erasing"), 0)
	n.Kill()
	equal(t, "the state after the rewrite", listSlots(n.Start(), "r"), view)
	equal(t, "the purged room", listSlots(n, "gone"), slotView{})
}

func TestSlotsAreInBackups(t *testing.T) {
	t.Parallel()
	source := Start(t)
	setSlots(t, source, slotBody("r", "~", "1"), slotBody("r", "n", "1"), slotBody("r", "n", "2"), slotBody("r", "gone", "1"), slotBody("r", "gone", "null"))
	setSlots(t, source, manySlots("large", 1, 3, padded(0, 0, 1000)[0])...)
	source.API(http.MethodPost, "/rooms/r/messages", `{"slot":"bytes","data":"AAE=","encoding":"base64","user":"ada"}`, nil)
	source.Publish("r", "1")
	backup, err := source.Try(http.MethodGet, "/api/v1/backup", "")
	testkit.Check(t, err)
	restore := func(n *Node) string {
		response, err := n.Try(http.MethodPost, "/api/v1/restore", string(backup.Body))
		testkit.Check(t, err)
		return string(response.Body)
	}

	target := Start(t, "--state-max-bytes=2KiB")
	contains(t, restore(target), "bad_request", "--state-max-bytes")
	target.Kill()
	target.Args = nil
	member := target.Start().Connect("bob")
	view := joinState(t, member, "r")
	contains(t, restore(target), `"messages":1`, `"slots":6`)
	view.await(t, member, slotView{"~": "1", "n": "2", "bytes": `"AAE="`})
	var was, is json.RawMessage
	source.API(http.MethodGet, "/rooms/r/state", "", &was)
	target.API(http.MethodGet, "/rooms/r/state", "", &is)
	equal(t, "the list", string(is), string(was))
}

// It measures the times that the manual gives.
func TestHowLongFormerSlotValuesStayInTheFiles(t *testing.T) {
	if !*large {
		t.Skip("this test takes 11 minutes; run it with -large")
	}
	t.Parallel()
	measure := func(t *testing.T, nodes ...*Node) {
		awaitGone := func(text string, since time.Time) {
			for slices.ContainsFunc(nodes, func(n *Node) bool { return filesWith(t, n.DataDir, text) > 0 }) {
				if time.Sleep(2 * time.Second); time.Since(since) > 14*time.Minute {
					t.Fatalf("%s is still in the files", text)
				}
			}
			t.Logf("%s left the files after %.0f s", text, time.Since(since).Seconds())
		}
		n := nodes[0]
		setSlots(t, n, manySlots("gone", 1, 1000, `"purged-text"`)...)
		setSlots(t, n, manySlots("kept", 1, 1000, `"replaced-text"`)...)
		setSlots(t, n, manySlots("kept", 1001, 10_000, padded(0, 0, 100)[0])...)
		testkit.Eventually(t, "the values to reach the files", func() bool { return filesWith(t, n.DataDir, "purged-text") > 0 })
		purged := time.Now() // and about when the rewrite begins from which the next one counts
		n.API(http.MethodDelete, "/rooms/gone/messages", "", nil)
		awaitGone("purged-text", purged)
		setSlots(t, n, manySlots("kept", 1, 1000, "1")...)
		awaitGone("replaced-text", purged)
	}
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		measure(t, Start(t))
	})
	t.Run("three nodes", func(t *testing.T) {
		t.Parallel()
		measure(t, StartCluster(t).Nodes...)
	})
}
