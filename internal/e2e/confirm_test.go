package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/confirm"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const (
	onlyUnconfirmed = "--webhook-events=message.unconfirmed"
	waitingMetric   = "roomcast_confirmations_waiting"
)

// askConfirmation publishes JSON, with any further fields, and returns its cursor.
func askConfirmation(n *Node, room, data string, within time.Duration, fields ...string) string {
	var result struct{ Cursor string }
	fields = append(fields, `"data":`+data, fmt.Sprint(`"confirm_ms":`, within.Milliseconds()))
	n.API(http.MethodPost, "/rooms/"+room+"/messages", "{"+strings.Join(fields, ",")+"}", &result)
	return result.Cursor
}

// refusedWith requires a POST to fail with a status, and to name its cause.
func refusedWith(t *testing.T, n *Node, status int, path, body, cause string) {
	t.Helper()
	response, err := n.Try(http.MethodPost, "/api/v1"+path, body)
	testkit.Check(t, err)
	contains(t, string(response.Body), cause)
	equal(t, "the status", response.Status, status)
}

func dialNATS(t *testing.T, server *NATS) *nats.Conn {
	conn, err := nats.Connect(server.URL())
	testkit.Check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestAMemberConfirmsOnAnyNode(t *testing.T) {
	t.Parallel()
	in := startInbox(t, onlyUnconfirmed, rules(t, liveRooms))
	nodes := StartOn(t, NewNATS(t).Start(), 2, in.flags...)
	ada, bob := nodes[0].Connect("ada"), nodes[1].Connect("bob")
	start := ada.Join("r").Cursor
	plain := nodes[0].Publish("r", "0")
	lacks(t, ada.Expect("message").Text, "confirm")

	seen := askConfirmation(nodes[0], "r", "1", time.Hour)
	contains(t, ada.Expect("message").Text, `"confirm":true`)
	nodes[1].AwaitMetric(waitingMetric, 1)
	bob.Refused("forbidden", "confirm", Fields{"room": "r", "target": seen})
	resume(t, bob, "r", start, true)
	contains(t, bob.ExpectData("0", "1").Text, `"confirm":true`)
	bob.Refused("bad_request", "confirm", Fields{"room": "r"})
	bob.Refused("not_found", "confirm", Fields{"room": "r", "target": "nonsense"})
	bob.Refused("not_found", "confirm", Fields{"room": "r", "target": nodes[0].Publish("other", "0")})
	bob.OK("confirm", Fields{"room": "r", "target": plain})
	equal(t, "waiting", nodes[1].Metric(waitingMetric), 1)
	for _, c := range []*Client{bob, bob, ada} {
		c.OK("confirm", Fields{"room": "r", "target": seen})
	}
	nodes[0].AwaitMetric(waitingMetric, 0)

	unseen := askConfirmation(nodes[0], "r", `{ "n": 2.0 }`, time.Second, `"key":"k"`)
	equal(t, "the retry's cursor", askConfirmation(nodes[1], "r", "3", time.Second, `"key":"k"`), unseen)
	sentAt := ada.Expect("message").TS
	nodes[1].API(http.MethodPost, "/messages", `{"messages":[{"room":"batch","data":4,"confirm_ms":1000},{"room":"batch","data":5}]}`, nil)
	nodes[1].API(http.MethodPost, "/broadcast", `{"rooms":["x","y"],"data":"AAE=","encoding":"base64","user":"bot","confirm_ms":1000}`, nil)
	for _, c := range in.expect(`message.unconfirmed r{ "n": 2.0 }`, "message.unconfirmed batch4", `message.unconfirmed botx"AAE="`, `message.unconfirmed boty"AAE="`) {
		if c.Data.Room == "r" {
			equal(t, "the cursor and the time", []any{c.Data.Cursor, c.Timestamp.UnixMilli()}, []any{unseen, sentAt + 1000})
		}
	}
	ada.OK("confirm", Fields{"room": "r", "target": unseen})
	// A retry after the end of the wait does not begin another.
	askConfirmation(nodes[0], "r", "3", time.Second, `"key":"k"`)
	nodes[0].AwaitMetric(waitingMetric, 0)
	nodes[1].AwaitMetric(waitingMetric, 0)
	const unconfirmed = `roomcast_confirmations_total{result="unconfirmed"}`
	equal(t, "reports", nodes[0].Metric(unconfirmed)+nodes[1].Metric(unconfirmed), 4)

	for body, cause := range map[string]string{
		`{"data":1,"confirm_ms":999}`:                  "from 1000 to 3600000",
		`{"data":1,"confirm_ms":0}`:                    "from 1000 to 3600000",
		`{"data":1,"confirm_ms":9223372036854775807}`:  "from 1000 to 3600000",
		`{"data":1,"confirm_ms":1000,"slot":"s"}`:      "history",
		`{"data":1,"confirm_ms":"1000"}`:               "whole number",
		`{"data":1,"confirm_ms":1000,"volatile":true}`: "stored",
	} {
		refusedWith(t, nodes[0], http.StatusBadRequest, "/rooms/r/messages", body, cause)
	}
	refusedWith(t, nodes[0], http.StatusBadRequest, "/rooms/live/messages", `{"data":1,"confirm_ms":1000}`, "stored")
}

// writeAsIfTheNodeDied stores a message that wants a confirmation, and does nothing else about it.
func writeAsIfTheNodeDied(t *testing.T, conn *nats.Conn, room, data string) {
	subject := fmt.Sprint("roomcast.h.", store.Shard(room), ".", base64.RawURLEncoding.EncodeToString([]byte(room)))
	ack, err := conn.Request(subject, store.EncodeMessage(store.Message{Data: []byte(data), Time: time.Now().UnixMilli(), ConfirmMS: 1000}), testkit.Patience)
	testkit.Check(t, err)
	lacks(t, string(ack.Data), "error")
}

func TestAConfirmationOutlivesANodeThatDiesRightAfterTheWrite(t *testing.T) {
	t.Parallel()
	in, server := startInbox(t, onlyUnconfirmed), NewNATS(t).Start()
	n, conn := StartOn(t, server, 1, in.flags...)[0], dialNATS(t, server)
	askConfirmation(n, "r", "0", time.Hour)
	writeAsIfTheNodeDied(t, conn, "r", `"heard by another node"`)
	in.expect(`message.unconfirmed r"heard by another node"`)
	n.Kill()
	writeAsIfTheNodeDied(t, conn, "r", `"heard by nobody"`)
	n.Start()
	in.expect(`message.unconfirmed r"heard by nobody"`)
	n.AwaitMetric(waitingMetric, 1)
}

func TestConfirmationsOutlastHistoryAndARestart(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]string{"count": "--history-size=2", "age": "--history-ttl=1s"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const wait = 6 * time.Second
			in := startInbox(t, onlyUnconfirmed, flag, "--client-rate=0")
			n := Start(t, in.flags...)
			ada := n.Connect("ada")
			ada.Join("r")
			askConfirmation(n, "r", `"unseen"`, wait)
			seenLater := askConfirmation(n, "r", `"seen after the restart"`, time.Hour)
			ada.OK("confirm", Fields{"room": "r", "target": askConfirmation(n, "r", `"seen"`, wait)})
			publishAll(t, ada, "r", numbers(1, 70)...)
			testkit.Eventually(t, "the messages to leave the store", func() bool {
				var page struct{ Messages []Frame }
				n.API(http.MethodGet, "/rooms/r/messages", "", &page)
				return len(page.Messages) == 0 || n.Metric("roomcast_history_trimmed_total") > 0
			})
			n.Kill()
			ada = n.Start().Connect("ada")
			ada.Join("r")
			ada.OK("confirm", Fields{"room": "r", "target": seenLater})
			n.AwaitMetric(waitingMetric, 0)
			n.AwaitMetric("roomcast_webhook_backlog", 0)
			in.expect(`message.unconfirmed r"unseen"`)
		})
	}
}

// textsInFiles returns those of some texts that any file below a folder holds.
func textsInFiles(t *testing.T, dir string, texts ...string) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return filesWith(t, dir, text) == 0 })
}

func TestAChangedMessageIsReportedWithoutItsText(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	for name, ttl := range map[string]string{"copied before a trim": "24h", "copied at once": "1m"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const wait = 8 * time.Second
			in := startInbox(t, onlyUnconfirmed, "--history-size=2", "--history-ttl="+ttl, "--client-rate=0")
			n := Start(t, in.flags...)
			ada := n.Connect("ada")
			ada.Join("seen")
			secrets := []string{"edited-secret", "deleted-secret", "purged-secret", "erased-secret", "seen-secret"}
			edited, deleted := askConfirmation(n, "edited", `"edited-secret"`, wait), askConfirmation(n, "deleted", `"deleted-secret"`, wait)
			askConfirmation(n, "purged", `"purged-secret"`, wait)
			askConfirmation(n, "erased", `"erased-secret"`, wait, `"user":"eve"`)
			seen := askConfirmation(n, "seen", `"seen-secret"`, wait)
			askConfirmation(n, "trimmed", `"kept"`, wait)
			askConfirmation(n, "trimmed-purged", `"gone"`, wait)
			askConfirmation(n, "trimmed-erased", `"gone"`, wait, `"user":"eve"`)
			for _, room := range []string{"trimmed", "trimmed-purged", "trimmed-erased"} {
				before := n.Metric("roomcast_history_trimmed_total")
				publishAll(t, ada, room, numbers(1, 70)...)
				testkit.Eventually(t, "a trim", func() bool { return n.Metric("roomcast_history_trimmed_total") > before })
			}
			equal(t, "the texts on disk", len(textsInFiles(t, n.DataDir, secrets...)), len(secrets))

			ada.OK("confirm", Fields{"room": "seen", "target": seen})
			n.API(http.MethodDelete, messagePath("seen", seen), "", nil)
			n.API(http.MethodPut, messagePath("edited", edited), `{"data":"new"}`, nil)
			n.API(http.MethodDelete, messagePath("deleted", deleted), "", nil)
			n.API(http.MethodDelete, "/users/eve/messages", "", nil)
			for _, room := range []string{"purged", "trimmed-purged"} {
				n.API(http.MethodDelete, "/rooms/"+room+"/messages", "", nil)
			}
			n.Kill()
			n.Start()
			const prefix = "message.unconfirmed "
			in.expect(prefix+"editednull", prefix+"deletednull", prefix+"purgednull", prefix+"erasednull",
				prefix+`trimmed"kept"`, prefix+"trimmed-purgednull", prefix+"trimmed-erasednull")
			testkit.Eventually(t, "the old texts to leave the disk", func() bool { return len(textsInFiles(t, n.DataDir, secrets...)) == 0 })
		})
	}
}

func TestARestoredMessageAsksForNoConfirmation(t *testing.T) {
	t.Parallel()
	in := startInbox(t, onlyUnconfirmed)
	from, to := Start(t, in.flags...), Start(t, in.flags...)
	askConfirmation(from, "r", "1", time.Hour)
	from.API(http.MethodPut, messagePath("r", askConfirmation(from, "r", "2", time.Hour)), `{"data":3}`, nil)
	backup, err := from.Try(http.MethodGet, "/api/v1/backup", "")
	testkit.Check(t, err)
	to.API(http.MethodPost, "/restore", string(backup.Body), nil)
	for n, asking := range map[*Node]int{from: 2, to: 0} {
		page := n.Connect("ada").OK("history", Fields{"room": "r"})
		equal(t, "the messages", dataOf(page.Messages), []string{"1", "3"})
		equal(t, "those that ask", strings.Count(page.Text, `"confirm":true`), asking)
	}
	equal(t, "waiting", to.Metric(waitingMetric), 0)
}

func TestTheFirstConfirmationMayComeWhileANodeIsDown(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	in := startInbox(t, onlyUnconfirmed)
	nodes := StartCluster(t, in.flags...).Nodes
	nodes[2].Stop()
	testkit.Eventually(t, "the publish to succeed", func() bool {
		response, err := nodes[0].Try(http.MethodPost, "/api/v1/rooms/r/messages", `{"data":1,"key":"k","confirm_ms":1000}`)
		return err == nil && response.Status == http.StatusOK
	})
	in.expect("message.unconfirmed r1")
}

func TestConfirmationWorksInEveryModel(t *testing.T) {
	testkit.Long(t)
	eachModel(t, func(t *testing.T, modelFlag string) {
		n := Start(t, startInbox(t, onlyUnconfirmed, modelFlag).flags...)
		ada := n.Connect("ada")
		ada.Join("r")
		askConfirmation(n, "r", "1", time.Hour)
		ada.OK("confirm", Fields{"room": "r", "target": ada.Expect("message").Cursor})
		equal(t, "confirmed", n.Metric(`roomcast_confirmations_total{result="confirmed"}`), 1)
	})
}

func TestConfirmationSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	const body = `{"data":1,"confirm_ms":1000}`
	refusedWith(t, Start(t), http.StatusBadRequest, "/rooms/r/messages", body, "--webhook-url")

	n := StartOn(t, natsLimits{accountJetStream: "max_streams: 19"}.start(t), 1, startInbox(t).flags...)[0]
	refusedWith(t, n, http.StatusInsufficientStorage, "/rooms/r/messages", body, "roomcast_confirmations")
	var page struct{ Messages []Frame }
	n.API(http.MethodGet, "/rooms/r/messages", "", &page)
	equal(t, "stored messages", len(page.Messages), 0)
	n.Publish("r", "2")
}

func TestManyConfirmationsWaitAtNoCost(t *testing.T) {
	count, size := 2000, 1000
	if *large {
		count = 100_000
	} else {
		t.Parallel()
	}
	in, server := startInbox(t, onlyUnconfirmed), NewNATS(t).Start()
	n := StartOn(t, server, 1, in.flags...)[0]
	askConfirmation(n, "first", "0", time.Hour)
	goroutines := n.Metric("go_goroutines")
	for first := 0; first < count; first += size {
		rooms, _ := json.Marshal(roomNames(fmt.Sprint("inbox", first, ":"), size))
		var answer json.RawMessage
		n.API(http.MethodPost, "/broadcast", `{"rooms":`+string(rooms)+`,"data":1,"confirm_ms":3600000}`, &answer)
		lacks(t, string(answer), "code")
	}
	n.Kill()
	n.Start()
	for read := 0; read < count; read += 10 * size {
		testkit.Eventually(t, "more of the list to be read", func() bool { return n.Metric(waitingMetric) > float64(read) })
	}
	n.AwaitMetric(waitingMetric, float64(count+1))
	if now := n.Metric("go_goroutines"); now > goroutines+100 {
		t.Fatalf("%v goroutines, and %v with one confirmation", now, goroutines)
	}
	requests, err := dialNATS(t, server).SubscribeSync("$JS.API.>")
	testkit.Check(t, err)
	polls := 0
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); {
		if request, err := requests.NextMsg(time.Until(end)); err == nil && strings.HasSuffix(request.Subject, "_confirmations") {
			polls++
		}
	}
	if polls == 0 || polls > 20 {
		t.Fatalf("%d calls about confirmations in 2 s", polls)
	}
	t.Logf("%d wait: %d calls in 2 s, %v goroutines, a heap of %.0f MiB", count, polls, n.Metric("go_goroutines"), n.Metric("go_memstats_heap_inuse_bytes")/(1<<20))
	for full := !*large; !full; count += size {
		var answer json.RawMessage
		n.API(http.MethodPost, "/broadcast", asJSON(Fields{"rooms": roomNames(fmt.Sprint("inbox", count, ":"), size), "data": 1, "confirm_ms": 3_600_000}), &answer)
		// Those that are on their way to the store are not counted yet.
		if full = bytes.Contains(answer, []byte("limit_reached")); full && count+size < confirm.MaxWaiting || !full && count > confirm.MaxWaiting {
			t.Fatalf("with %d waiting: %.200s", count, answer)
		}
	}
}
