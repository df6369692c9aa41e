package bus

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// beatInterval is shorter than the second that a NATS server waits before it
	// mends a route, so that every cut swallows a beat.
	beatInterval = 500 * time.Millisecond
	// A node that has been silent for doubtAfter is not waited for, and after
	// deadAfter it is forgotten.
	doubtAfter = 3 * time.Second
	deadAfter  = 7 * time.Second
	// greetingTime is how long a new node listens for the others before it serves.
	greetingTime = 250 * time.Millisecond
)

// NodeID names one run of one node.
type NodeID uint64

type peer struct {
	name    string
	release uint64
	rules   string // see store.Follower
	server  string // the id of the NATS server that it is connected to; empty for the first release
	beat    uint64
	heardAt time.Time
	// unsynced is set when a Sync went ahead without it.
	unsynced bool
}

// peerTable is what this node knows of the others. Each numbers its beats and
// sends them in line with its messages, so a hole in the numbers is the sign of
// a loss that NATS reports to nobody.
type peerTable struct {
	mu       sync.Mutex
	nodes    map[NodeID]*peer
	server   string // the id of our NATS server
	beat     uint64 // our last; zero before the greeting
	left     bool   // we have said goodbye
	namesake bool   // another live node has our name
	// heardAllAt is from when every live node should have been heard; zero before the greeting.
	heardAllAt         time.Time
	silentFirstRelease map[string]time.Time // nodes of the first release that fell silent, by name
	silent             map[string]time.Time // see bushooks.Silent

	questions    map[uint64]*asked
	lastQuestion uint64
}

func (t *peerTable) knows(id NodeID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nodes[id] != nil
}

// allOn reports whether every other node was last heard on that NATS server. One that has
// moved to another since then skips a beat, so whatever is lost meanwhile is reported.
func (t *peerTable) allOn(server string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.nodes {
		if p.server != server {
			return false
		}
	}
	return server != ""
}

func (t *peerTable) setServer(server string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.server = server
}

// skipBeat tells the others that they have missed something of ours.
func (t *peerTable) skipBeat() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.beat > 0 {
		t.beat++
	}
}

// linkRestored skips a beat, since what we sent last may be lost, and gives the
// others a fresh chance to be heard.
func (t *peerTable) linkRestored() {
	t.skipBeat()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.heardAllAt.IsZero() {
		t.heardAllAt = time.Now().Add(doubtAfter)
	}
	for _, p := range t.nodes {
		p.heardAt = time.Now()
	}
}

// Peers returns the names of the other live nodes.
func (b *Bus) Peers() map[NodeID]string {
	b.peers.mu.Lock()
	defer b.peers.mu.Unlock()
	names := make(map[NodeID]string, len(b.peers.nodes))
	for id, p := range b.peers.nodes {
		names[id] = p.name
	}
	return names
}

func (b *Bus) rank() (index, nodes int) {
	b.peers.mu.Lock()
	defer b.peers.mu.Unlock()
	for id := range b.peers.nodes {
		if id < b.id {
			index++
		}
	}
	return index, len(b.peers.nodes) + 1
}

// sendBeat reports whether it did: beats run from the greeting to the goodbye.
func (b *Bus) sendBeat(kind byte) bool {
	t := &b.peers
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left || t.beat == 0 && kind != store.KindGreeting {
		return false
	}
	t.beat++
	t.left = kind == store.KindGoodbye
	b.publishLater(b.subjects.EveryNode(), store.Record{Kind: kind, Numbers: [3]uint64{uint64(b.id), t.beat, release}, Text: b.opts.NodeName, Body: []byte(t.server + " " + b.rules())}.Encode())
	return true
}

func (b *Bus) greet(ctx context.Context) error {
	if b.alone {
		return nil
	}
	b.sendBeat(store.KindGreeting)
	b.running.Go(func() {
		for flow.Sleep(b.ctx, beatInterval) {
			b.sendBeat(store.KindBeat)
		}
	})
	if !flow.Sleep(ctx, greetingTime) {
		return store.Unavailable(ctx.Err())
	}
	b.peers.mu.Lock()
	defer b.peers.mu.Unlock()
	if b.peers.heardAllAt = time.Now(); b.peers.namesake {
		return fmt.Errorf("a node named %q is already running on this bus; give each its own --node-name", b.opts.NodeName)
	}
	return nil
}

func (b *Bus) sayGoodbye() {
	if !b.sendBeat(store.KindGoodbye) {
		return
	}
	sent := make(chan struct{})
	b.outbound.Put(func() {
		if b.connected.Load() {
			_ = b.live.FlushTimeout(time.Second)
		}
		close(sent)
	})
	<-sent
}

// takeNote handles what nodes send each other.
func (b *Bus) takeNote(msg *nats.Msg) error {
	r, err := store.DecodeRecord(msg.Data)
	if err != nil {
		return err
	}
	switch from := NodeID(r.Numbers[0]); r.Kind {
	case store.KindBeat, store.KindGreeting, store.KindGoodbye:
		b.takeBeat(from, r)
	case store.KindQuestion:
		b.answer(from, r)
	case store.KindAnswer:
		b.takeAnswer(from, r)
	}
	return nil
}

func (b *Bus) takeBeat(from NodeID, r store.Record) {
	t, number := &b.peers, r.Numbers[1]
	server, rules, _ := strings.Cut(string(r.Body), " ")
	t.mu.Lock()
	p := t.nodes[from]
	if p == nil {
		p = &peer{name: r.Text, release: r.Numbers[2]}
		t.nodes[from] = p
		delete(t.silent, p.name)
		b.log.Info("a node is on the bus", "node", p.name)
		if p.name == b.opts.NodeName {
			t.namesake = true
			b.log.Warn("another node has this one's name", "node", p.name)
		}
	}
	missed := number != p.beat+1 || p.unsynced
	p.server, p.rules, p.beat, p.heardAt, p.unsynced = server, rules, number, time.Now(), false
	t.mu.Unlock()
	b.reviewWildcard()
	switch r.Kind {
	case store.KindGreeting:
		b.sendBeat(store.KindBeat)
	case store.KindGoodbye:
		b.forget(from, true)
	}
	if missed {
		b.reportMiss()
	}
}

// expirePeers runs on the receiver, so that a backlog there cannot pass for
// others' silence. Nor does silence mean anything while our own link is down.
func (b *Bus) expirePeers() {
	b.store.ExpireWrites()
	if !b.connected.Load() {
		return
	}
	t := &b.peers
	var dead []NodeID
	t.mu.Lock()
	for id, p := range t.nodes {
		if silence := time.Since(p.heardAt); silence > deadAfter || silence > 2*beatInterval && t.restarted(p) {
			dead = append(dead, id)
		}
	}
	t.mu.Unlock()
	for _, id := range dead {
		b.forget(id, false)
		b.reportMiss()
	}
}

// restarted reports whether another run of the same node has been heard since.
func (t *peerTable) restarted(old *peer) bool {
	for _, p := range t.nodes {
		if p.name == old.name && p.heardAt.After(old.heardAt.Add(beatInterval)) {
			return true
		}
	}
	return false
}

func (b *Bus) forget(id NodeID, saidGoodbye bool) {
	t := &b.peers
	t.mu.Lock()
	gone := t.nodes[id]
	name := gone.name
	if gone.release < release && !saidGoodbye {
		t.silentFirstRelease[name] = time.Now()
	}
	if delete(t.nodes, id); !saidGoodbye {
		t.noteSilence(gone)
	}
	var awaiting []*asked
	for _, q := range t.questions {
		awaiting = append(awaiting, q)
	}
	t.mu.Unlock()
	if saidGoodbye {
		b.log.Info("a node has shut down", "node", name)
		for _, q := range awaiting {
			b.stopAwaiting(q, id)
		}
	} else {
		b.log.Warn("a node has fallen silent", "node", name)
	}
	b.handler.NodeLeft(id)
}
