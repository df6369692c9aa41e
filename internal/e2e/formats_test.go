package e2e

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var writeSamples = flag.Bool("write-samples", false, "have TestSamplesOfEveryFormatOpen write the samples that testdata lacks")

// storedFormat is what one format added to the earlier ones. Its samples hold what they added, too.
type storedFormat struct {
	write func(*testing.T, *Node)
	// check is for what both a data directory and a backup have.
	check func(*testing.T, *Node)
	// webhooks are those that wait in the data directory.
	webhooks []string
}

// storedFormats start with format 1.
var storedFormats = []storedFormat{
	{writeFormat1, checkFormat1, []string{`message.published ada聊天室/65{ "n": 9007199254740993 }`, "user.offline ada"}},
	{writeFormat2, checkFormat2, []string{
		`message.published adachanged"AP8K"`, "message.published adachangednull", `message.edited adachanged"edited"`,
		`message.unconfirmed two"copied"`, `message.unconfirmed asked"unseen"`,
	}},
}

const firstRoom = "聊天室/65"

// sampleFlags keep the samples' history from ever expiring.
func sampleFlags(t *testing.T, format int) []string {
	flags := []string{"--history-ttl=876000h", "--webhook-grace=0s"}
	if format == 1 {
		return append(flags, "--webhook-events=user.offline,message.published")
	}
	return append(flags, "--webhook-events=user.offline,message.published,message.edited,message.unconfirmed", rules(t, `
[[rooms]]
match = "two"
history-size = 2
[[rooms]]
match = "brief"
state-ttl = "1s"
[[rooms]]
match = "changed"
edit = true
`))
}

func writeFormat1(_ *testing.T, n *Node) {
	c := n.Connect("ada")
	c.SendText(`{"op":"publish","id":99,"room":"聊天室/65","data":{ "n": 9007199254740993 }}`)
	c.Reply(99)
	n.Publish(firstRoom, `"from the backend"`)
	n.API(http.MethodPut, "/users/mallory/ban", `{"reason":"spam"}`, nil)
	n.API(http.MethodPut, "/rooms/lobby/bans/bob", `{"until":"2200-01-01T00:00:00Z"}`, nil)
	n.API(http.MethodPut, "/users/forgiven/ban", "", nil)
	n.API(http.MethodDelete, "/users/forgiven/ban", "", nil)
	n.API(http.MethodDelete, "/users/eve/connections?revoke=true", "", nil) // which gives ada time to be announced
	n.AwaitMetric("roomcast_webhook_backlog", 1)
}

func checkFormat1(t *testing.T, n *Node) {
	page := n.Connect("forgiven").OK("history", Fields{"room": firstRoom}).Messages
	equal(t, "messages in history", len(page), 2)
	equal(t, "their users and data", page[0].User+string(page[0].Data)+page[1].User+string(page[1].Data), `ada{ "n": 9007199254740993 }"from the backend"`)
	equal(t, "whether the first has its time", page[0].TS > 1_700_000_000_000, true)
	contains(t, n.Dial().Refused("forbidden", "hello", Fields{"token": Token("mallory")}).Message, "spam")
	contains(t, n.Connect("bob").Refused("forbidden", "join", Fields{"room": "lobby"}).Message, "2200")
	expectRefusedHello(t, n, Fields{"token": Token("eve", Fields{"iat": 1_700_000_000})}, 4401, "revoked")
	n.Connect("eve")
}

func writeFormat2(t *testing.T, n *Node) {
	// A purge has the state rewritten, which leaves padding and values that have been moved.
	setSlots(t, n, slotBody("purged", "s", `"purged value"`), slotBody("board", "moved", "1"))
	testkit.Eventually(t, "the value to reach the files", func() bool { return filesWith(t, n.DataDir, "purged value") > 0 })
	n.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
	testkit.Eventually(t, "the state to be rewritten", func() bool { return filesWith(t, n.DataDir, "purged value") == 0 })

	// These changes are erased, and the key of the deleted message gets a record of its own.
	ada := n.Connect("ada")
	ada.OK("publish", Fields{"room": "changed", "encoding": "base64", "data": "AP8K"})
	edited := ada.Publish("changed", "erased text")
	ada.OK("edit", Fields{"room": "changed", "target": edited, "data": "edited"})
	var keyed struct{ Cursor string }
	n.API(http.MethodPost, "/rooms/changed/messages", `{"data":"erased text","key":"k"}`, &keyed)
	n.API(http.MethodDelete, messagePath("changed", keyed.Cursor), "", nil)
	awaitErased(t, n, "erased text")

	ada.Join("asked")
	ada.OK("confirm", Fields{"room": "asked", "target": askConfirmation(n, "asked", `"seen"`, 10*time.Second)})
	askConfirmation(n, "asked", `"unseen"`, 15*time.Second)
	// Trimming gives this room a floor, and has the message that waits copied.
	askConfirmation(n, "two", `"copied"`, 15*time.Second)
	for _, data := range numbers(1, 70) {
		n.Publish("two", data)
	}
	testkit.Eventually(t, "the copy", func() bool { return filesWith(t, n.DataDir, ".confirm.copy.") > 0 })

	// The node stops before these are erased or have expired.
	setSlots(t, n, `{"room":"board","slot":"bytes","user":"ada","encoding":"base64","data":"AP8K"}`,
		slotBody("board", "cleared", "1"), slotBody("board", "cleared", "null"), slotBody("brief", "s", "1"), slotBody("purged", "s", "1"))
	n.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
	n.API(http.MethodPut, messagePath("changed", n.Publish("changed", `"obsolete"`)), `{"encoding":"base64","data":"/w=="}`, nil)
	n.API(http.MethodDelete, messagePath("changed", n.Publish("changed", `"obsolete"`)), "", nil)
}

func checkFormat2(t *testing.T, n *Node) {
	expectCurrent(t, n, "changed", `"AP8K"`, `"edited"*`, `"/w=="*`)
	changed := currentMessages(n, "changed")
	equal(t, "users and encodings", []string{changed[0].User, changed[0].Encoding, changed[1].User, changed[1].Encoding, changed[2].Encoding},
		[]string{"ada", "base64", "ada", "", "base64"})
	expectCurrent(t, n, "asked", `"seen"`, `"unseen"`)
	expectCurrent(t, n, "two", "69", "70")
	equal(t, "slots", listSlots(n, "board"), slotView{"moved": "1", "bytes": `"AP8K"`})
	equal(t, "purged slots", listSlots(n, "purged"), slotView{})
	testkit.Eventually(t, "a slot to have expired", func() bool { return len(listSlots(n, "brief")) == 0 })
	testkit.Eventually(t, "obsolete text to leave the files", func() bool { return filesWith(t, n.DataDir, `"obsolete"`) == 0 })
}

func samplePaths(format int) (data, backup string) {
	return fmt.Sprintf("testdata/data-format-%d.zip", format), fmt.Sprintf("testdata/backup-format-%d.gz", format)
}

// writeSamplesOf never replaces a sample. An archive's comment is the cursor from before the messages in firstRoom.
func writeSamplesOf(t *testing.T, format int) {
	in := startInbox(t, sampleFlags(t, format)...)
	in.down = true
	n := New(t, in.flags...)
	if format == 1 {
		n.UseFirstRelease()
	}
	n.Start().Publish(firstRoom, `"purged"`)
	n.API(http.MethodDelete, "/rooms/%E8%81%8A%E5%A4%A9%E5%AE%A4%2F65/messages", "", nil)
	cursor := n.Connect("ada").Join(firstRoom).Cursor
	for _, f := range storedFormats[:format] {
		f.write(t, n)
	}
	_, backup := backupText(t, n)
	n.Stop()

	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	testkit.Check(t, errors.Join(archive.SetComment(cursor), archive.AddFS(os.DirFS(n.DataDir)), archive.Close()))
	dataPath, backupPath := samplePaths(format)
	for path, content := range map[string][]byte{dataPath: data.Bytes(), backupPath: []byte(backup)} {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			testkit.Check(t, os.WriteFile(path, content, 0o600))
		}
	}
}

func formatOfData(t *testing.T, dir string) int {
	text, err := os.ReadFile(filepath.Join(dir, "node.json"))
	var record struct{ Format int }
	testkit.Check(t, errors.Join(err, json.Unmarshal(text, &record)))
	return max(1, record.Format)
}

func formatOfBackup(t *testing.T, backup []byte) int {
	text, err := gzip.NewReader(bytes.NewReader(backup))
	testkit.Check(t, err)
	var header struct {
		Format int `json:"roomcast_backup"`
	}
	testkit.Check(t, json.NewDecoder(text).Decode(&header))
	return header.Format
}

func openData(t *testing.T, format int) {
	path, _ := samplePaths(format)
	archive, err := zip.OpenReader(path)
	testkit.Check(t, err)
	in := startInbox(t, sampleFlags(t, format)...)
	n := New(t, in.flags...)
	testkit.Check(t, errors.Join(os.CopyFS(n.DataDir, archive), archive.Close()))
	equal(t, "the sample's format", formatOfData(t, n.DataDir), format)

	c := n.Start().Connect("forgiven")
	resume(t, c, firstRoom, archive.Comment, true)
	c.ExpectData(`{ "n": 9007199254740993 }`, `"from the backend"`)
	var webhooks []string
	for _, f := range storedFormats[:format] {
		f.check(t, n)
		webhooks = slices.Concat(webhooks, f.webhooks)
	}
	in.expect(webhooks...)
	equal(t, "today's format, which needs samples", formatOfData(t, n.DataDir), len(storedFormats))
}

func restoreBackup(t *testing.T, format int) {
	_, path := samplePaths(format)
	backup, err := os.ReadFile(path)
	testkit.Check(t, err)
	equal(t, "the sample's format", formatOfBackup(t, backup), format)
	n := Start(t, startInbox(t, sampleFlags(t, format)...).flags...)
	n.API(http.MethodPost, "/restore", string(backup), nil)
	for _, f := range storedFormats[:format] {
		f.check(t, n)
	}
	_, again := backupText(t, n)
	equal(t, "the format of a new backup of the same", formatOfBackup(t, []byte(again)), format)
}

// Each sample is a data directory or a backup as some release left it. None may ever change.
func TestSamplesOfEveryFormatOpen(t *testing.T) {
	t.Parallel()
	for format := 1; format <= len(storedFormats); format++ {
		if *writeSamples {
			writeSamplesOf(t, format)
		}
		for name, open := range map[string]func(*testing.T, int){"data": openData, "backup": restoreBackup} {
			t.Run(fmt.Sprint(name, " of format ", format), func(t *testing.T) {
				t.Parallel()
				open(t, format)
			})
		}
	}
}
