package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// pusherInbox is a backend that checks Pusher's webhooks.
type pusherInbox struct {
	t       *testing.T
	url     string
	events  chan string
	down    atomic.Bool
	refused atomic.Int64
}

func startPusherInbox(t *testing.T, secret string) *pusherInbox {
	in := &pusherInbox{t: t, events: make(chan string, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if in.down.Load() {
			in.refused.Add(1)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var hook struct {
			Time   int64 `json:"time_ms"`
			Events []json.RawMessage
		}
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &hook) != nil || time.Since(time.UnixMilli(hook.Time)).Abs() > 5*time.Minute ||
			r.Header.Get("X-Pusher-Signature") != pusherSign(secret, string(body)) ||
			r.Header.Get("X-Pusher-Key") != pusherKey || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("a webhook is not as Pusher's: %v %s", r.Header, body)
		}
		for _, event := range hook.Events {
			in.events <- string(event)
		}
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

// expect takes the next events, in any order.
func (in *pusherInbox) expect(want ...string) {
	in.t.Helper()
	var got []string
	for range want {
		got = append(got, testkit.Receive(in.t, "a webhook", in.events))
	}
	equal(in.t, "webhooks", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestPusherWebhooksTellOfTheWholeCluster(t *testing.T) {
	t.Parallel()
	in, own := startPusherInbox(t, pusherSecret), startInbox(t, "--webhook-events=user.online", "--webhook-grace=1s")
	nodes := StartOn(t, NewNATS(t).Start(), 2, pusherFlags(append(own.flags, "--history-size=0", "--pusher-webhook-url", in.url)...)...)
	const channel = "presence-cache-r"
	event := func(name, more string) string { return fmt.Sprintf(`{"name":%q,"channel":%q%s}`, name, channel, more) }
	tabs := []*pusherClient{connectPusher(t, nodes[0]), connectPusher(t, nodes[1]).signIn(`{"id":"signed"}`)}
	tabs[1].subscribe("#server-to-user-signed")
	for _, tab := range tabs {
		tab.subscribe(channel, pusherMember("a b"))
		tab.expect("pusher:cache_miss", channel)
	}
	in.expect(event("channel_occupied", ""), event("member_added", `,"user_id":"a b"`), event("cache_miss", ""), event("cache_miss", ""))
	own.expect("user.online signed")

	in.down.Store(true)
	tabs[0].whisper(channel, "client-x", Fields{"n": 1})
	testkit.Eventually(t, "an attempt", func() bool { return in.refused.Load() > 0 })
	in.down.Store(false)
	in.expect(event("client_event", `,"event":"client-x","data":"{\"n\":1}","socket_id":"`+tabs[0].socket+`","user_id":"a b"`))

	tabs[0].close()
	tabs[1].close()
	in.expect(event("member_removed", `,"user_id":"a b"`), event("channel_vacated", ""))
	own.expect()
}

func TestPusherWebhooksHaveOnlyTheTextThatMembersMaySee(t *testing.T) {
	t.Parallel()
	const channel, room = "private-r", "pusher:private-r"
	in, hook := startPusherInbox(t, pusherSecret), startManualHook(t)
	n := Start(t, pusherFlags("--pusher-webhook-url", in.url, "--auth-hook-url", hook.url, "--hook-secret", hookSecret,
		rules(t, roomRule("pusher:*", "history = true", "publish-hook = true")))...)
	c := connectPusher(t, n)
	c.subscribe(channel)
	in.expect(`{"name":"channel_occupied","channel":"private-r"}`)
	const start = `{"name":"client_event","channel":"private-r","event":"client-x",`
	sender := fmt.Sprintf(`"socket_id":%q`, c.socket)

	t.Log("the publish hook replaces an event")
	c.whisper(channel, "client-x", "rude")
	hook.next(room).reply(`{"allow":true,"data":{"event":"client-x","data":"polite"}}`)
	in.expect(start + `"data":"polite",` + sender + "}")

	t.Log("an event is deleted while its webhook waits")
	in.down.Store(true)
	c.whisper(channel, "client-x", "old-text")
	hook.next(room).reply(allow)
	testkit.Eventually(t, "an attempt", func() bool { return in.refused.Load() > 0 })
	n.API(http.MethodDelete, messagePath(room, currentMessages(n, room)[1].Cursor), "", nil)
	testkit.Eventually(t, "the text to leave the files", func() bool { return filesWith(t, n.DataDir, "old-text") == 0 })
	in.down.Store(false)
	in.expect(start + sender + `,"data":null,"redacted":true}`)
}

func TestPusherSettingsReload(t *testing.T) {
	t.Parallel()
	const newSecret = "the-secret-after-the-reload"
	before, after := startPusherInbox(t, pusherSecret), startPusherInbox(t, newSecret)
	settings := func(secret, url string) string {
		return fmt.Sprintf("pusher-app-id = 7\npusher-key = %q\npusher-secret-file = %q\npusher-webhook-url = %q\n", pusherKey, File(t, "secret", secret+"\r\n"), url)
	}
	file := File(t, "gateway.toml", settings(pusherSecret, before.url))
	n := Start(t, "--history-size=0", "--config", file)
	reloads := 0.0
	reload := func(text string) {
		testkit.Check(t, os.WriteFile(file, []byte(text), 0o600))
		n.Signal(syscall.SIGHUP)
		reloads++
		n.AwaitMetric(`roomcast_config_reloads_total{result="applied"}`, reloads)
	}
	c := connectPusher(t, n)
	c.subscribe("private-a")
	before.expect(`{"name":"channel_occupied","channel":"private-a"}`)

	reload(settings(newSecret, after.url))
	c.ask("private-b")
	c.expectRefusal("private-b", "4009", "invalid signature")
	c.secret = newSecret
	c.subscribe("private-b")
	after.expect(`{"name":"channel_occupied","channel":"private-b"}`)

	// Until a restart, channels stay as they are, and stay closed to *.
	reload("# nothing\n")
	n.AwaitLog("pusher-app-id,pusher-webhook-url")
	n.Connect("ada").Refused("forbidden", "join", Fields{"room": "pusher:private-a"})
	for secret, status := range map[string]string{pusherSecret: "401", newSecret: "200"} {
		equal(t, "status", newPusherCall(http.MethodPost, "/events", `{"name":"e","channel":"private-a","data":"1"}`).sign(secret).send(t, n)[:3], status)
	}
	c.expectData("e", "private-a", "1")
}

func TestTheFirstReleaseLeavesPusherWebhooksAlone(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	server, in, own := NewNATS(t).Start(), startPusherInbox(t, pusherSecret), startInbox(t, "--webhook-events=message.published")
	flags := append(own.flags, "--nats-url", server.URL())
	old := New(t, flags...).UseFirstRelease().Start()
	n := Start(t, pusherFlags(append(flags, "--pusher-webhook-url", in.url)...)...)
	AwaitCluster(old, n)
	reader := old.Connect("ada")
	reader.Join("pusher:private-r")

	// The jobs are still there when only the first release is left to take them.
	in.down.Store(true)
	c := connectPusher(t, n)
	c.subscribe("private-r")
	c.whisper("private-r", "client-x", "1")
	reader.ExpectData(`{"event":"client-x","data":"1"}`)
	old.AwaitMetric("roomcast_webhook_backlog", 2)
	n.Stop()
	link, err := nats.Connect(server.URL())
	testkit.Check(t, err)
	defer link.Close()
	js, err := jetstream.New(link)
	testkit.Check(t, err)
	testkit.Eventually(t, "the first release to be given both jobs", func() bool {
		workers, err := js.Consumer(t.Context(), "roomcast_jobs", "workers")
		return err == nil && int64(workers.CachedInfo().Delivered.Consumer) >= in.refused.Load()+2
	})
	reader.Publish("r", 1)
	own.expect("message.published adar1")
	old.AwaitMetric("roomcast_webhook_backlog", 2)
	equal(t, "dropped", old.Metric("roomcast_webhooks_dropped_total"), 0)
}
