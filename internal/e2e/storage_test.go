package e2e

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// expectRefusal launches a node that must stop by itself, with some words in its last line.
func expectRefusal(t *testing.T, n *Node, words ...string) {
	t.Helper()
	n.Launch()
	equal(t, "exit code", n.Wait(), 1)
	lines := strings.Split(strings.TrimSpace(n.Log()), "\n")
	contains(t, lines[len(lines)-1], append(words, "gateway: ")...)
}

func contentsOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = os.ReadFile(path)
			files[path] = string(text)
		}
		return err
	}))
	return files
}

func TestHistorySurvivesAKill(t *testing.T) {
	t.Parallel()
	n := New(t, "--client-rate=0")
	n.Name = ""
	c := n.Start().Connect("ada")
	cursors := publishAll(t, c, "r", numbers(0, 200)...)
	first := c.OK("publish", Fields{"room": "r", "data": 201, "key": "k"}).Cursor
	n.Kill()
	again := n.Start().Connect("ada")
	equal(t, "the node's name", again.Hello.Node, c.Hello.Node)
	equal(t, "a retry's cursor", again.OK("publish", Fields{"room": "r", "data": 201, "key": "k"}).Cursor, first)
	resume(t, again, "r", cursors[0], true)
	again.ExpectData(numbers(1, 201)...)
	again.ExpectNothing()
}

func TestDataDirectoryRefusals(t *testing.T) {
	t.Parallel()
	n := Start(t)
	n.Publish("r", "1")
	second := New(t)
	second.DataDir = n.DataDir
	expectRefusal(t, second, "another gateway", n.DataDir)
	n.Stop()

	before := contentsOf(t, n.DataDir)
	address := Host() + ":26222"
	n.Args = []string{"--cluster-listen", address, "--cluster-peers", address, "--cluster-secret", "s"}
	expectRefusal(t, n, "standalone", "backup")
	equal(t, "the directory", contentsOf(t, n.DataDir), before)

	record := filepath.Join(n.DataDir, "node.json")
	testkit.Check(t, os.WriteFile(record, []byte(`{"format":3,"name":{"of":"the future"}}`), 0o600))
	before, n.Args = contentsOf(t, n.DataDir), nil
	expectRefusal(t, n, "format 3", "newer")
	equal(t, "the directory", contentsOf(t, n.DataDir), before)
}

func TestBackupMovesAStandaloneStoreIntoACluster(t *testing.T) {
	t.Parallel()
	old := Start(t)
	cursors := publishAll(t, old.Connect("ada"), "r", numbers(1, 30)...)
	old.API(http.MethodPut, "/users/mallory/ban", "", nil)
	backup, err := old.Try(http.MethodGet, "/api/v1/backup", "")
	testkit.Check(t, err)

	nodes := StartCluster(t).Nodes
	nodes[0].API(http.MethodPost, "/restore", string(backup.Body), nil)
	c := nodes[1].Connect("ada")
	equal(t, "history", dataOf(c.OK("history", Fields{"room": "r"}).Messages), numbers(1, 30))
	resume(t, c, "r", cursors[3], false)
	nodes[2].Dial().Refused("forbidden", "hello", Fields{"token": Token("mallory")})

	// Nobody joins without the secret.
	host, _, _ := strings.Cut(nodes[0].Address, ":")
	stranger := New(t, "--cluster-listen", Host()+":26222", "--cluster-peers", host+":26222", "--cluster-secret", "a guess")
	stranger.Launch()
	stranger.AwaitLog("certificate")
	testkit.Eventually(t, "the stranger to listen", func() bool { return stranger.Status(stranger.URL()+"/healthz") == http.StatusOK })
	equal(t, "the stranger's readiness", stranger.Status(stranger.URL()+"/readyz"), http.StatusServiceUnavailable)
	expectUnavailable(t, stranger, "waiting for its store")
	equal(t, "peers", nodes[0].Metric("roomcast_bus_peers"), 2)
	stranger.Stop()
}

func TestAFullDiskIsUnavailable(t *testing.T) {
	t.Parallel()
	n := New(t, "--client-rate=0")
	testkit.Check(t, os.Mkdir(n.DataDir, 0o700))
	n.Wrapper = []string{"unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=2m tmpfs "` + n.DataDir + `" && exec "$@"`, "sh"}
	if output, err := exec.Command(n.Wrapper[0], append(n.Wrapper[1:], "true")...).CombinedOutput(); err != nil {
		testkit.Unavailable(t, "cannot mount a small disk in a user namespace: %v %s", err, output)
	}
	sender := n.Start().Connect("ada")
	member := n.Connect("bob")
	member.Join("r")
	var acknowledged []string
	for _, data := range padded(1, 100, 50_000) {
		reply := sender.Call("publish", Fields{"room": "r", "data": json.RawMessage(data)})
		if reply.Op != "ok" {
			equal(t, "code", reply.Code, "unavailable")
			break
		}
		acknowledged = append(acknowledged, data)
	}
	if size := len(acknowledged) * 50_000; size < 1<<20 || size > 2<<20 {
		t.Fatalf("%d bytes were acknowledged on a disk of 2 MiB", size)
	}
	member.ExpectData(acknowledged...)
	sender.Refused("unavailable", "publish", Fields{"room": "r", "data": strings.Repeat("x", 50_000)})
	sender.OK("publish", Fields{"room": "r", "data": "still here", "volatile": true})
	member.ExpectData(`"still here"`)
	n.AwaitLog("no space left")
}
