package e2e

import (
	"net/http"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// firstAccount is exactly what the first release's manual asks of NATS, for one gateway with webhooks and 64 MiB of history.
var firstAccount = natsLimits{
	account:          "max_connections: 2, max_subscriptions: 6, max_payload: 262144",
	accountJetStream: "max_streams: 19, max_consumers: 1, max_file: 640MB, max_bytes_required: true",
	user: `permissions: {
		publish: ["roomcast.>", "$JS.API.>", "$JS.ACK.>", "_INBOX.>"], subscribe: ["roomcast.>", "$JS.API.>", "$JS.ACK.>", "_INBOX.>"]}`,
}

func TestTheFirstReleasesAccountAllowsAllButNewStreams(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	server, in := firstAccount.start(t), startInbox(t, "--webhook-events=message.published")
	in.with(func() { in.down = true })
	n := New(t, append(in.flags, "--nats-url", server.URL(), "--history-max-bytes=64MiB")...).UseFirstRelease().Start()
	edited := n.Connect("ada").Publish("r", "old-text 1")
	n.Connect("eve").Publish("r", "old-text 2")
	n.Publish("purged", `"old-text 3"`)
	n.Args = append(n.Args, onlyUnconfirmed, rules(t, roomRule("*", "edit = true", "status = true")))
	n.Upgrade()

	ada := n.Connect("ada")
	ada.OK("status", Fields{"status": "away"})
	contains(t, ada.OK("join", Fields{"rooms": []Fields{{"room": "r", "unread": edited, "state": true, "presence": true}}}).Text, `"unread":1`)
	ada.Await("synced")
	ada.OK("edit", Fields{"room": "r", "target": edited, "data": "AAE=", "encoding": "base64"})
	n.API(http.MethodDelete, "/users/eve/messages", "", nil)
	n.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
	n.API(http.MethodPost, "/broadcast", `{"rooms":["r"],"data":1}`, nil)
	equal(t, "who is online", askOnline(n, "ada", "joe"), `{"online":["ada"]}`)

	refusedWith(t, n, http.StatusInsufficientStorage, "/rooms/r/messages", `{"data":2,"confirm_ms":1000}`, "roomcast_confirmations")
	refusedWith(t, n, http.StatusInsufficientStorage, "/rooms/r/messages", `{"data":2,"slot":"n"}`, "roomcast_state")
	expectCurrent(t, n, "r", `"AAE="*`, "1")
	records, _ := backupText(t, n)
	lacks(t, records, "old-text")
	testkit.Eventually(t, "the text to leave the server's files", func() bool { return filesWith(t, server.Options.StoreDir, "old-text") == 0 })
	in.with(func() { in.down = false })
	in.expect("message.published adarnull", "message.published evernull")

	n.Stop()
	n.Args = append(n.Args, "--nats-ingest")
	expectRefusal(t, n, "roomcast_ingest")
}
