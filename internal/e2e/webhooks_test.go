package e2e

import (
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// inbox is a backend that takes each webhook once, by its id.
type inbox struct {
	t     *testing.T
	flags []string

	mu       sync.Mutex
	down     bool
	refused  []string // ids
	seen     map[string]bool
	accepted []call // that expect has yet to take
}

func startInbox(t *testing.T, flags ...string) *inbox {
	in := &inbox{t: t, seen: map[string]bool{}}
	url := startBackend(t, func(w http.ResponseWriter, r *http.Request, c call) {
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.down {
			in.refused = append(in.refused, c.ID)
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		} else if !in.seen[c.ID] {
			in.seen[c.ID], in.accepted = true, append(in.accepted, c)
		}
	})
	in.flags = append(flags, "--webhook-url", url, "--hook-secret", hookSecret)
	return in
}

func (in *inbox) with(change func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change()
}

// expect waits for as many webhooks as are named, and requires those and no others.
func (in *inbox) expect(want ...string) (calls []call) {
	in.t.Helper()
	testkit.Eventually(in.t, "webhooks", func() bool {
		in.with(func() { calls = slices.Clone(in.accepted) })
		return len(calls) >= len(want)
	})
	var got []string
	for _, c := range calls {
		got = append(got, c.Type+" "+c.Data.User+c.Data.Room+string(c.Data.Data))
	}
	equal(in.t, "webhooks", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	in.with(func() { in.accepted = in.accepted[len(calls):] })
	return calls
}

func TestWebhooksTellOfTheWholeCluster(t *testing.T) {
	t.Parallel()
	in := startInbox(t, "--webhook-grace=2s")
	nodes := StartOn(t, NewNATS(t).Start(), 2, in.flags...)
	tabs := []*Client{nodes[0].Connect("ada"), nodes[1].Connect("ada")}
	tabs[0].Join("r")
	tabs[1].Join("r")
	online := in.expect("user.online ada", "room.occupied r")[0]

	nodes[0].Publish("r", `"from the backend"`)
	tabs[0].OK("publish", Fields{"room": "r", "data": 0, "volatile": true})
	tabs[0].SendText(`{"op":"publish","room":"r","data":{ "n": 1.0, "s": "<" },"key":"k","id":99}`)
	cursor := tabs[0].Reply(99).Cursor
	tabs[1].OK("publish", Fields{"room": "r", "data": 1, "key": "k"})
	equal(t, "cursor", in.expect(`message.published adar{ "n": 1.0, "s": "<" }`)[0].Data.Cursor, cursor)

	// A reload within the grace is no event, and a visit however short is two.
	tabs[0].Close()
	tabs[1].Close()
	reloaded := nodes[1].Connect("ada")
	nodes[1].Connect("bob").Close()
	in.expect("room.vacated r", "user.online bob", "user.offline bob")
	reloaded.Close()
	if offline := in.expect("user.offline ada")[0]; !offline.Timestamp.After(online.Timestamp) {
		t.Fatalf("offline at %v, and online at %v", offline.Timestamp, online.Timestamp)
	}
}

func TestUsersOfAKilledNodeGoOffline(t *testing.T) {
	t.Parallel()
	in := startInbox(t, "--webhook-grace=1s", "--webhook-events", "User.Online, user.offline")
	server := NewNATS(t).Start()
	// The oldest node is the one that announces, so its successor has to find out what it had said.
	oldest := StartOn(t, server, 1, in.flags...)[0]
	survivor := Start(t, append(in.flags, "--nats-url", server.URL())...)
	oldest.Connect("ada").Join("r")
	oldest.Connect("bob")
	survivor.Connect("bob")
	in.expect("user.online ada", "user.online bob")
	oldest.Kill()
	in.expect("user.offline ada")
	survivor.Kill()
	survivor.Start()
	in.expect("user.offline bob")
}

func TestWebhooksOutlastTheBackendsOutageAndARestart(t *testing.T) {
	t.Parallel()
	in := startInbox(t, "--webhook-events=message.published")
	in.down = true
	n := Start(t, in.flags...)
	publishAll(t, n.Connect("ada"), "r", "1", "2", "3")
	n.AwaitMetric("roomcast_webhook_backlog", 3)
	n.Stop()
	in.with(func() { in.down = false })
	n.Start()
	for _, c := range in.expect("message.published adar1", "message.published adar2", "message.published adar3") {
		in.with(func() {
			if !slices.Contains(in.refused, c.ID) {
				t.Errorf("the retry has a new id, %s", c.ID)
			}
		})
	}
	n.AwaitMetric(`roomcast_webhook_attempts_total{result="delivered"}`, 3)
}

func TestAFullWebhookQueueDropsAndCounts(t *testing.T) {
	t.Parallel()
	in := startInbox(t, "--webhook-events=message.published")
	in.down = true
	server := NewNATS(t).Start()
	n := StartOn(t, server, 1, in.flags...)[0]

	conn, err := nats.Connect(server.URL())
	testkit.Check(t, err)
	defer conn.Close()
	js, err := conn.JetStream()
	testkit.Check(t, err)
	queue, err := js.StreamInfo("roomcast_jobs")
	testkit.Check(t, err)
	equal(t, "the queue's bound", queue.Config.MaxBytes, 256<<20)
	queue.Config.MaxBytes = 35_000 // room for three
	_, err = js.UpdateStream(&queue.Config)
	testkit.Check(t, err)

	c := n.Connect("ada")
	for _, data := range padded(1, 5, 10_000) {
		publishAll(t, c, "r", data)
	}
	n.AwaitMetric("roomcast_webhooks_dropped_total", 2)
	n.AwaitMetric("roomcast_webhook_backlog", 3)
	n.AwaitLog("the queue is full")
}
