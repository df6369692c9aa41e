package e2e

import (
	"archive/zip"
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var newArchive = flag.String("write-data", "", "file in which TestStoredDataOpens saves a data directory of this release")

// storedFlags keep the archives' history from ever expiring.
var storedFlags = []string{"--history-ttl=876000h", "--webhook-grace=0s", "--webhook-events=user.offline,message.published"}

// writeData leaves a data directory with something of every kind in it, and
// returns the cursor from before the messages in its room.
func writeData(t *testing.T) (dir, cursor string) {
	in := startInbox(t, storedFlags...)
	in.down = true
	n := Start(t, in.flags...)
	n.Publish("聊天室/65", `"purged"`)
	n.API(http.MethodDelete, "/rooms/%E8%81%8A%E5%A4%A9%E5%AE%A4%2F65/messages", "", nil)
	c := n.Connect("ada")
	cursor = c.Join("聊天室/65").Cursor
	c.SendText(`{"op":"publish","room":"聊天室/65","data":{ "n": 9007199254740993 }}`)
	c.Expect("message")
	n.Publish("聊天室/65", `"from the backend"`)
	n.API(http.MethodPut, "/users/mallory/ban", `{"reason":"spam"}`, nil)
	n.API(http.MethodPut, "/rooms/lobby/bans/bob", `{"until":"2200-01-01T00:00:00Z"}`, nil)
	n.API(http.MethodPut, "/users/forgiven/ban", "", nil)
	n.API(http.MethodDelete, "/users/forgiven/ban", "", nil)
	n.API(http.MethodDelete, "/users/eve/connections?revoke=true", "", nil) // which gives ada time to be announced
	n.AwaitMetric("roomcast_webhook_backlog", 1)
	n.Stop()
	return n.DataDir, cursor
}

func checkData(t *testing.T, dir, cursor string) {
	in := startInbox(t, storedFlags...)
	n := New(t, in.flags...)
	n.DataDir = dir
	c := n.Start().Connect("forgiven")
	resume(t, c, "聊天室/65", cursor, true)
	first := c.ExpectData(`{ "n": 9007199254740993 }`)
	if c.ExpectData(`"from the backend"`); first.User != "ada" || first.TS < 1_700_000_000_000 {
		t.Errorf("the first message is %v", first)
	}
	equal(t, "messages in history", len(c.OK("history", Fields{"room": "聊天室/65"}).Messages), 2)
	contains(t, n.Dial().Refused("forbidden", "hello", Fields{"token": Token("mallory")}).Message, "spam")
	contains(t, n.Connect("bob").Refused("forbidden", "join", Fields{"room": "lobby"}).Message, "2200")
	expectRefusedHello(t, n, Fields{"token": Token("eve", Fields{"iat": 1_700_000_000})}, 4401, "revoked")
	n.Connect("eve")
	in.expect(`message.published ada聊天室/65{ "n": 9007199254740993 }`, "user.offline ada")
}

// Each archive is a data directory as some release left it. None may ever change.
func TestStoredDataOpens(t *testing.T) {
	t.Parallel()
	if *newArchive != "" {
		dir, cursor := writeData(t)
		file, err := os.Create(*newArchive)
		testkit.Check(t, err)
		archive := zip.NewWriter(file)
		testkit.Check(t, errors.Join(archive.SetComment(cursor), archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
	}
	paths, _ := filepath.Glob("testdata/data-*.zip")
	if len(paths) == 0 {
		t.Fatal("there is no archive")
	}
	for _, path := range paths {
		archive, err := zip.OpenReader(path)
		testkit.Check(t, err)
		dir := t.TempDir()
		testkit.Check(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
		checkData(t, dir, archive.Comment)
	}
}
