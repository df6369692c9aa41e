package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// natsLimits are parts of a NATS server's configuration file.
type natsLimits struct{ server, jetStream, account, accountJetStream, user string }

// apply configures a server that is not running. Every client is a user of one account.
func (l natsLimits) apply(t *testing.T, s *NATS) *NATS {
	t.Helper()
	options, err := server.ProcessConfigFile(File(t, "nats.conf", fmt.Sprintf(`
		listen: %q
		%s
		jetstream { store_dir: %q, max_file_store: 1TB, limits { %s } }
		no_auth_user: gateway
		accounts { chat { limits { %s }, jetstream { max_file: -1, %s }, users: [{user: gateway, password: unused, %s}] } }
	`, s.Address(), l.server, s.Options.StoreDir, l.jetStream, l.account, l.accountJetStream, l.user)))
	testkit.Check(t, err)
	options.NoSigs, options.NoLog = true, true
	s.Options = *options.Clone()
	return s
}

func (l natsLimits) start(t *testing.T) *NATS { return l.apply(t, NewNATS(t)).Start() }

// joinAtOnce joins each room from a connection of its own, so that the subscriptions overlap.
func joinAtOnce(t *testing.T, n *Node, rooms []string, fields Fields) []*Client {
	crowd := connectMany(n, len(rooms))
	for i, c := range crowd {
		fields["room"] = rooms[i]
		c.Send("join", fields)
	}
	for _, c := range crowd {
		c.Expect("ok")
	}
	return crowd
}

func roomNames(prefix string, count int) (rooms []string) {
	for i := range count {
		rooms = append(rooms, fmt.Sprint(prefix, i))
	}
	return rooms
}

func TestRoomsPastMaxSubscriptionsAreHeard(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, natsLimits{account: "max_subscriptions: 10"}.start(t), 2, rules(t, liveRooms))
	bystander := nodes[0].Connect("bystander")
	bystander.Join("live")
	rooms := append(roomNames("live", 30), roomNames("stored", 30)...)
	for i, c := range joinAtOnce(t, nodes[0], rooms, Fields{}) {
		nodes[1].Publish(rooms[i], "1")
		nodes[1].Publish(rooms[i], "2")
		c.ExpectData("1", "2")
	}
	nodes[1].Publish("live", "1")
	nodes[1].Publish("live", "2")
	bystander.ExpectData("1", "2")
	bystander.ExpectNothing()
	contains(t, nodes[0].Log(), "max_subscriptions")

	// Presence takes subscriptions too, and so may reads of the store.
	for i, c := range joinAtOnce(t, nodes[1], rooms[30:], Fields{"last": 2, "presence": true}) {
		equal(t, "the replay", string(c.Await("message").Data), "1")
		nodes[0].Connect("newcomer").Join(rooms[30+i])
		for c.Await("online").User != "newcomer" {
			continue
		}
		equal(t, "users", c.OK("presence", Fields{"room": rooms[30+i]}).Count, 3)
	}
}

func TestMaxSubscriptionsMayFallWhileTheGatewayRuns(t *testing.T) {
	t.Parallel()
	nats := natsLimits{}.start(t)
	nodes := StartOn(t, nats, 2, rules(t, liveRooms))
	rooms := roomNames("live", 40)
	crowd := joinAtOnce(t, nodes[0], rooms, Fields{})
	nats.Stop()
	natsLimits{account: "max_subscriptions: 6"}.apply(t, nats).Start()
	nodes[0].AwaitLog("max_subscriptions")
	for i, c := range crowd {
		c.Await("gap")
		testkit.Eventually(t, "a message from the other node", func() bool {
			_, _ = nodes[1].Try(http.MethodPost, "/api/v1/rooms/"+rooms[i]+"/messages", `{"data":1}`)
			return strings.Contains(fmt.Sprint(c.Rest()), `"message"`)
		})
	}
	AwaitCluster(nodes...)
	crowd[0].Join("stored")
	crowd[0].Publish("stored", 1)
}

func TestWebhooksAreSentWithinTheLimitsOfNATS(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]natsLimits{
		"the account's max_ack_pending": {accountJetStream: "max_ack_pending: 3"},
		"the server's max_ack_pending":  {jetStream: "max_ack_pending: 3"},
		"max_request_batch":             {jetStream: "max_request_batch: 1"},
		"duplicate_window":              {jetStream: `duplicate_window: "30s"`},
		"max_subscriptions":             {account: "max_subscriptions: 6"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := startBackend(t, func(http.ResponseWriter, *http.Request, call) {})
			nats := natsLimits{}.start(t)
			n := Start(t, "--nats-url", nats.URL(), "--webhook-url", url, "--webhook-events=message.published", "--hook-secret", hookSecret)
			deliver := func() {
				publishAll(t, n.Connect("ada"), "r", numbers(1, 40)...)
				n.AwaitMetric(`roomcast_webhook_attempts_total{result="delivered"}`, 40)
				n.Stop()
			}
			deliver()
			nats.Stop()
			limits.apply(t, nats).Start()
			n.Start() // with streams and a consumer from before the limit
			deliver()
			n.Args = append(n.Args, "--namespace=fresh")
			n.Start()
			deliver()
		})
	}
}

func TestKeysAreRememberedForTheDuplicateWindowOfNATS(t *testing.T) {
	t.Parallel()
	n := New(t, "--nats-url", natsLimits{jetStream: `duplicate_window: "30s"`}.start(t).URL())
	for _, step := range []struct{ ttl, window string }{{"1h", "30000"}, {"20s", "20000"}, {"2h", "30000"}} {
		n.Env = []string{"GATEWAY_HISTORY_TTL=" + step.ttl}
		c := n.Start().Connect("ada")
		contains(t, c.Hello.Text, `"key_window_ms":`+step.window+",")
		request := Fields{"room": "r", "data": 1, "key": step.ttl}
		equal(t, "the cursor of a repeat", c.OK("publish", request).Cursor, c.OK("publish", request).Cursor)
		c.Close()
		n.Stop()
	}
	contains(t, n.Log(), "duplicate_window")
}

func TestLimitsOfNATSThatLeaveNoRoomAreNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limits natsLimits
		named  string
	}{
		{natsLimits{account: "max_payload: 65536"}, "max_payload of 65536"},
		{natsLimits{account: "max_subscriptions: 5"}, "max_subscriptions"},
		{natsLimits{account: "max_connections: 1"}, "maximum account active connections"},
		{natsLimits{user: `permissions: {subscribe: {deny: "roomcast.r.>"}}`}, "Permissions Violation"},
		{natsLimits{accountJetStream: "max_streams: 5"}, "maximum number of streams"},
		{natsLimits{accountJetStream: "disk_max_stream_bytes: 1MB"}, "max stream bytes"},
	} {
		t.Run(c.named, func(t *testing.T) {
			t.Parallel()
			expectRefusal(t, New(t, "--nats-url", c.limits.start(t).URL()), c.named)
		})
	}
}

func TestAJobQueueThatNATSRefusesIsLogged(t *testing.T) {
	t.Parallel()
	url := startBackend(t, func(http.ResponseWriter, *http.Request, call) {})
	nats := natsLimits{user: `permissions: {publish: {deny: "$JS.API.CONSUMER.>"}}`}.start(t)
	Start(t, "--nats-url", nats.URL(), "--history-size=0", "--webhook-url", url, "--hook-secret", hookSecret).AwaitLog("no webhook can be sent")
}

func TestTheLargestMessageIsStoredOrRefusedForItsSize(t *testing.T) {
	// It runs alone: under the race detector, beside other tests, one such message takes longer than the store may.
	const limit = 32 << 20
	n := Start(t, "--max-message=32MiB", "--client-queue=128MiB", "--history-max-bytes=2GiB")
	text := func(size int) string { return `"` + strings.Repeat(".", size-2) + `"` }
	room := strings.Repeat("r", 200)
	refusal, err := n.Try(http.MethodPost, "/api/v1/rooms/"+room+"/messages", `{"data":`+text(limit)+`}`)
	testkit.Check(t, err)
	contains(t, string(refusal.Body), "too_large", fmt.Sprint(limit-4096))

	c := n.Connect("ada")
	c.Join(room)
	testkit.Eventually(t, "the message to be stored", func() bool { // a busy machine may miss the store's deadline
		r, _ := n.Try(http.MethodPost, "/api/v1/rooms/"+room+"/messages", `{"key":"k","data":`+text(limit-4096)+`}`)
		return r.Status == http.StatusOK
	})
	equal(t, "the size", len(c.Expect("message").Data), limit-4096)
}
