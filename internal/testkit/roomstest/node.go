// Package roomstest runs a hub in the test's process, on a real bus and real
// loops. It uses only the names that rooms, bus and poller export, as another
// program would. Methods that can fail the test are for the test's goroutine.
package roomstest

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
)

// MaxData is the most that a message may hold.
const MaxData = 256 << 10

// Node is a hub with two loops. Rooms whose names start with "live" have no
// history, and those that start with "hidden" no presence.
type Node struct {
	Hub    *rooms.Hub
	Bus    *bus.Bus
	Server *poller.Server

	t       testing.TB
	address string
	openers chan func(*poller.Conn) poller.Handler // for the connection that is being dialled
}

func policy(room string) rooms.Policy {
	return rooms.Policy{History: !strings.HasPrefix(room, "live"), Presence: !strings.HasPrefix(room, "hidden")}
}

// Start returns a standalone node named "a". It is prepared, and stops when the test ends.
func Start(t testing.TB, changes ...func(*rooms.Options)) *Node {
	t.Helper()
	return StartOn(t, "", "a", changes...)
}

// StartOn is Start for a node on an external NATS.
func StartOn(t testing.TB, natsURL, name string, changes ...func(*rooms.Options)) *Node {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	b, err := bus.Open(bus.Options{
		Namespace: "test", NodeName: name, DataDir: t.TempDir(), External: bus.External{URL: natsURL},
		History: bus.History{Size: 1000, TTL: time.Hour, MaxBytes: 256 << 20}, MaxData: MaxData, Logger: log,
	})
	testkit.Check(t, err)
	t.Cleanup(b.Close)
	server, err := poller.New(poller.Options{Loops: 2, Logger: log})
	testkit.Check(t, err)
	opts := rooms.Options{Bus: b, Server: server, Policy: policy, MaxData: MaxData, MaxQueue: 1 << 20, MaxRooms: 10, Logger: log}
	for _, change := range changes {
		change(&opts)
	}
	n := &Node{Hub: rooms.New(opts), Bus: b, Server: server, t: t, openers: make(chan func(*poller.Conn) poller.Handler, 1)}
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = server.Shutdown(ended) // it resets the connections
		n.Hub.Close()
	})
	testkit.Check(t, n.Hub.Prepare(Context(t)))
	address, err := server.Listen("127.0.0.1:0", func(conn *poller.Conn) poller.Handler { return (<-n.openers)(conn) })
	testkit.Check(t, err)
	n.address = address.String()
	return n
}

// Dial connects to the node, and returns once open has made the connection's handler.
func (n *Node) Dial(open func(*poller.Conn) poller.Handler) net.Conn {
	n.t.Helper()
	opened := make(chan struct{})
	n.openers <- func(conn *poller.Conn) poller.Handler {
		defer close(opened)
		return open(conn)
	}
	peer, err := net.Dial("tcp", n.address)
	testkit.Check(n.t, err)
	n.t.Cleanup(func() { _ = peer.Close() })
	testkit.Receive(n.t, "the connection to open", opened)
	return peer
}

// Context ends after [testkit.Patience], or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// Publish sends a message as the backend, and returns its cursor.
func (n *Node) Publish(room, data string) string {
	n.t.Helper()
	cursor, err := n.Hub.Publish(Context(n.t), rooms.Publication{Room: room, Data: []byte(data)})
	testkit.Check(n.t, err)
	return cursor
}

// Block keeps a loop busy until release is called or the test ends.
func (n *Node) Block(loop int) (release func()) {
	n.t.Helper()
	blocked, released := make(chan struct{}), make(chan struct{})
	n.Server.Loops()[loop].Post(func() {
		close(blocked)
		<-released
	})
	release = sync.OnceFunc(func() { close(released) })
	n.t.Cleanup(release)
	testkit.Receive(n.t, "the loop to block", blocked)
	return release
}
