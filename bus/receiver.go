package bus

import (
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// readAhead is how much is read from NATS before waiting for the receiver.
	// Twice that, in the smallest messages, fits the inbox, so nats.go never has
	// to drop one. The backlog stays with the server, which ends the connection
	// if it grows too long.
	readAhead = 256 << 10
	inboxSize = 32 << 10
)

// receiver is the one goroutine that all subscriptions feed, so that a room
// costs none.
type receiver struct {
	inbox chan *nats.Msg
	tasks *flow.Queue[func()] // each runs after the messages that came before it

	routesMu sync.Mutex
	routes   map[string]*Subscription // by subject

	missPending atomic.Bool
	misses      atomic.Uint64
	complained  time.Time // about an unreadable record

	// See reviewWildcard.
	allRooms      bool
	allRoomsUntil time.Time
}

func newReceiver() receiver {
	return receiver{inbox: make(chan *nats.Msg, inboxSize), tasks: flow.NewQueue[func()](), routes: map[string]*Subscription{}}
}

// Subscribe has receive called with a room's stored messages, and with those
// that other nodes broadcast. If it waits, so does the whole bus. The
// subscription is certain to hold after a [Bus.Sync]. A room has one at a time.
func (b *Bus) Subscribe(room string, receive func(Message)) *Subscription {
	return b.subscribe(b.subjects.Room(room), func(msg *nats.Msg) error {
		m, isMessage, err := store.DecodeLive(msg)
		if isMessage {
			receive(m)
		}
		return err
	})
}

// SubscribePresence has receive called with other nodes' [Bus.Announce].
func (b *Bus) SubscribePresence(room string, receive func(from NodeID, change []byte)) *Subscription {
	return b.subscribe(b.subjects.Presence(room), func(msg *nats.Msg) error {
		r, err := store.DecodeRecord(msg.Data)
		if from := NodeID(r.Numbers[0]); err == nil && b.peers.knows(from) {
			receive(from, r.Body)
		}
		return err
	})
}

// maxAnnouncements bounds those that wait for the sender, each charged its bytes and announcementCharge.
const maxAnnouncements, announcementCharge = 8 << 20, 256

// Announce tells the nodes that follow a room's presence of a change. If too many
// are waiting to be sent, it drops this one and skips a heartbeat's number, which
// has the other nodes load their presence again.
func (b *Bus) Announce(room string, change []byte) {
	if b.announcing.Load() >= maxAnnouncements {
		b.peers.skipBeat()
		return
	}
	subject, payload := b.subjects.Presence(room), store.Record{Kind: store.KindPresence, Numbers: [3]uint64{uint64(b.id)}, Body: change}.Encode()
	charge := int64(len(subject) + len(payload) + announcementCharge)
	b.announcing.Add(charge)
	b.outbound.Put(func() {
		_ = b.live.Publish(subject, payload)
		b.announcing.Add(-charge)
	})
}

func (b *Bus) receive() {
	handle := func(msg *nats.Msg) {
		defer b.contain()
		if number, isAck := strings.CutPrefix(msg.Subject, b.ackPrefix); isAck {
			b.store.ApplyAck(number, msg)
		} else {
			b.route(msg)
		}
	}
	drain := func() {
		for range len(b.inbox) {
			handle(<-b.inbox)
		}
	}
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	var tasks []func()
	for {
		select {
		case msg := <-b.inbox:
			handle(msg)
			drain()
		case <-b.tasks.Ready():
			tasks = b.tasks.Take(tasks)
			drain()
			for _, task := range tasks {
				b.runTask(task)
			}
		case <-ticker.C:
			drain()
			b.runTask(b.expirePeers)
			b.reviewWildcard()
			b.unstored.Resize(0)
		case <-b.ctx.Done():
			return
		}
	}
}

func (b *Bus) runTask(task func()) {
	defer b.contain()
	task()
}

// contain must be deferred. What panicked may have been a message.
func (b *Bus) contain() {
	if cause := recover(); cause != nil {
		b.log.Error("recovered from a panic on the bus", "cause", cause, "stack", string(debug.Stack()))
		b.reportMiss()
	}
}

// route gives a message to the store's follower if it came by a wildcard, and to its subject's subscription.
func (b *Bus) route(msg *nats.Msg) {
	var err error
	subject, isLive := msg.Subject, strings.HasPrefix(msg.Subject, b.subjects.Live())
	if isLive && b.store.TakeLiveSlot(msg) {
		return
	}
	if isLive || msg.Sub.Subject != subject && strings.HasPrefix(subject, b.subjects.Room("")) {
		var room string
		room, err = b.store.TakeLive(msg)
		subject = b.subjects.Room(room)
	}
	b.routesMu.Lock()
	s := b.routes[subject]
	b.routesMu.Unlock()
	if s != nil && (isLive || s.wants(msg)) {
		err = s.take(msg)
	}
	if err != nil {
		b.reportMiss()
		if time.Since(b.complained) > time.Minute {
			b.complained = time.Now()
			b.log.Error("cannot read what another node sent", "cause", err)
		}
	}
}

// reportMiss has Handler.Missed called, once for all reports that come together.
// If the link is down, its return makes a new report.
func (b *Bus) reportMiss() {
	if b.missPending.Swap(true) {
		return
	}
	b.Sync(func(_ []string, err error) {
		b.missPending.Store(false)
		switch {
		case err == nil:
			b.misses.Add(1)
			b.handler.Missed()
		case b.connected.Load():
			b.reportMiss()
		}
	})
}

// pacedConn keeps nats.go's reader from running far ahead of the receiver.
type pacedConn struct {
	net.Conn
	bus      *Bus
	unpaced  int
	caughtUp chan struct{} // closed once the receiver has passed the previous stretch
	closed   chan struct{}
	closing  sync.Once
}

func (b *Bus) pace(conn net.Conn) net.Conn {
	b.dials.Add(1)
	return &pacedConn{Conn: conn, bus: b, closed: make(chan struct{})}
}

func (c *pacedConn) Read(p []byte) (int, error) {
	if c.unpaced >= readAhead {
		if c.caughtUp != nil {
			select {
			case <-c.caughtUp:
			case <-c.closed:
			}
		}
		caughtUp := make(chan struct{})
		c.bus.tasks.Put(func() { close(caughtUp) })
		c.unpaced, c.caughtUp = 0, caughtUp
	}
	n, err := c.Conn.Read(p)
	c.unpaced += n
	return n, err
}

func (c *pacedConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
