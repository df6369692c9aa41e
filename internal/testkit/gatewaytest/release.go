package gatewaytest

import "github.com/roomcast/roomcast/internal/testkit"

// UseFirstRelease makes the node run the first release from its next start.
func (n *Node) UseFirstRelease() *Node {
	n.t.Helper()
	n.Binary = testkit.BuildRelease(n.t, testkit.FirstRelease)
	return n
}

// Upgrade stops the node if it is running, and starts today's binary on the same data.
func (n *Node) Upgrade() *Node {
	n.t.Helper()
	if n.Running() {
		n.Stop()
	}
	n.Binary = ""
	return n.Start()
}

// StartMixed runs a cluster in the middle of an upgrade. The first release forms
// it and creates the streams, and then c alone is upgraded.
func (c *Cluster) StartMixed() *Cluster {
	c.Nodes[0].t.Helper()
	for _, n := range c.Nodes {
		n.UseFirstRelease()
	}
	c.Start().Nodes[2].Upgrade()
	AwaitCluster(c.Nodes...)
	return c
}
