package e2e

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var (
	faultCount = flag.Int("faults", 0, "random faults for TestFaults to add to its fixed ones")
	faultSeed  = flag.Uint64("seed", 1, "seed of TestFaults")
)

// faults each strike one node or its links, and return once that has been undone.
// The lengths of time in them are part of the fault.
var faults = map[string]func(c *Cluster, l *ledger, victim int, random *rand.Rand){
	"kill": func(c *Cluster, l *ledger, victim int, _ *rand.Rand) {
		c.Nodes[victim].Kill()
		l.progress() // two nodes are enough
		c.Nodes[victim].Start()
	},
	"kill and restart at once": func(c *Cluster, _ *ledger, victim int, _ *rand.Rand) {
		c.Nodes[victim].Kill()
		c.Nodes[victim].Start()
	},
	"restart": func(c *Cluster, _ *ledger, victim int, _ *rand.Rand) {
		c.Nodes[victim].Stop()
		c.Nodes[victim].Start()
	},
	"cut a link": func(c *Cluster, _ *ledger, victim int, random *rand.Rand) {
		disturb(c.Links(victim, (victim+1)%3), (*Proxy).Cut, 50+random.IntN(2000))
	},
	"swallow a link's bytes": func(c *Cluster, _ *ledger, victim int, random *rand.Rand) {
		disturb(c.Links(victim, (victim+1)%3), (*Proxy).Swallow, 200+random.IntN(2000))
	},
	"cut a node off": func(c *Cluster, l *ledger, victim int, _ *rand.Rand) {
		links := slices.Concat(c.Links(victim, (victim+1)%3), c.Links(victim, (victim+2)%3))
		defer disturb(links, (*Proxy).Cut, 0)
		for _, link := range links {
			link.Swallow()
		}
		l.progress()
	},
}

func disturb(links []*Proxy, how func(*Proxy), milliseconds int) {
	for _, link := range links {
		how(link)
	}
	time.Sleep(time.Duration(milliseconds) * time.Millisecond)
	for _, link := range links {
		link.Mend()
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	confirmations := newConfirmLedger(t)
	c := StartCluster(t, append(confirmations.flags, "--history-size=1000000")...)
	l := startLedger(t, c.Nodes, *faultSeed)
	confirmations.start(l, *faultSeed)
	type strike struct {
		fault  string
		victim int
	}
	// Killing each node in turn kills every stream's leader, and a follower of it.
	plan := []strike{
		{"swallow a link's bytes", 0}, {"kill", 0}, {"cut a link", 1}, {"kill and restart at once", 1},
		{"cut a node off", 2}, {"kill", 2}, {"swallow a link's bytes", 1},
	}
	var kinds []string
	for kind := range faults {
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	for range *faultCount {
		plan = append(plan, strike{kinds[random.IntN(len(kinds))], random.IntN(3)})
	}
	struck := map[string]int{}
	for i, s := range plan {
		l.progress()
		t.Logf("fault %d: %s, node %s", i+1, s.fault, c.Nodes[s.victim].Name)
		faults[s.fault](c, l, s.victim, random)
		struck[s.fault]++
	}
	confirmations.stop()
	l.audit()
	confirmations.audit(l)
	t.Logf("%d faults: %v", len(plan), struck)
}

func TestRollingRestartLosesNothing(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, "--history-size=1000000")
	l := startLedger(t, c.Nodes, 2)
	for _, n := range c.Nodes {
		l.progress()
		n.Stop()
		n.Start()
	}
	if l.audit(); l.resumes < len(l.seen)*len(l.rooms) {
		t.Fatalf("only %d resumes, although every member's node went away", l.resumes)
	}
}
