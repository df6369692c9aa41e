package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const pendingErasures = "roomcast_erasures_pending"

// awaitErased requires that a text is in no file once the node says that nothing waits. It returns how long that took.
func awaitErased(t *testing.T, n *Node, text string) time.Duration {
	t.Helper()
	began := time.Now()
	for n.Metric(pendingErasures) > 0 {
		if time.Sleep(50 * time.Millisecond); time.Since(began) > 2*time.Minute {
			t.Fatalf("%v erasures still wait", n.Metric(pendingErasures))
		}
	}
	equal(t, "the files with "+text, filesWith(t, n.DataDir, text), 0)
	return time.Since(began)
}

// backupText returns the records in a backup, and the backup.
func backupText(t *testing.T, n *Node) (records, backup string) {
	t.Helper()
	response, err := n.Try(http.MethodGet, "/api/v1/backup", "")
	testkit.Check(t, err)
	text, err := gzip.NewReader(bytes.NewReader(response.Body))
	testkit.Check(t, err)
	for lines := json.NewDecoder(text); lines.More(); {
		var line struct{ Value []byte }
		testkit.Check(t, lines.Decode(&line))
		records += string(line.Value)
	}
	return records, string(response.Body)
}

func TestOldTextLeavesTheFilesAndBackups(t *testing.T) {
	t.Parallel()
	n := Start(t, rules(t, editRules))
	ada, eve := n.Connect("ada"), n.Connect("eve")
	cursors := publishAll(t, ada, "three", `"outgrown"`, `"secret 1"`, `"lasting"`, `"secret 2"`)
	keyed := Fields{"room": "r", "data": "secret 3", "key": "k"}
	retried := ada.OK("publish", keyed).Cursor
	publishAll(t, ada, "purged", `"secret 4"`)
	publishAll(t, eve, "r", `"secret 5"`)
	testkit.Eventually(t, "the text to reach the files", func() bool { return filesWith(t, n.DataDir, "secret 5") > 0 })

	for _, data := range []string{"secret 6", "corrected"} {
		ada.OK("edit", Fields{"room": "three", "target": cursors[1], "data": data})
	}
	ada.OK("delete", Fields{"room": "three", "target": cursors[3]})
	ada.OK("delete", Fields{"room": "r", "target": retried})
	equal(t, "a retry's cursor", ada.OK("publish", keyed).Cursor, retried)
	n.API(http.MethodDelete, "/users/eve/messages", "", nil)
	n.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
	early, earlyBackup := backupText(t, n)
	lacks(t, early, "secret")
	want := currentMessages(n, "three")

	n.Kill()
	awaitErased(t, n.Start(), "secret")
	n.Kill() // the store forgets the keys of the records that it no longer has
	equal(t, "a later retry's cursor", n.Start().Connect("ada").OK("publish", keyed).Cursor, retried)
	equal(t, "the room that was edited", currentMessages(n, "three"), want)
	expectCurrent(t, n, "three", `"corrected"*`, `"lasting"`)
	expectCurrent(t, n, "r")
	expectCurrent(t, n, "purged")

	_, lateBackup := backupText(t, n)
	for _, backup := range []string{earlyBackup, lateBackup} {
		restored := Start(t, rules(t, editRules))
		restored.API(http.MethodPost, "/restore", backup, nil)
		expectCurrent(t, restored, "three", `"corrected"*`, `"lasting"`)
		expectCurrent(t, restored, "r")
		got := currentMessages(restored, "three")[0]
		equal(t, "the restored message", []any{got.User, got.TS, got.Edited}, []any{"ada", want[0].TS, want[0].Edited})
		restored.API(http.MethodPut, messagePath("three", got.Cursor), `{"data":1}`, nil)
		expectCurrent(t, restored, "three", "1*", `"lasting"`)
		restored.Kill()
	}
}

// fillRoom publishes count messages of about size bytes, which hold a text.
func fillRoom(n *Node, room, text string, count, size int) {
	for some := range slices.Chunk(numbers(1, count), 500) {
		for i, number := range some {
			some[i] = fmt.Sprintf(`{"room":%q,"data":"%s %s %s"}`, room, text, number, strings.Repeat("x", size))
		}
		n.API(http.MethodPost, "/messages", `{"messages":[`+strings.Join(some, ",")+`]}`, nil)
	}
}

func TestAnEraseThatIsKilledIsMadeAgain(t *testing.T) {
	t.Parallel()
	n := Start(t)
	const count = 30
	var purged float64
	testkit.Eventually(t, "an erase to be under way", func() bool {
		if n.Metric(`roomcast_erasures_total{result="erased"}`) >= purged { // at first, and when all were erased between two looks
			fillRoom(n, "r", "secret", count, 60_000)
			n.API(http.MethodDelete, "/rooms/r/messages", "", nil)
			n.Publish("r", `"lasting"`) // so that the file is not simply removed
			purged += count
		}
		n.Freeze()
		copies, _ := filepath.Glob(n.DataDir + "/jetstream/*/streams/*/msgs/*.tmp")
		if len(copies) == 0 {
			n.Signal(syscall.SIGCONT)
		}
		return len(copies) > 0
	})
	n.Kill()
	awaitErased(t, n.Start(), "secret")
	expectCurrent(t, n, "r", `"lasting"`)
}

func TestAnEditedMessageLastsItsTime(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	const ttl = 12 * time.Second
	n := Start(t, "--history-ttl", ttl.String())
	started := time.Now()
	time.Sleep(ttl / 6) // it is the first record after those of the start
	n.API(http.MethodPut, messagePath("r", n.Publish("r", `"secret"`)), `{"data":2}`, nil)
	awaitErased(t, n, "secret")
	time.Sleep(time.Until(started.Add(ttl - time.Second)))
	n.Kill()
	n.Start()
	var published time.Time
	for {
		messages := currentMessages(n, "r")
		if len(messages) == 0 {
			break
		}
		published = time.UnixMilli(messages[0].TS)
		time.Sleep(50 * time.Millisecond)
	}
	if published.IsZero() {
		published = started.Add(ttl / 6)
	}
	if age := time.Since(published); age < ttl-ttl/32 {
		t.Errorf("it left history at the age of %v", age)
	}
}

// messageHook is the part of a webhook about a message that these tests look at.
type messageHook struct {
	Type string
	Data struct {
		Room, User, Cursor, Target, Seq, Key string
		Data                                 json.RawMessage
		Redacted                             bool
	}
}

// startMessageHooks takes the webhooks that accept agrees to. Its function waits for count of them, and sorts them by seq.
func startMessageHooks(t *testing.T, accept func(messageHook) bool) (flags []string, await func(count int) []messageHook) {
	var mu sync.Mutex
	byID := map[string]messageHook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var hook messageHook
		if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &hook) != nil || !accept(hook) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		byID[r.Header.Get("webhook-id")] = hook
	}))
	t.Cleanup(server.Close)
	flags = []string{"--webhook-url", server.URL, "--hook-secret", hookSecret, "--webhook-events", "message.published,message.edited,message.deleted"}
	return flags, func(count int) (hooks []messageHook) {
		for began := time.Now(); len(hooks) < count && time.Since(began) < time.Minute; time.Sleep(20 * time.Millisecond) {
			mu.Lock()
			hooks = slices.SortedFunc(maps.Values(byID), func(a, b messageHook) int { return strings.Compare(a.Data.Room+a.Data.Seq, b.Data.Room+b.Data.Seq) })
			mu.Unlock()
		}
		return hooks
	}
}

func describeHooks(hooks []messageHook) (lines []string) {
	for _, h := range hooks {
		lines = append(lines, fmt.Sprintf("%s %s %s %s %t", h.Data.Room, strings.TrimPrefix(h.Type, "message."), h.Data.User, h.Data.Data, h.Data.Redacted))
	}
	return lines
}

func TestWaitingWebhooksLoseTheirText(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	flags, await := startMessageHooks(t, func(messageHook) bool { return up.Load() })
	n := Start(t, append(flags, rules(t, editRules))...)
	ada := n.Connect("ada")
	first, second := ada.OK("publish", Fields{"room": "a", "data": "secret 1", "key": "k"}).Cursor, ada.Publish("a", "secret 2")
	ada.OK("edit", Fields{"room": "a", "target": first, "data": "secret 3"})
	edit := ada.OK("edit", Fields{"room": "a", "target": first, "data": "corrected"}).Cursor
	ada.OK("delete", Fields{"room": "a", "target": second})
	ada.Publish("b", "secret 4")
	n.API(http.MethodDelete, "/rooms/b/messages", "", nil)
	n.API(http.MethodPut, messagePath("c", ada.Publish("c", "secret 5")), `{"data":1}`, nil)
	n.Connect("eve").Publish("d", "secret 6")
	n.API(http.MethodDelete, "/users/eve/messages", "", nil)
	publishAll(t, ada, "three", numbers(1, 4)...)

	testkit.Eventually(t, "the text to leave the files while the backend is down", func() bool { return filesWith(t, n.DataDir, "secret") == 0 })
	up.Store(true)
	hooks := await(12)
	equal(t, "the webhooks", describeHooks(hooks), []string{
		"a published ada null true", "a published ada null true", "a edited ada null true", `a edited ada "corrected" false`, "a deleted ada  false",
		"b published ada null true", "c published ada null true", "d published eve null true",
		"three published ada 1 false", "three published ada 2 false", "three published ada 3 false", "three published ada 4 false",
	})
	equal(t, "their fields", []any{hooks[0].Data.Key, hooks[0].Data.Cursor, hooks[3].Data.Target, hooks[3].Data.Cursor, hooks[4].Data.Target, len(hooks[0].Data.Seq)},
		[]any{"k", first, first, edit, second, 20})
}

func TestADeliveredWebhookLeavesTheFilesBesideOneThatKeepsFailing(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	flags, await := startMessageHooks(t, func(h messageHook) bool { return h.Data.Room != "refused" })
	n := Start(t, flags...)
	ada := n.Connect("ada")
	ada.Publish("refused", 1)
	cursor := ada.Publish("r", "secret")
	equal(t, "the webhook", describeHooks(await(1)), []string{`r published ada "secret" false`})
	n.API(http.MethodDelete, messagePath("r", cursor), "", nil)
	t.Log("erased after", awaitErased(t, n, "secret"))
}

func TestAFloodOfEditsEvictsNothing(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-max-bytes=16MiB")
	var quiet []string
	for i := 0; len(quiet) < 5; i++ {
		if room := fmt.Sprint("quiet", i); store.Shard(room) == store.Shard("r") {
			quiet = append(quiet, room)
			n.Publish(room, "1")
		}
	}
	target := n.Publish("r", "0")
	for range 100 {
		n.API(http.MethodPut, messagePath("r", target), `{"data":"`+strings.Repeat("x", 50_000)+`"}`, nil)
	}
	n.API(http.MethodPut, messagePath("r", target), `{"data":2}`, nil)
	expectCurrent(t, n, "r", "2*")
	for _, room := range quiet {
		expectCurrent(t, n, room, "1")
	}
}

// This measures the bounds that docs/delivery.md states.
func TestHowLongOldTextStays(t *testing.T) {
	if !*large {
		t.Skip("it needs -large")
	}
	t.Parallel()
	gone := func(t *testing.T, text string, nodes ...*Node) {
		began := time.Now()
		for slices.ContainsFunc(nodes, func(n *Node) bool { return filesWith(t, n.DataDir, text) > 0 }) {
			if time.Sleep(time.Second); time.Since(began) > 5*time.Minute {
				t.Fatal("the text is still there")
			}
		}
		t.Log("gone after", time.Since(began).Round(time.Second))
	}
	// The messages are in a full file, which each erase writes anew.
	purge := func(t *testing.T, nodes ...*Node) {
		fillRoom(nodes[0], "r", "secret", 1000, 100)
		fillRoom(nodes[0], sameShard("r"), "other", 150, 60_000)
		nodes[0].API(http.MethodDelete, "/rooms/r/messages", "", nil)
		gone(t, "secret", nodes...)
	}
	t.Run("1,000 messages, standalone", func(t *testing.T) { purge(t, Start(t, "--history-size=1000")) })
	t.Run("1,000 messages, cluster", func(t *testing.T) { purge(t, StartCluster(t, "--history-size=1000").Nodes...) })
	t.Run("one message, cluster", func(t *testing.T) {
		nodes := StartCluster(t).Nodes
		nodes[0].API(http.MethodDelete, messagePath("r", nodes[0].Publish("r", `"secret"`)), "", nil)
		gone(t, "secret", nodes...)
	})
}

// sameShard returns another room in a room's stream.
func sameShard(room string) string {
	for i := 0; ; i++ {
		if other := fmt.Sprint("other", i); store.Shard(other) == store.Shard(room) {
			return other
		}
	}
}
