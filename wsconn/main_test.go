package wsconn_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// peer is the server's side of a test connection. It echoes, unless told otherwise.
type peer struct {
	conn       *wsconn.Conn
	onMessage  func(payload []byte)
	onTimer    func()
	onShutdown func()
	closed     chan wsconn.Code
	ended      bool
	late       *atomic.Int32 // counts events after OnClose
}

func (p *peer) event() {
	if p.ended {
		p.late.Add(1)
	}
}

func (p *peer) OnMessage(kind wsconn.Kind, payload []byte) {
	if p.event(); p.onMessage != nil {
		p.onMessage(payload)
	} else {
		p.conn.Send(kind, payload)
	}
}

func (p *peer) OnTimer() {
	p.event()
	p.onTimer()
}

func (p *peer) OnShutdown() {
	if p.event(); p.onShutdown != nil {
		p.onShutdown()
	}
	p.conn.Close(wsconn.GoingAway, "")
}

func (p *peer) OnClose(code wsconn.Code) {
	if p.event(); !p.ended {
		p.ended = true
		p.closed <- code
	}
}

// do runs task on p's loop and waits for it.
func (p *peer) do(t *testing.T, task func()) {
	t.Helper()
	done := make(chan struct{})
	p.conn.Transport().Loop().Post(func() {
		defer close(done)
		task()
	})
	testkit.Receive(t, "a task on the loop", done)
}

func (p *peer) expectClose(t *testing.T, want wsconn.Code) {
	t.Helper()
	if got := testkit.Receive(t, "OnClose", p.closed); got != want {
		t.Fatalf("OnClose got %d, want %d", got, want)
	}
}

// rig is a server with one loop. When its test ends, it requires that each
// handler had one OnClose, and nothing after it.
type rig struct {
	wsconn.Options
	model       poller.Model
	maxBuffered int64
	// opened runs inside Options.Open.
	opened func(*peer, wsconn.Request)
	// wrap stands between the transport and wsconn.
	wrap func(poller.Handler) poller.Handler

	server  *poller.Server
	address string
	peers   chan *peer
	causes  chan string // from OnRefusal and OnLimit
}

func (r rig) start(t *testing.T) *rig {
	t.Helper()
	var all []*peer
	var late atomic.Int32
	r.peers = make(chan *peer, 4096)
	r.causes = make(chan string, 4096)
	r.OnRefusal = func(cause string) { r.causes <- "refusal: " + cause }
	r.OnLimit = func(cause string) { r.causes <- "limit: " + cause }
	r.Open = func(conn *wsconn.Conn, request wsconn.Request) wsconn.Handler {
		p := &peer{conn: conn, closed: make(chan wsconn.Code, 1), late: &late}
		if r.opened != nil {
			r.opened(p, request)
		}
		all = append(all, p)
		r.peers <- p
		return p
	}
	var err error
	r.server, err = poller.New(poller.Options{Model: r.model, Loops: 1, Workers: 1, MaxBuffered: r.maxBuffered, Logger: slog.New(slog.DiscardHandler)})
	testkit.Check(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
		defer cancel()
		testkit.Check(t, r.server.Shutdown(ctx))
		for i, p := range all {
			if !p.ended {
				t.Errorf("connection %d never had OnClose", i)
			}
		}
		if n := late.Load(); n > 0 {
			t.Errorf("%d events came after OnClose", n)
		}
	})
	accept := wsconn.Accept(r.Options)
	address, err := r.server.Listen("127.0.0.1:0", func(c *poller.Conn) poller.Handler {
		if r.wrap != nil {
			return r.wrap(accept(c))
		}
		return accept(c)
	})
	testkit.Check(t, err)
	r.address = address.String()
	return &r
}

func (r *rig) dial(t *testing.T) (*testkit.RawClient, *peer) {
	t.Helper()
	return testkit.DialWebSocket(t, r.address, "/"), testkit.Receive(t, "Open", r.peers)
}

// expectCause requires that this, and no other, has been reported since the last call.
func (r *rig) expectCause(t *testing.T, want string) {
	t.Helper()
	got := testkit.Receive(t, want, r.causes)
	testkit.Eventually(t, "the connections to end", func() bool { return r.server.Stats().Sockets == 0 })
	if got != want || len(r.causes) > 0 {
		t.Fatalf("got %q and %d more, want %q", got, len(r.causes), want)
	}
}

func expectEcho(t *testing.T, c *testkit.RawClient) {
	t.Helper()
	c.Send(testkit.Text("still here"))
	c.Expect(testkit.Text("still here"))
}
