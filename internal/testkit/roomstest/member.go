package roomstest

import (
	"bytes"
	"encoding/json"
	"net"
	"sync"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
)

// Event is what a member was told. Data lacks its trailing spaces, so that tests can pad with them.
type Event struct {
	Kind                             rooms.Kind
	Room, User, Cursor, Reason, Data string
}

var encoder = &rooms.Encoder{Encode: func(e *rooms.Event) []byte {
	line, _ := json.Marshal(Event{e.Kind, e.Room, e.User, e.Cursor, e.Reason, string(bytes.TrimRight(e.Data, " "))}) // strings cannot fail
	return append(line, '\n')
}}

// Member is a client on a real connection. Its events go to a list, not to the socket.
type Member struct {
	Client *rooms.Client
	Conn   *poller.Conn
	// Peer is the other end of Conn.
	Peer net.Conn
	// Dismissed receives the first dismissal.
	Dismissed chan rooms.Dismissal

	node   *Node
	mu     sync.Mutex
	events []Event
}

// connection has the methods that the poller and the hub call.
type connection struct{ *Member }

func (connection) OnData(p []byte) int { return len(p) }
func (connection) OnTimer()            {}
func (connection) OnShutdown()         {}
func (connection) Address() string     { return "here" }
func (connection) Stalled() bool       { return false }

func (c connection) OnClose(error) {
	if c.Client != nil {
		c.Client.Close()
	}
}

func (c connection) Dismiss(why rooms.Dismissal) {
	if len(c.Dismissed) == 0 {
		c.Dismissed <- why
	}
}

func (c connection) Deliver(lines []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range bytes.Lines(lines) {
		var e Event
		if err := json.Unmarshal(line, &e); err != nil {
			c.node.t.Errorf("a member got %q: %v", line, err)
		} else if e.Kind != rooms.Mark {
			c.events = append(c.events, e)
		}
	}
}

// TryConnect signs somebody in on a loop. No loop may be blocked.
func (n *Node) TryConnect(loop int, who rooms.Identity) (m *Member, err error) {
	n.t.Helper()
	// A connection goes to the loop that has the fewest, so the wanted one comes up in the end.
	for m == nil || m.Conn.Loop().Index() != loop {
		m = &Member{Dismissed: make(chan rooms.Dismissal, 1), node: n}
		m.Peer = n.Dial(func(conn *poller.Conn) poller.Handler {
			m.Conn = conn
			return connection{m}
		})
	}
	m.Do(func() {
		m.Client, err = n.Hub.Connect(rooms.Arrival{Who: who, Conn: m.Conn, Member: connection{m}, Encoder: encoder, Sink: connection{m}})
	})
	return m, err
}

// Connect signs a user in on a loop, and joins some rooms.
func (n *Node) Connect(loop int, user string, joined ...string) *Member {
	n.t.Helper()
	m, err := n.TryConnect(loop, rooms.Identity{User: user})
	testkit.Check(n.t, err)
	for _, room := range joined {
		m.Join(rooms.Join{Room: room})
	}
	return m
}

// Do runs a task on the member's loop, and waits for it.
func (m *Member) Do(task func()) {
	m.node.t.Helper()
	done := make(chan struct{})
	m.Conn.Loop().Post(func() {
		task()
		close(done)
	})
	testkit.Receive(m.node.t, "a task to run", done)
}

// Begin calls a method of the member's client, and returns a function that waits for its answer.
func Begin[Q, A any](m *Member, method func(*rooms.Client, Q, func(A, error)), request Q) (await func() (A, error)) {
	m.node.t.Helper()
	var answer A
	answered := make(chan error, 1)
	m.Do(func() {
		method(m.Client, request, func(a A, err error) {
			answer = a
			answered <- err
		})
	})
	return func() (A, error) {
		m.node.t.Helper()
		err := testkit.Receive(m.node.t, "an answer", answered)
		return answer, err
	}
}

// Call is [Begin] that waits.
func Call[Q, A any](m *Member, method func(*rooms.Client, Q, func(A, error)), request Q) (A, error) {
	m.node.t.Helper()
	return Begin(m, method, request)()
}

// Join must succeed.
func (m *Member) Join(join rooms.Join) rooms.Seat {
	m.node.t.Helper()
	seat, err := Call(m, (*rooms.Client).Join, join)
	testkit.Check(m.node.t, err)
	return seat
}

// Next waits for the oldest event that has not been taken. Marks are left out.
func (m *Member) Next() (e Event) {
	m.node.t.Helper()
	testkit.Eventually(m.node.t, "an event", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.events) == 0 {
			return false
		}
		e, m.events = m.events[0], m.events[1:]
		return true
	})
	return e
}

// Expect is Next for an event that must be of a kind.
func (m *Member) Expect(kind rooms.Kind) Event {
	m.node.t.Helper()
	e := m.Next()
	if e.Kind != kind {
		m.node.t.Fatalf("got %+v, want kind %d", e, kind)
	}
	return e
}

// ExpectData is Next for messages, which must have some data.
func (m *Member) ExpectData(data ...string) {
	m.node.t.Helper()
	for _, want := range data {
		testkit.Equal(m.node.t, "a message", m.Expect(rooms.Message).Data, want)
	}
}

// ExpectNothing fails the test if an event is waiting on the member's loop or in its list.
func (m *Member) ExpectNothing() {
	m.node.t.Helper()
	m.Do(m.Client.Flush)
	m.mu.Lock()
	defer m.mu.Unlock()
	testkit.Equal(m.node.t, "events", m.events, nil)
}
