package gatewaytest

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/testkit"
)

// NATS is a real NATS server with JetStream, in the test's process.
type NATS struct {
	// Options may be changed while it is not running.
	Options server.Options
	t       testing.TB
	server  *server.Server
}

// NewNATS returns a server that is not running yet, and that stops when the test ends.
func NewNATS(t testing.TB) *NATS {
	s := &NATS{t: t, Options: server.Options{
		Host: Host(), Port: 24222, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 40, JetStreamMaxMemory: 1 << 20,
	}}
	t.Cleanup(s.Stop)
	// NATS never stops the store of a stream that it was still creating when it was shut down.
	const library = "github.com/nats-io/nats-server/v2/server"
	testkit.ExcuseLeaks(s.Options.StoreDir, library+".(*fileStore).flushStreamStateLoop", library+"/ats.Register.func1")
	return s
}

// Start also works after Stop.
func (s *NATS) Start() *NATS {
	s.t.Helper()
	var err error
	s.server, err = server.NewServer(s.Options.Clone())
	testkit.Check(s.t, err)
	if s.server.Start(); !s.server.ReadyForConnections(testkit.Patience) {
		s.t.Fatal("NATS did not start")
	}
	return s
}

// Stop does nothing to a server that is not running.
func (s *NATS) Stop() {
	if s.server != nil {
		s.server.Shutdown()
		s.server.WaitForShutdown()
	}
}

// Server returns the running server.
func (s *NATS) Server() *server.Server { return s.server }

// Address returns its host:port.
func (s *NATS) Address() string { return fmt.Sprint(s.Options.Host, ":", s.Options.Port) }

// URL is what --nats-url takes.
func (s *NATS) URL() string { return "nats://" + s.Address() }

// StartOn runs some gateways, named a, b and so on, that share a NATS server. It
// is the cheapest way to have several nodes.
func StartOn(t testing.TB, nats *NATS, count int, args ...string) []*Node {
	t.Helper()
	nodes := newNodes(t, count, slices.Concat([]string{"--nats-url", nats.URL()}, args))
	startAll(nodes)
	return nodes
}

func newNodes(t testing.TB, count int, args []string) (nodes []*Node) {
	for i := range count {
		nodes = append(nodes, New(t, slices.Clone(args)...))
		nodes[i].Name = string(rune('a' + i))
	}
	return nodes
}

func startAll(nodes []*Node) {
	nodes[0].t.Helper()
	for _, n := range nodes {
		n.Launch()
	}
	AwaitCluster(nodes...)
}

// AwaitCluster waits until all nodes are ready and hear each other.
func AwaitCluster(nodes ...*Node) {
	nodes[0].t.Helper()
	for _, n := range nodes {
		n.AwaitReady()
	}
	for _, n := range nodes {
		testkit.Eventually(n.t, n.Name+" to hear the others", func() bool {
			var list struct{ Items []struct{ Name string } }
			n.API(http.MethodGet, "/nodes", "", &list)
			return len(list.Items) >= len(nodes)
		})
	}
}

// Cluster is three gateways, named a, b and c, that join their embedded servers.
type Cluster struct {
	Nodes []*Node
	links map[[2]int]*Proxy // by the node that dials and the one that it reaches
}

// StartCluster runs a [NewCluster].
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	return NewCluster(t, args...).Start()
}

// Start launches all nodes, and waits until they are ready and hear each other.
func (c *Cluster) Start() *Cluster {
	c.Nodes[0].t.Helper()
	startAll(c.Nodes)
	return c
}

// NewCluster returns nodes that are not running yet. Every link between them
// goes through a proxy, so that it can be cut.
func NewCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{Nodes: newNodes(t, 3, args), links: map[[2]int]*Proxy{}}
	port := func(i int, number string) string {
		host, _, _ := net.SplitHostPort(c.Nodes[i].Address)
		return host + ":" + number
	}
	for i, n := range c.Nodes {
		var peers []string
		for j := range c.Nodes {
			if i != j {
				c.links[[2]int{i, j}] = StartProxy(t, port(j, "26222"))
				peers = append(peers, c.links[[2]int{i, j}].Address)
			}
		}
		// Nothing listens at the advertised address, or nodes would find a way round the proxies.
		n.Args = append(n.Args, "--cluster-listen", port(i, "26222"), "--cluster-advertise", port(i, "26223"),
			"--cluster-peers", strings.Join(peers, ","), "--cluster-secret", "cluster-secret-for-tests")
	}
	return c
}

// Links returns the proxies between two nodes.
func (c *Cluster) Links(i, j int) []*Proxy {
	return []*Proxy{c.links[[2]int{i, j}], c.links[[2]int{j, i}]}
}
