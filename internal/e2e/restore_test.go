package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// snapshot copies directories. Its result puts the copies back inside the same
// directories, as one must on a mounted volume.
func snapshot(t *testing.T, dirs ...string) (putBack func()) {
	copies := map[string]string{}
	for _, dir := range dirs {
		copies[dir] = t.TempDir()
		testkit.Check(t, os.CopyFS(copies[dir], os.DirFS(dir)))
	}
	return func() {
		for dir, copied := range copies {
			entries, err := os.ReadDir(dir)
			testkit.Check(t, err)
			for _, entry := range entries {
				testkit.Check(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
			}
			testkit.Check(t, os.CopyFS(dir, os.DirFS(copied)))
		}
	}
}

// expectRestored is for a room "r" that held message 0 when its store was copied,
// and has since lost the messages with the cursors lost. Later ones take their numbers.
func expectRestored(t *testing.T, n *Node, kept string, lost []string) {
	t.Helper()
	c := n.Connect("ada")
	resume(t, n.Connect("bob"), "r", lost[len(lost)-1], false)
	publishAll(t, c, "r", numbers(101, 130)...)
	for _, cursor := range lost {
		resume(t, n.Connect("bob"), "r", cursor, false)
		c.Refused("bad_request", "history", Fields{"room": "r", "after": cursor})
	}
	equal(t, "the cursor of a message from before the copy", c.OK("history", Fields{"room": "r"}).Messages[0].Cursor, kept)
	equal(t, "a recovered join's cursor", resume(t, c, "r", kept, true).Cursor, kept)
	c.ExpectData(numbers(101, 130)...)
}

func TestCursorsOfWhatARestoreLostDoNotResume(t *testing.T) {
	t.Parallel()
	t.Run("a copy of a stopped node", func(t *testing.T) {
		t.Parallel()
		n := Start(t)
		kept := n.Publish("r", "0")
		n.Stop()
		putBack := snapshot(t, n.DataDir)
		lost := publishAll(t, n.Start().Connect("ada"), "r", numbers(1, 5)...)
		n.Stop()
		putBack()
		expectRestored(t, n.Start(), kept, lost)
	})
	t.Run("a snapshot of a running node", func(t *testing.T) {
		t.Parallel()
		n := Start(t)
		kept := n.Publish("r", "0")
		n.Freeze()
		putBack := snapshot(t, n.DataDir)
		n.Signal(syscall.SIGCONT)
		lost := publishAll(t, n.Connect("ada"), "r", numbers(1, 5)...)
		n.Kill()
		putBack()
		expectRestored(t, n.Start(), kept, lost)
	})
	t.Run("a whole cluster", func(t *testing.T) {
		t.Parallel()
		c := StartCluster(t)
		kept := c.Nodes[0].Publish("r", "0")
		var dirs []string
		stop := func() {
			for _, n := range c.Nodes {
				n.Stop()
			}
		}
		for _, n := range c.Nodes {
			dirs = append(dirs, n.DataDir)
		}
		stop()
		putBack := snapshot(t, dirs...)
		lost := publishAll(t, c.Start().Nodes[1].Connect("ada"), "r", numbers(1, 5)...)
		stop()
		putBack()
		expectRestored(t, c.Start().Nodes[2], kept, lost)
	})
	t.Run("an external NATS under running gateways", func(t *testing.T) {
		t.Parallel()
		nats := NewNATS(t).Start()
		nodes := StartOn(t, nats, 2)
		member := nodes[1].Connect("ada")
		member.Join("r")
		kept := nodes[0].Publish("r", "0")
		nats.Stop()
		putBack := snapshot(t, nats.Options.StoreDir)
		nats.Start()
		awaitStore(t, nodes[0], "probe")
		lost := publishAll(t, nodes[0].Connect("bob"), "r", numbers(1, 5)...)
		member.ExpectData(numbers(0, 5)...)
		nats.Stop()
		putBack()
		nats.Start()
		gap := member.Expect("gap")
		awaitStore(t, nodes[0], "probe")
		expectRestored(t, nodes[0], kept, lost)
		member.ExpectData(numbers(101, 130)...)
		resume(t, nodes[0].Connect("bob"), "r", gap.Cursor, true)
	})
	t.Run("an external NATS while no gateway runs", func(t *testing.T) {
		t.Parallel()
		nats := NewNATS(t).Start()
		n := StartOn(t, nats, 1)[0]
		kept := n.Publish("r", "0")
		nats.Stop()
		putBack := snapshot(t, nats.Options.StoreDir)
		nats.Start()
		awaitStore(t, n, "probe")
		lost := publishAll(t, n.Connect("bob"), "r", numbers(1, 5)...)
		n.Stop()
		nats.Stop()
		putBack()
		nats.Start()
		expectRestored(t, n.Start(), kept, lost)
	})
}

// Without a sync, any message may be gone after a power loss, not only the newest.
func TestNoCursorResumesAfterAPowerLoss(t *testing.T) {
	t.Parallel()
	n := Start(t)
	cursor := n.Publish("r", "1")
	n.Kill()
	path := filepath.Join(n.DataDir, "node.json")
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	var record Fields
	testkit.Check(t, json.Unmarshal(text, &record))
	record["boot"] = "an earlier boot"
	text, err = json.Marshal(record)
	testkit.Check(t, err)
	testkit.Check(t, os.WriteFile(path, text, 0o600))

	c := n.Start().Connect("ada")
	after := resume(t, c, "r", cursor, false).Cursor
	equal(t, "the message's cursor", c.OK("history", Fields{"room": "r"}).Messages[0].Cursor, cursor)
	equal(t, "gap in history", c.OK("history", Fields{"room": "r", "after": cursor}).Gap, true)
	n.Stop()
	resume(t, n.Start().Connect("ada"), "r", after, true)
}

// The record that begins a timeline expires before the messages on it.
func TestCursorsOutliveTheRecordOfTheirTimeline(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-ttl=6s")
	n.Publish("r", "1")
	c := n.Connect("ada")
	testkit.Eventually(t, "the first message to expire", func() bool { return len(c.OK("history", Fields{"room": "r"}).Messages) == 0 })
	cursor := n.Publish("r", "2")
	n.Kill()
	equal(t, "the message's cursor", n.Start().Connect("ada").OK("history", Fields{"room": "r"}).Messages[0].Cursor, cursor)
}

// A table's later changes take the numbers of the lost ones, so its length proves nothing.
func TestBansAreReadAgainAfterARestore(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	link := StartProxy(t, nats.Address())
	near, far := Start(t, "--nats-url", nats.URL()), Start(t, "--nats-url", link.Address)
	ban := func(user string) {
		testkit.Eventually(t, "the ban of "+user, func() bool {
			response, err := near.Try(http.MethodPut, "/api/v1/users/"+user+"/ban", "")
			return err == nil && response.Status == http.StatusOK
		})
	}
	banned := func(user string) func() bool {
		return func() bool { return far.Dial().Call("hello", Fields{"token": Token(user)}).Code == "forbidden" }
	}
	nats.Stop()
	putBack := snapshot(t, nats.Options.StoreDir)
	nats.Start()
	ban("lost")
	testkit.Eventually(t, "the first ban to arrive", banned("lost"))
	link.Cut()
	nats.Stop()
	putBack()
	nats.Start()
	ban("mallory")
	link.Mend()
	testkit.Eventually(t, "the ban with the lost one's number to arrive", banned("mallory"))
}

// NATS writes a stream's settings first, and then their checksum.
func TestAKillBetweenAStreamsSettingsAndTheirChecksum(t *testing.T) {
	t.Parallel()
	n := Start(t)
	cursors := publishAll(t, n.Connect("ada"), "r", "1", "2")
	n.Stop()
	lacks(t, n.Start().Log(), "broken off")
	n.Stop()
	sums, _ := filepath.Glob(filepath.Join(n.DataDir, "jetstream/*/streams/*/meta.sum"))
	equal(t, "streams", len(sums), 17)
	for _, path := range sums {
		testkit.Check(t, os.WriteFile(path, []byte("0123456789abcdef"), 0o600))
	}
	c := n.Start().Connect("ada")
	resume(t, c, "r", cursors[0], true)
	c.ExpectData("2")
}
