package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// The times that the manual promises. A node needs a fraction of them.
const (
	timeToNotice  = 10 * time.Second
	timeToRecover = 30 * time.Second
)

// awaitStored retries a publish as a careful client does, with its data as the key.
func awaitStored(t *testing.T, c *Client, room, data string) {
	t.Helper()
	testkit.Eventually(t, "a publish to be stored", func() bool {
		return c.Call("publish", Fields{"room": room, "data": json.RawMessage(data), "key": fmt.Sprintf("%.20s", data)}).Op == "ok"
	})
}

// awaitReadiness waits for an answer of /readyz, and returns how long that took.
func awaitReadiness(t *testing.T, n *Node, status int, body string) time.Duration {
	t.Helper()
	since := time.Now()
	testkit.Eventually(t, body, func() bool {
		response, err := n.Try(http.MethodGet, "/readyz", "")
		return err == nil && response.Status == status && strings.TrimSpace(string(response.Body)) == body
	})
	return time.Since(since).Round(100 * time.Millisecond)
}

func expectUnwritable(t *testing.T, n *Node) {
	t.Helper()
	took := awaitReadiness(t, n, http.StatusServiceUnavailable, `{"status":"unwritable","bus":"up","store":"down"}`)
	if t.Logf("noticed after %v", took); took > timeToNotice {
		t.Errorf("that is more than %v", timeToNotice)
	}
	for _, name := range []string{"roomcast_ready", "roomcast_store_up", "roomcast_store_writable"} {
		equal(t, name, n.Metric(name), 0)
	}
	equal(t, "liveness", n.Status(n.URL()+"/healthz"), http.StatusOK)
}

// restartIfDeadlocked does what a supervisor does. It first waits until a node whose disk was full
// has restarted its store, or has exited for the one reason that it may.
func restartIfDeadlocked(t *testing.T, n *Node) (restarted bool) {
	t.Helper()
	testkit.Eventually(t, n.Name+" to restart its store or exit", func() bool {
		response, err := n.Try(http.MethodGet, "/readyz", "")
		return !n.Running() || err == nil && !strings.Contains(string(response.Body), "unwritable")
	})
	if n.Running() {
		return false
	}
	if log := n.Log(); n.Wait() != 1 || !strings.Contains(log[max(0, len(log)-1000):], "has deadlocked") {
		t.Fatalf("%s exited with %d", n.Name, n.Wait())
	}
	n.Launch()
	return true
}

func expectRecovery(t *testing.T, n *Node) {
	t.Helper()
	since := time.Now()
	if restartIfDeadlocked(t, n) {
		since = time.Now()
	}
	awaitReadiness(t, n, http.StatusOK, `{"status":"ready","bus":"up","store":"up"}`)
	took := time.Since(since).Round(100 * time.Millisecond)
	if t.Logf("recovered after %v", took); took > timeToRecover {
		t.Errorf("that is more than %v", timeToRecover)
	}
	for _, name := range []string{"roomcast_ready", "roomcast_store_writable", "roomcast_store_caught_up"} {
		equal(t, name, n.Metric(name), 1)
	}
}

// expectStored follows an audit, and requires that history has just what was
// acknowledged. Members that were there got it live, whatever became of it later.
func expectStored(t *testing.T, l *ledger, n *Node) {
	t.Helper()
	c := n.Connect("auditor")
	for _, room := range l.rooms {
		var stored []string
		for request, page := (Fields{"room": room, "limit": 1000}), (Frame{More: true}); page.More; {
			testkit.Eventually(t, "a page of history", func() bool {
				page = c.Call("history", request)
				return page.Op == "ok"
			})
			for _, m := range slices.Backward(page.Messages) {
				stored = append(stored, strings.Trim(string(m.Data), `"`)+" "+m.Cursor)
				request["before"] = m.Cursor
			}
		}
		slices.Reverse(stored)
		equal(t, "the history of "+room, stored, l.seen[0][room])
	}
}

func newOnDisk(t *testing.T, args ...string) (*Node, *Disk) {
	disk := NewDisk(t, "16m")
	n := New(t, args...)
	n.DataDir = filepath.Join(disk.Path, "data")
	return n, disk
}

func TestANodeRecoversFromAFullDisk(t *testing.T) {
	t.Parallel()
	n, disk := newOnDisk(t)
	sender, member := n.Start().Connect("ada"), n.Connect("bob")
	start := member.Join("r").Cursor
	data := padded(1, 4, 50_000)
	for round := range 2 {
		before, refused := data[2*round], data[2*round+1]
		awaitStored(t, sender, "r", before)
		disk.Fill(0)
		sender.Send("publish", Fields{"room": "r", "data": json.RawMessage(refused), "key": refused[:20]})
		expectUnwritable(t, n)
		n.AwaitLog("no space left")

		// What needs no write goes on, for newcomers too.
		late := n.Connect("eve")
		equal(t, "history", dataOf(late.OK("history", Fields{"room": "r"}).Messages), data[:2*round+1])
		late.OK("publish", Fields{"room": "r", "data": 0, "volatile": true})
		member.ExpectData(before, "0")

		disk.Free()
		expectRecovery(t, n)
		sender.OK("publish", Fields{"room": "r", "data": json.RawMessage(refused), "key": refused[:20]})
		member.ExpectData(refused)
	}
	member.ExpectNothing()
	equal(t, "restarts", n.Metric("roomcast_store_restarts_total"), 2)

	n.Kill()
	again := n.Start().Connect("bob")
	resume(t, again, "r", start, true)
	again.ExpectData(data...)
}

func TestAFullDiskShowsWithoutAPublish(t *testing.T) {
	t.Parallel()
	n, disk := newOnDisk(t)
	n.Start()
	disk.Fill(0)
	expectUnwritable(t, n)
	for path, want := range map[string]string{"/store": `"status":"down","cause":"this node cannot write`, "/nodes": `"status":"unwritable"`} {
		var answer json.RawMessage
		n.API(http.MethodGet, path, "", &answer)
		contains(t, string(answer), want)
	}
	disk.Free()
	expectRecovery(t, n)
	n.Publish("r", "1")
}

// The disk has room for the node's own test of it throughout.
func TestANodeRecoversFromOneFailedWrite(t *testing.T) {
	t.Parallel()
	n, disk := newOnDisk(t, "--max-message=1MiB", "--client-queue=2MiB")
	c := n.Start().Connect("ada")
	cursor := c.Publish("r", 1)
	disk.Fill(512 << 10)
	c.Refused("unavailable", "publish", Fields{"room": "r", "data": strings.Repeat("x", 900<<10)})
	n.AwaitMetric("roomcast_store_restarts_total", 1)
	expectRecovery(t, n)
	c.Publish("r", 2)
	resume(t, c, "r", cursor, true)
	c.ExpectData("2")
}

func TestAStartOnAFullDiskIsRefusedAndLosesNothing(t *testing.T) {
	t.Parallel()
	n, disk := newOnDisk(t)
	cursors := publishAll(t, n.Start().Connect("ada"), "r", numbers(0, 20)...)
	disk.Fill(0)
	expectUnwritable(t, n)
	n.Stop()
	for _, spare := range []int64{0, 16 << 10} {
		disk.Fill(spare)
		expectRefusal(t, n, "no space left", n.DataDir)
	}
	disk.Free()
	c := n.Start().Connect("ada")
	resume(t, c, "r", cursors[0], true)
	c.ExpectData(numbers(1, 20)...)
}

func TestAClusterNodeRecoversFromAFullDisk(t *testing.T) {
	t.Parallel()
	disk, cluster := NewDisk(t, "32m"), NewCluster(t, "--history-size=1000000")
	cluster.Nodes[2].DataDir = filepath.Join(disk.Path, "data")
	nodes := cluster.Start().Nodes
	l := startLedger(t, nodes, 4)
	l.progress()
	disk.Fill(0)
	expectUnwritable(t, nodes[2])
	nodes[2].AwaitLog("DISABLED")
	l.progress()
	for _, n := range nodes[:2] {
		equal(t, "another node's readiness", n.Status(n.URL()+"/readyz"), http.StatusOK)
	}
	disk.Free()
	expectRecovery(t, nodes[2])
	nodes[0].Kill() // so that nothing is stored without the one that recovered
	l.audit()
	expectStored(t, l, nodes[2])
}

// Every node holds all the data, so disks of one size fill together.
func TestAClusterRecoversWhenAllItsDisksWereFull(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	disk, cluster := NewDisk(t, "64m"), NewCluster(t, "--history-size=1000000")
	for _, n := range cluster.Nodes {
		n.DataDir = filepath.Join(disk.Path, n.Name)
	}
	l := startLedger(t, cluster.Start().Nodes, 5)
	l.progress()
	disk.Fill(0)
	for _, n := range cluster.Nodes {
		expectUnwritable(t, n)
	}
	cluster.Nodes[0].AwaitLog("no space left")
	disk.Free()
	for _, n := range cluster.Nodes {
		expectRecovery(t, n)
	}
	l.audit()
	expectStored(t, l, cluster.Nodes[0])
}
