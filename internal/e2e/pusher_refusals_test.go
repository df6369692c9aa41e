package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestPusherRefusesWhatIsWrong(t *testing.T) {
	t.Parallel()
	n := New(t, pusherFlags("--history-size=0", "--max-connections-per-user=1")...)
	n.Env = []string{"GATEWAY_JWT_SECRET="} // Pusher's clients need none
	n.Start()
	for name, test := range map[string]func(*testing.T, *Node){
		"calls": refusePusherCalls, "events": refusePusherEvents, "connections": refusePusherConnections,
		"requests": refusePusherRequests, "rates": limitPusherRates, "members": limitPusherMembers,
	} {
		t.Run(name, func(t *testing.T) { test(t, n) })
	}
}

func refusePusherCalls(t *testing.T, n *Node) {
	c := connectPusher(t, n)
	c.subscribe("calls")
	set := func(key string, value any) func(*pusherCall) {
		return func(c *pusherCall) { c.query.Set(key, fmt.Sprint(value)) }
	}
	keep := func(*pusherCall) {}
	for _, spoil := range []struct {
		before, after func(*pusherCall) // it is signed
		want          string
	}{
		{set("auth_key", "other"), keep, "401 Unknown auth_key"},
		{set("auth_timestamp", time.Now().Unix()-700), keep, "401 Timestamp expired"},
		{set("auth_timestamp", time.Now().Unix()+700), keep, "401 Timestamp expired"},
		{set("auth_version", "2.0"), keep, "401 Unsupported auth_version"},
		{func(c *pusherCall) { c.query.Del("body_md5") }, keep, "401 Invalid body_md5"},
		{keep, func(c *pusherCall) { c.body = strings.Replace(c.body, "1", "2", 1) }, "401 Invalid body_md5"},
		{keep, set("auth_signature", strings.Repeat("0", 64)), "401 Invalid signature"},
		{keep, set("auth_signature", ""), "401 Invalid signature"},
		{keep, set("extra", 1), "401 Invalid signature"},
		{keep, func(c *pusherCall) { c.path = "/apps/7/batch_events" }, "401 Invalid signature"},
		{keep, func(c *pusherCall) { c.query.Add("auth_key", "other") }, "400 the query"},
		{func(c *pusherCall) { c.path = "/apps/8/events" }, keep, "404 the app id"},
		{func(c *pusherCall) { c.path = "/apps/7/other" }, keep, "404 the API has no"},
	} {
		call := newPusherCall(http.MethodPost, "/events", `{"name":"e","channel":"calls","data":"1"}`)
		spoil.before(call)
		spoil.after(call.sign(pusherSecret))
		contains(t, call.send(t, n), spoil.want)
	}
	c.expectNothing()
	equal(t, "refusals counted", n.Metric(`roomcast_pusher_api_requests_total{code="401"}`), 10)
}

func refusePusherEvents(t *testing.T, n *Node) {
	c := connectPusher(t, n)
	c.subscribe("events")
	good := Fields{"name": "e", "channel": "events", "data": "1"}
	for _, bad := range []struct {
		field  string
		value  any
		status string
	}{
		{"name", nil, "400"}, {"name", 1, "400"}, {"name", strings.Repeat("n", 201), "400"},
		{"name", "pusher:error", "400"}, {"name", "pusher_internal:member_added", "400"},
		{"data", nil, "400"}, {"data", strings.Repeat("d", 10241), "413"},
		{"channel", nil, "400"}, {"channel", "a:b", "400"}, {"channel", strings.Repeat("c", 165), "400"},
		{"channels", []string{"events", "a b"}, "400"}, {"channels", slices.Repeat([]string{"events"}, 101), "400"},
		{"socket_id", "1", "400"}, {"info", "all", "400"},
	} {
		event := Fields{"name": "e", "channel": "events", "data": "1"}
		event[bad.field] = bad.value
		what := fmt.Sprintf("%s = %.30v", bad.field, bad.value)
		equal(t, what, pusherPost(t, n, "/events", event)[:3], bad.status)
		equal(t, what+" in a batch", pusherPost(t, n, "/batch_events", Fields{"batch": []Fields{good, event}})[:3], bad.status)
	}
	contains(t, pusherPost(t, n, "/batch_events", Fields{"batch": slices.Repeat([]Fields{good}, 11)}), "400 ", "1 to 10")
	for _, body := range []string{"", "[]", "{", `{"name":"e","channel":"events","data":"` + "\xff" + `"}`} {
		equal(t, body, newPusherCall(http.MethodPost, "/events", body).sign(pusherSecret).send(t, n)[:3], "400")
	}
	c.expectNothing()
}

func refusePusherConnections(t *testing.T, n *Node) {
	c := dialPusher(t, n, "/app/other?protocol=7")
	c.expectError("4001", "--pusher-key")
	c.expectClose(4001)
	c = dialPusher(t, n, "/app/"+pusherKey+"?protocol=8")
	c.expectError("4007", "version 7")
	c.expectClose(4007)

	page := testkit.DialTCP(t, n.Address)
	page.Write([]byte(testkit.UpgradeRequest(n.Address, "/app/"+pusherKey, "Origin: https://elsewhere.example")))
	status, _, _ := page.Response()
	equal(t, "another origin", status, http.StatusForbidden)
	equal(t, "no upgrade", n.Status(n.URL()+"/app/"+pusherKey), http.StatusUpgradeRequired)

	first, second := connectPusher(t, n).signIn(`{"id":"ada"}`).signIn(`{"id":"ada"}`), connectPusher(t, n)
	second.askToSignIn(`{"id":"ada"}`)
	second.expectError("4100", "one user may have 1")
	second.expectClose(4100)
	first.askToSignIn(`{"id":"bob"}`)
	first.expectError("4009", "cannot change its user")
	first.expectClose(4009)
	n.AwaitMetric(`roomcast_closes_total{reason="unauthorized"}`, 2)
	connectPusher(t, n).signIn(`{"id":"ada"}`)
}

func refusePusherRequests(t *testing.T, n *Node) {
	c, other := connectPusher(t, n), connectPusher(t, n)
	for _, text := range []string{"", "[]", "{", "{}", `{"event":1}`, `{"event":"pusher:subscribe"}`, `{"event":"pusher:subscribe","data":{"channel":1}}`, `{"event":"pusher:signin"}`} {
		c.sendText(text)
		c.expectError("null", "")
	}
	for channel, data := range map[string]string{
		"a:b": "", "../r": "", "presence-no-id": `{}`, "presence-not-json": `ada`, "presence-anonymous": pusherMember("anon:1"),
		"presence-long-id": pusherMember(strings.Repeat("u", 129)), "presence-large": `{"user_id":1,"user_info":"` + strings.Repeat("i", 1024) + `"}`,
	} {
		c.ask(channel, data)
		c.expectRefusal(channel, "null", "")
	}

	// A signature holds for one socket, one channel and one member.
	auth := pusherKey + ":" + pusherSign(pusherSecret, c.socket+":presence-a:"+pusherMember("ada"))
	for _, misuse := range []struct {
		client        *pusherClient
		channel, user string
	}{{other, "presence-a", "ada"}, {c, "presence-b", "ada"}, {c, "presence-a", "bob"}} {
		misuse.client.send("pusher:subscribe", Fields{"channel": misuse.channel, "auth": auth, "channel_data": pusherMember(misuse.user)})
		misuse.client.expectRefusal(misuse.channel, "4009", "invalid signature")
	}
	c.subscribe("private-requests")
	c.whisper("private-requests", "client-x", strings.Repeat("d", 10241))
	c.expectError("null", "at most 10240")
}

func limitPusherRates(t *testing.T, n *Node) {
	c, began := connectPusher(t, n), time.Now()
	for i := range 250 {
		c.ask(fmt.Sprint("private-rate-", i))
	}
	for i := range 250 {
		c.expect("pusher_internal:subscription_succeeded", fmt.Sprint("private-rate-", i))
	}
	if took := time.Since(began); took < 450*time.Millisecond {
		t.Fatalf("50 requests past the burst took only %v at 100 a second", took)
	}

	sender, began := connectPusher(t, n), time.Now()
	sender.subscribe("private-rate-0")
	for range 100 {
		sender.whisper("private-rate-0", "client-x", "1")
	}
	sender.send("pusher:ping", nil)
	sent := 100
	for f := sender.next(); f.Event != "pusher:pong"; f, sent = sender.next(), sent-1 {
		contains(t, f.text, `"code":4301`)
	}
	if most := 10 * (1 + int(time.Since(began).Seconds())); sent < 10 || sent > most {
		t.Fatalf("%d client events went through, want 10 to %d", sent, most)
	}
	for range sent {
		c.expect("client-x", "private-rate-0")
	}
	c.expectNothing()
}

func limitPusherMembers(t *testing.T, n *Node) {
	goroutines := n.Metric("go_goroutines")
	for i := range 100 {
		connectPusher(t, n).subscribe("presence-full", pusherMember(fmt.Sprint(i)))
	}
	testkit.Eventually(t, "connections to have no goroutines", func() bool { return n.Metric("go_goroutines") < goroutines+20 })
	c := connectPusher(t, n)
	c.ask("presence-full", pusherMember("100"))
	c.expectRefusal("presence-full", "4100", "100 members")
	contains(t, c.subscribe("presence-full", pusherMember("99")), `"count":100`)
}

func TestPusherConnectionsHaveTheLimitsOfAllOthers(t *testing.T) {
	t.Parallel()
	n := Start(t, pusherFlags("--pusher-client-events=false", "--history-size=0", "--max-connections=1", "--heartbeat=300ms", "--max-message=1KiB")...)
	silent := testkit.DialWebSocket(t, n.Address, "/app/"+pusherKey)
	skipped, _ := silent.SkipToClose(4201)
	lacks(t, fmt.Sprintf("%s", skipped), "beat")
	n.AwaitMetric(`roomcast_closes_total{reason="timed_out"}`, 1)

	n.Stop()
	n.Args = append(n.Args, "--heartbeat=25s")
	c, excess := connectPusher(t, n.Start()), dialPusher(t, n, "/app/"+pusherKey)
	excess.expectError("4100", "limit of 1")
	excess.expectClose(4100)
	c.subscribe("private-r")
	c.whisper("private-r", "client-x", "1")
	c.expectError("4009", "--pusher-client-events")
	contains(t, pusherPost(t, n, "/events", Fields{"name": "e", "channel": "private-r", "data": strings.Repeat("d", 1024)}), "413 ")
	c.whisper("private-r", "client-x", strings.Repeat("d", 1024))
	c.expectClose(1009)
}

func TestPusherSettingsAreChecked(t *testing.T) {
	t.Parallel()
	for mention, args := range map[string][]string{
		"--pusher-secret: it is missing":  {"--pusher-app-id=7", "--pusher-key=k"},
		"--pusher-app-id: it is missing":  {"--pusher-client-events"},
		"--pusher-key: it is not":         pusherFlags("--pusher-key=a/b"),
		"--pusher-webhook-url: it is not": pusherFlags("--pusher-webhook-url=backend"),
		"need history = true":             pusherFlags(rules(t, "[[rooms]]\nmatch = 'pusher:*'\nhistory-size = 5\n")),
	} {
		output, exit := Run(t, nil, append([]string{"check", "--dev"}, args...)...)
		contains(t, output, mention)
		equal(t, "refused", exit != 0, true)
	}
}
