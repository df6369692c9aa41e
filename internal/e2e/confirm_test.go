package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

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
	n.Start().AwaitMetric(waitingMetric, float64(count+1))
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
}
