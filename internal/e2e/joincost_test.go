package e2e

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const countedJoins = 100

// watchQuestions returns a function that counts the questions put to every node since its last call.
func watchQuestions(t *testing.T, s *NATS) (count func() int) {
	conn, err := nats.Connect(s.URL())
	testkit.Check(t, err)
	t.Cleanup(conn.Close)
	notes := make(chan *nats.Msg, 1<<14)
	_, err = conn.ChanSubscribe("*.n.all", notes)
	testkit.Check(t, err)
	testkit.Check(t, conn.Flush())
	return func() (questions int) {
		testkit.Check(t, conn.Flush())
		for range len(notes) {
			record, err := store.DecodeRecord((<-notes).Data)
			testkit.Check(t, err)
			if record.Kind == store.KindQuestion {
				questions++
			}
		}
		return questions
	}
}

// joinAndHear joins new rooms one by one, and expects in each a message that is published right after.
func joinAndHear(member *Client, publisher *Node) {
	for i := range countedJoins {
		room := fmt.Sprint("room-", i)
		member.Join(room)
		publisher.Publish(room, fmt.Sprint(i))
		member.ExpectData(fmt.Sprint(i))
	}
}

func TestAJoinAsksNoOtherNodeOnOneNATSServer(t *testing.T) {
	t.Parallel()
	s := NewNATS(t).Start()
	nodes := StartOn(t, s, 3, "--history-size=0", "--client-rate=0")
	questions, c := watchQuestions(t, s), nodes[0].Connect("ada")
	joinAndHear(c, nodes[1])
	// Nodes that have just met ask each other a few questions of their own.
	if asked := questions(); asked > countedJoins/4 {
		t.Errorf("%d joins made %d questions", countedJoins, asked)
	}
	c.OK("presence", Fields{"room": "room-0"})
	if questions() == 0 {
		t.Error("a request for presence asked no other node")
	}
}

// A leaf node is not part of its hub's cluster, so the hub cannot be told from a single server by its greeting.
func TestAJoinWaitsForNodesOnAnotherNATSServer(t *testing.T) {
	t.Parallel()
	hub, leaf := NewNATS(t), NewNATS(t)
	hub.Options.LeafNode = server.LeafNodeOpts{Host: hub.Options.Host, Port: 24223}
	hub.Options.JetStreamDomain = "hub"
	leaf.Options.JetStream = false
	leaf.Options.JsAccDefaultDomain = map[string]string{server.DEFAULT_GLOBAL_ACCOUNT: "hub"}
	leaf.Options.LeafNode.Remotes = []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: hub.Options.Host + ":24223"}}}}
	hub.Start()
	leaf.Start()
	testkit.Eventually(t, "the leaf to connect", func() bool { return hub.Server().NumLeafNodes() == 1 })
	near := Start(t, "--nats-url", hub.URL(), "--history-size=0", "--client-rate=0")
	far := New(t, "--nats-url", leaf.URL(), "--history-size=0")
	far.Name = "far"
	AwaitCluster(near, far.Start())

	questions := watchQuestions(t, hub)
	joinAndHear(near.Connect("ada"), far)
	if asked := questions(); asked < countedJoins {
		t.Errorf("%d joins made only %d questions", countedJoins, asked)
	}
}
