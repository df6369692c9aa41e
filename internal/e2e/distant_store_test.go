package e2e

import (
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// startLeaf returns a server with the streams, and one without JetStream that passes everything on to it.
func startLeaf(t *testing.T) (far, leaf *NATS, awaitLink func()) {
	far, leaf = NewNATS(t), NewNATS(t)
	far.Options.LeafNode = server.LeafNodeOpts{Host: far.Options.Host, Port: 7422}
	remote := &url.URL{Scheme: "nats", Host: net.JoinHostPort(far.Options.Host, "7422")}
	leaf.Options.LeafNode = server.LeafNodeOpts{ReconnectInterval: 10 * time.Millisecond, Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{remote}}}}
	leaf.Options.JetStream, leaf.Options.JsAccDefaultDomain = false, map[string]string{server.DEFAULT_GLOBAL_ACCOUNT: ""}
	far.Options.JsAccDefaultDomain = leaf.Options.JsAccDefaultDomain
	awaitLink = func() {
		testkit.Eventually(t, "the link between the servers", func() bool {
			return far.Server().NumLeafNodes() == 1 && leaf.Server().GlobalAccount().SubscriptionInterest("$JS.API.INFO")
		})
	}
	far.Start()
	leaf.Start()
	awaitLink()
	return far, leaf, awaitLink
}

// The gateway does not reconnect, and new messages take the stream past its old end
// before that is next read. Only their live copies show that it went back.
func TestARestoreBehindAConnectionThatHoldsGivesAGap(t *testing.T) {
	t.Parallel()
	far, leaf, awaitLink := startLeaf(t)
	n := Start(t, "--nats-url", leaf.URL(), "--client-rate=0")
	n.Publish("r", "0")
	n.Stop()
	far.Stop()
	putBack := snapshot(t, far.Options.StoreDir)
	far.Start()
	awaitLink()
	member, sender := n.Start().Connect("ada"), n.Connect("bob")
	member.Join("r")

	far.Stop()
	putBack()
	far.Start()
	awaitLink()
	testkit.Eventually(t, "the gateway's subscription", func() bool {
		return far.Server().GlobalAccount().SubscriptionInterest("roomcast.l.0.x") && leaf.Server().GlobalAccount().SubscriptionInterest("roomcast.h.13.cg")
	})
	for _, data := range numbers(1, 20) {
		sender.Send("publish", Fields{"room": "r", "data": data})
	}
	if first := member.Next(); first.Op != "gap" && string(first.Data) != `"1"` {
		t.Fatalf("the first message was skipped in silence: got %v", first)
	}
}
