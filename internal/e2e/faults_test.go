package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var (
	faultCount = flag.Int("faults", 0, "random faults for TestFaults to add to one of each kind")
	faultSeed  = flag.Uint64("seed", 1, "seed of TestFaults; with an odd one, the nodes start as the first release")
)

func TestFaults(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	// A stream's share holds all that the ledger's own rooms get, and far less than the flood.
	share := 2048 + 256**faultCount
	flags := []string{"--history-size=1000000", fmt.Sprintf("--history-max-bytes=%dKiB", 16*share)}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		newEmbeddedDeployment(t, *faultSeed, 192+4**faultCount, flags...).run(*faultSeed)
	})
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		newExternalDeployment(t, *faultSeed, flags...).run(*faultSeed)
	})
}

func (d *deployment) run(seed uint64) {
	confirmations := newConfirmLedger(d.t)
	newFlags := append(confirmations.flags, "--config", d.config)
	if seed%2 == 1 {
		d.upgrade(seed, newFlags)
	} else {
		for _, n := range d.nodes {
			n.Args = append(n.Args, newFlags...)
			n.Launch()
		}
	}
	AwaitCluster(d.nodes...)
	awaitEdits(d.t, d.nodes...)

	l := newLedger(d.t, d.nodes, seed, "room")
	members := []ledgerMember{followOnAStream, followWith(l.dial("member"))}
	if _, err := exec.LookPath("node"); err == nil {
		members = append(members, followOverTheFallback)
	}
	d.ledger = l.start(members...)
	confirmations.start(l)
	for i := range 2 {
		startChanges(l, l.dial("reader"), i)
	}
	startRetention(l, l.dial("reader"), "short", 0)
	startRetention(l, l.dial("reader"), sameShard(l.rooms[0]), 30_000)

	kinds := slices.Sorted(maps.Keys(d.faults))
	plan := slices.Clone(kinds)
	for range *faultCount {
		plan = append(plan, kinds[d.random.IntN(len(kinds))])
	}
	d.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	for _, kind := range plan {
		d.strike(kind, d.faults[kind], d.random.IntN(3))
	}
	AwaitCluster(d.nodes...)
	l.audit()
	expectStored(d.t, l, d.nodes[0])
	d.t.Logf("faults: %v", d.struck)
}

// upgrade starts the first release, and replaces it node by node while a ledger runs.
func (d *deployment) upgrade(seed uint64, newFlags []string) {
	for _, n := range d.nodes {
		n.UseFirstRelease().Launch()
	}
	AwaitCluster(d.nodes...)
	d.ledger = newLedger(d.t, d.nodes, seed, "old").start()
	for _, victim := range d.random.Perm(3) {
		d.strike("upgrade", func(*deployment, int) {
			d.nodes[victim].Args = append(d.nodes[victim].Args, newFlags...)
			d.nodes[victim].Upgrade()
		}, victim)
	}
	awaitEdits(d.t, d.nodes...) // the store has taken up the new format
	d.ledger.audit()
	expectStored(d.t, d.ledger, d.nodes[0])
}

func TestTheLedgerNoticesAFault(t *testing.T) {
	t.Parallel()
	n := Start(t)
	// Each is given a publisher's third and fourth messages.
	for name, spoil := range map[string]func(third, fourth Frame) []Frame{
		"lost":      func(_, fourth Frame) []Frame { return []Frame{fourth} },
		"doubled":   func(third, fourth Frame) []Frame { return []Frame{third, third, fourth} },
		"reordered": func(third, fourth Frame) []Frame { return []Frame{fourth, third} },
	} {
		l := newLedger(t, []*Node{n}, 1, name)
		l.start(func(ctx context.Context, l *ledger, number int, record func(string, Frame)) {
			var third Frame
			followOnWebSocket(ctx, l, number, func(via string, f Frame) {
				switch string(f.Data) {
				case `"0/2"`:
					third = f
				case `"0/3"`:
					for _, f := range spoil(third, f) {
						record("a bad link", f)
					}
				default:
					record(via, f)
				}
			})
		})
		testkit.Eventually(t, "a complaint of what was "+name, func() (complained bool) {
			l.locked(func() { complained = len(l.complaints) > 0 && strings.Contains(l.complaints[0], "a bad link") })
			return complained
		})
		l.stopAll()
	}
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
