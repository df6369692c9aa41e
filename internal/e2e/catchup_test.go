package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// backlogMessages of 50 kB take longer to copy than a node takes to start.
const backlogMessages = 200

// publishBacklog stores numbered messages that [countBacklog] can find in a node's files.
func publishBacklog(t *testing.T, n *Node) {
	t.Helper()
	noise := make([]byte, 25_000) // or Raft would compress it
	_, _ = rand.Read(noise)
	for i := range backlogMessages {
		n.Publish("backlog", `"backlog-`+strconv.Itoa(i)+"-"+hex.EncodeToString(noise)+`"`)
	}
}

// countBacklog reads the files, because any node answers with the others' data too.
func countBacklog(t *testing.T, n *Node) int {
	t.Helper()
	n.Signal(syscall.SIGSTOP)
	defer n.Signal(syscall.SIGCONT)
	label, found := regexp.MustCompile(`backlog-\d+-`), map[string]bool{}
	for _, text := range contentsOf(t, n.DataDir) {
		for _, match := range label.FindAllString(text, -1) {
			found[match] = true
		}
	}
	return len(found)
}

// replaceData keeps the directory itself, as one must on a mounted volume.
func replaceData(t *testing.T, n *Node, with string) {
	t.Helper()
	entries, err := os.ReadDir(n.DataDir)
	testkit.Check(t, err)
	for _, entry := range entries {
		testkit.Check(t, os.RemoveAll(filepath.Join(n.DataDir, entry.Name())))
	}
	testkit.Check(t, os.CopyFS(n.DataDir, os.DirFS(with)))
}

func TestAReturningNodeCatchesUpUnnoticed(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	for name, putBack := range map[string]func(t *testing.T, n *Node, oldCopy string){
		"an old copy in the same directory": replaceData,
		"an old copy in another directory":  func(_ *testing.T, n *Node, oldCopy string) { n.DataDir = oldCopy },
		"an empty directory":                func(t *testing.T, n *Node, _ string) { n.DataDir = t.TempDir() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := StartCluster(t, "--history-size=1000000", "--client-rate=0").Nodes
			healthy, returning := nodes[:2], nodes[2]
			first := healthy[0].Publish("quiet", "1")
			returning.Stop()
			oldCopy := t.TempDir()
			testkit.Check(t, os.CopyFS(oldCopy, os.DirFS(returning.DataDir)))
			returning.Start()
			publishBacklog(t, healthy[0])
			healthy[0].Publish("quiet", "2")
			l := startLedger(t, healthy, 3)
			l.progress()

			returning.Stop()
			putBack(t, returning, oldCopy)
			reader := healthy[1].Connect("bob")
			returning.Launch()
			testkit.Eventually(t, "it to be ready", func() bool {
				if reply := reader.Call("history", Fields{"room": "quiet"}); reply.Code != "unavailable" {
					equal(t, "history meanwhile", dataOf(reply.Messages), numbers(1, 2))
				}
				return returning.Status(returning.URL()+"/readyz") == http.StatusOK
			})
			equal(t, "messages on its disk once it is ready", countBacklog(t, returning), backlogMessages)
			l.audit()
			equal(t, "resumes, which only a closed member needs", l.resumes, 0)

			// From here on nothing is stored without it.
			healthy[0].Stop()
			c := returning.Connect("ada")
			awaitStored(t, c, "quiet", "3")
			resume(t, c, "quiet", first, true)
			c.ExpectData("2", "3")
			expectStored(t, l, returning)
		})
	}
}

func TestAReplacementUnderAnotherNameIsWarnedOf(t *testing.T) {
	t.Parallel()
	n := StartCluster(t).Nodes[2]
	n.Stop()
	lacks(t, n.Log(), "holds no copy")
	n.Name, n.DataDir = "d", t.TempDir()
	n.Start().AwaitLog("holds no copy")
}

func TestANodeThatWasCutOffIsNotReadyWhileItCatchesUp(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, "--history-size=1000000")
	healthy, cutOff, links := c.Nodes[0], c.Nodes[2], slices.Concat(c.Links(2, 0), c.Links(2, 1))
	for _, link := range links {
		link.Cut()
	}
	awaitStored(t, healthy.Connect("ada"), "backlog", "0")
	publishBacklog(t, healthy)
	// It cannot tell this from an outage of all the others.
	awaitReadiness(t, cutOff, http.StatusOK, `{"status":"ready","bus":"up","store":"down"}`)

	for _, link := range links {
		link.Throttle(1 << 20)
		link.Mend()
	}
	cutOff.AwaitMetric("roomcast_store_caught_up", 0)
	equal(t, "its readiness", cutOff.Status(cutOff.URL()+"/readyz"), http.StatusServiceUnavailable)
	equal(t, "another node's", healthy.Status(healthy.URL()+"/readyz"), http.StatusOK)
	for _, link := range links {
		link.Throttle(0)
	}
	cutOff.AwaitReady()
	equal(t, "messages on its disk once it is ready", countBacklog(t, cutOff), backlogMessages)
}
