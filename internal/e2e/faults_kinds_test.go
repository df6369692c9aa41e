package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// deployment is three nodes that faults strike while a ledger runs on them.
type deployment struct {
	t      *testing.T
	nodes  []*Node
	ledger *ledger
	random *rand.Rand
	faults map[string]fault
	struck map[string]int
	// config is the path of the nodes' file.
	config string

	// links leads from a node to the others, or to the external NATS.
	links func(victim int) [][]*Proxy
	nats  *NATS
	disks []*Disk
	// oldCopies has a directory for each node that has been restarted.
	oldCopies map[int]string
}

// A fault returns once it has been undone. The lengths of time in it are part of the fault.
type fault func(d *deployment, victim int)

func newDeployment(t *testing.T, seed uint64, nodes []*Node) *deployment {
	return &deployment{
		t: t, nodes: nodes, random: rand.New(rand.NewPCG(seed, 0)), config: File(t, "rules.toml", shortRooms(5)),
		struck: map[string]int{}, oldCopies: map[int]string{},
		faults: map[string]fault{
			"kill": (*deployment).kill, "kill and start at once": (*deployment).killAndStart, "restart": (*deployment).restart,
			"pause": (*deployment).pause, "reload": (*deployment).reload,
			"cut a link": (*deployment).cutLink, "swallow a link's bytes": (*deployment).swallowLink, "cut a node off": (*deployment).cutOff,
		},
	}
}

// newEmbeddedDeployment gives each node a disk of its own, of some MiB.
func newEmbeddedDeployment(t *testing.T, seed uint64, diskSize int, flags ...string) *deployment {
	var disks []*Disk
	for range 3 { // first, so that they outlast the nodes
		disks = append(disks, NewDisk(t, fmt.Sprint(diskSize, "m")))
	}
	c := NewCluster(t, flags...)
	d := newDeployment(t, seed, c.Nodes)
	d.links = func(victim int) [][]*Proxy {
		return [][]*Proxy{c.Links(victim, (victim+1)%3), c.Links(victim, (victim+2)%3)}
	}
	d.disks = disks
	for i, n := range c.Nodes {
		n.DataDir = filepath.Join(disks[i].Path, "data")
	}
	d.faults["full disk"], d.faults["old directory"], d.faults["empty directory"] = (*deployment).fillDisk, (*deployment).useOldCopy, (*deployment).wipe
	return d
}

func newExternalDeployment(t *testing.T, seed uint64, flags ...string) *deployment {
	server := NewNATS(t).Start()
	var nodes []*Node
	var links []*Proxy
	for i, name := range []string{"a", "b", "c"} {
		links = append(links, StartProxy(t, server.Address()))
		nodes = append(nodes, New(t, append([]string{"--nats-url", links[i].Address}, flags...)...))
		nodes[i].Name = name
	}
	d := newDeployment(t, seed, nodes)
	d.links = func(victim int) [][]*Proxy { return [][]*Proxy{{links[victim]}} }
	d.nats, d.faults["restart NATS"] = server, (*deployment).restartNATS
	return d
}

func shortRooms(size int) string { return roomRule("short*", fmt.Sprint("history-size = ", size)) }

func (d *deployment) strike(name string, how fault, victim int) {
	d.ledger.progress()
	d.t.Logf("%s %s: %s", time.Now().UTC().Format("15:04:05.000"), name, d.nodes[victim].Name)
	how(d, victim)
	d.struck[name]++
}

func (d *deployment) linger(least, most time.Duration) {
	time.Sleep(least + time.Duration(d.random.Int64N(int64(most-least))))
}

func (d *deployment) kill(victim int) {
	d.nodes[victim].Kill()
	d.ledger.progress() // two nodes are enough
	d.nodes[victim].Start()
}

func (d *deployment) killAndStart(victim int) {
	d.nodes[victim].Kill()
	d.nodes[victim].Start()
}

func (d *deployment) restart(victim int) {
	n := d.nodes[victim]
	if n.Stop(); d.disks != nil {
		if d.oldCopies[victim] == "" {
			d.oldCopies[victim] = d.t.TempDir()
		}
		testkit.Check(d.t, os.RemoveAll(d.oldCopies[victim]))
		testkit.Check(d.t, os.CopyFS(d.oldCopies[victim], os.DirFS(n.DataDir)))
	}
	n.Start()
}

// pause may or may not last long enough for the others to give the node up.
func (d *deployment) pause(victim int) {
	d.nodes[victim].Freeze()
	d.linger(200*time.Millisecond, 12*time.Second)
	d.nodes[victim].Signal(syscall.SIGCONT)
}

// reload changes a room's retention, on one node after another.
func (d *deployment) reload(victim int) {
	testkit.Check(d.t, os.WriteFile(d.config, []byte(shortRooms(3+d.random.IntN(20))), 0o600))
	for i := range d.nodes {
		d.nodes[(victim+i)%3].Reload()
	}
}

func (d *deployment) cutLink(victim int) {
	disturb(d.links(victim)[0], (*Proxy).Cut, func() { d.linger(50*time.Millisecond, 2*time.Second) })
}

func (d *deployment) swallowLink(victim int) {
	disturb(d.links(victim)[0], (*Proxy).Swallow, func() { d.linger(200*time.Millisecond, 2*time.Second) })
}

func (d *deployment) cutOff(victim int) {
	links := slices.Concat(d.links(victim)...)
	disturb(links, (*Proxy).Swallow, func() {
		d.ledger.progress()
		for _, link := range links {
			link.Cut()
		}
	})
}

func disturb(links []*Proxy, how func(*Proxy), meanwhile func()) {
	for _, link := range links {
		how(link)
	}
	meanwhile()
	for _, link := range links {
		link.Mend()
	}
}

func (d *deployment) fillDisk(victim int) {
	d.disks[victim].Fill(0)
	awaitReadiness(d.t, d.nodes[victim], http.StatusServiceUnavailable, `{"status":"unwritable","bus":"up","store":"down"}`)
	d.ledger.progress()
	d.disks[victim].Free()
	if restartIfDeadlocked(d.t, d.nodes[victim]) {
		d.t.Log("it had deadlocked")
	}
	d.nodes[victim].AwaitReady()
}

func (d *deployment) useOldCopy(victim int) {
	if d.oldCopies[victim] == "" {
		d.restart(victim)
		d.ledger.progress()
	}
	d.comeBackWith(victim, d.oldCopies[victim])
}

func (d *deployment) wipe(victim int) { d.comeBackWith(victim, d.t.TempDir()) }

// comeBackWith does as the manual says: only one node at a time may lack data.
func (d *deployment) comeBackWith(victim int, directory string) {
	AwaitCluster(d.nodes...)
	d.nodes[victim].Kill()
	d.ledger.progress()
	replaceData(d.t, d.nodes[victim], directory)
	d.nodes[victim].Start()
}

func (d *deployment) restartNATS(int) {
	d.nats.Stop()
	d.linger(0, 3*time.Second)
	d.nats.Start()
}
