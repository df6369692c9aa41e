package poller_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

const (
	// flood is more than the kernel buffers for a connection made by dial.
	flood = 8 << 20
	// never is a timer or linger that no passing test sees the end of.
	never = time.Hour
	// aWhile is how long a test watches for something that must not happen.
	aWhile = 60 * time.Millisecond
)

// noise is shared and must not be changed. No part of it equals another, so a
// byte that is lost, doubled or moved shows.
var noise = sync.OnceValue(func() []byte {
	p := make([]byte, flood)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
})

// rig is a listening server whose connections a test scripts one by one.
type rig struct {
	*poller.Server
	t       *testing.T
	address string
	log     *logBook
	scripts chan func(*poller.Conn) poller.Handler // for the next connection; without one it echoes
}

// eachRig runs test on every model, with one loop, so that connections are neighbours.
func eachRig(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	eachRigWith(t, poller.Options{Loops: 1}, test)
}

func eachRigWith(t *testing.T, opts poller.Options, test func(t *testing.T, r *rig)) {
	t.Helper()
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		opts.Model = model
		test(t, newRig(t, opts, "127.0.0.1:0"))
	})
}

func newRig(t *testing.T, opts poller.Options, address string) *rig {
	t.Helper()
	r := newIdleRig(t, opts)
	r.listen(address)
	return r
}

func newIdleRig(t *testing.T, opts poller.Options) *rig {
	t.Helper()
	r := &rig{t: t, log: new(logBook), scripts: make(chan func(*poller.Conn) poller.Handler, 1)}
	opts.Logger = slog.New(slog.NewTextHandler(r.log, nil))
	if opts.StuckAfter == 0 {
		opts.StuckAfter = never // the watchdog's probes would cover up a lost wake-up
	}
	var err error
	r.Server, err = poller.New(opts)
	testkit.Check(t, err)
	t.Cleanup(func() {
		_ = testkit.Receive(t, "the shutdown", r.shutdown(expired()))
		if log := r.log.String(); strings.Contains(log, "runtime error") {
			t.Errorf("the log has a runtime error:\n%s", log)
		}
	})
	return r
}

func (r *rig) listen(address string) {
	r.t.Helper()
	bound, err := r.Listen(address, func(c *poller.Conn) poller.Handler {
		select {
		case script := <-r.scripts:
			return script(c)
		default:
			return newPeer(r.t, c)
		}
	})
	testkit.Check(r.t, err)
	r.address = bound.String()
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (r *rig) shutdown(ctx context.Context) <-chan error {
	result := make(chan error, 1)
	go func() { result <- r.Shutdown(ctx) }()
	return result
}

// dial connects with small buffers on the client's side, and a deadline.
func (r *rig) dial() *net.TCPConn {
	r.t.Helper()
	conn, err := net.DialTimeout("tcp", r.address, testkit.Patience)
	testkit.Check(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	client := conn.(*net.TCPConn)
	testkit.Check(r.t, errors.Join(
		client.SetDeadline(time.Now().Add(testkit.Patience)),
		client.SetReadBuffer(256<<10),
		client.SetWriteBuffer(256<<10),
	))
	return client
}

// connect returns both ends of a new connection. setup, if any, runs when it opens.
func (r *rig) connect(setup func(*peer)) (*net.TCPConn, *peer) {
	r.t.Helper()
	opened := make(chan *peer, 1)
	r.scripts <- func(c *poller.Conn) poller.Handler {
		p := newPeer(r.t, c)
		if setup != nil {
			setup(p)
		}
		opened <- p
		return p
	}
	client := r.dial()
	return client, testkit.Receive(r.t, "the connection to open", opened)
}

func (r *rig) connections() (total int) {
	for _, l := range r.Loops() {
		total += l.Load().Connections
	}
	return total
}

func (r *rig) awaitConnections(want int) {
	r.t.Helper()
	testkit.Eventually(r.t, "the number of connections to settle", func() bool { return r.connections() == want })
}

// peer is the server's end of a connection. It echoes and closes on shutdown
// unless told otherwise, and fails the test if it is called after OnClose.
type peer struct {
	*poller.Conn
	t          *testing.T
	onData     func([]byte) int
	onTimer    func()
	onShutdown func()
	onClose    func()
	closed     chan error
	over       bool
}

func newPeer(t *testing.T, c *poller.Conn) *peer {
	p := &peer{Conn: c, t: t, closed: make(chan error, 1), onClose: func() {}}
	p.onData = p.echo
	p.onTimer = func() { t.Error("OnTimer was called without a timer") }
	p.onShutdown = func() { c.Close(never) }
	return p
}

func (p *peer) echo(data []byte) int {
	p.Send(bytes.Clone(data))
	return len(data)
}

func (p *peer) say(text string) { p.Send([]byte(text)) }

func (p *peer) alive(method string) {
	if p.over {
		p.t.Errorf("%s was called after OnClose", method)
	}
}

func (p *peer) OnData(data []byte) int { p.alive("OnData"); return p.onData(data) }
func (p *peer) OnTimer()               { p.alive("OnTimer"); p.onTimer() }
func (p *peer) OnShutdown()            { p.alive("OnShutdown"); p.onShutdown() }

func (p *peer) OnClose(err error) {
	p.alive("OnClose")
	p.over = true
	p.closed <- err
	p.onClose()
}

// do runs task on p's loop and waits for it.
func (p *peer) do(task func()) {
	p.t.Helper()
	ask(p, func() bool { task(); return true })
}

func ask[T any](p *peer, question func() T) T {
	p.t.Helper()
	answer := make(chan T, 1)
	p.Loop().Post(func() { answer <- question() })
	return testkit.Receive(p.t, "the loop to run a task", answer)
}

func (p *peer) await(what string, holds func() bool) {
	p.t.Helper()
	testkit.Eventually(p.t, what, func() bool { return ask(p, holds) })
}

// stall queues all of noise, and waits until the kernel refuses some.
func (p *peer) stall() {
	p.t.Helper()
	p.do(func() { p.Send(noise()) })
	p.await("the output to stall", p.Stalled)
}

// expectClose waits for OnClose, whose error must be one of wanted.
func (p *peer) expectClose(wanted ...error) {
	p.t.Helper()
	got := testkit.Receive(p.t, "OnClose", p.closed)
	for _, want := range wanted {
		if errors.Is(got, want) {
			return
		}
	}
	p.t.Fatalf("OnClose(%v), want one of %v", got, wanted)
}

func write(t *testing.T, client net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(client, text)
	testkit.Check(t, err)
}

func expect[T string | []byte](t *testing.T, client net.Conn, want T) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(client, got); err != nil {
		t.Fatalf("read %d of %d bytes: %v", n, len(want), err)
	}
	if !bytes.Equal(got, []byte(want)) {
		t.Fatalf("read %d wrong bytes: %.40q, want %.40q", len(got), got, want)
	}
}

func expectEcho(t *testing.T, client net.Conn) {
	t.Helper()
	write(t, client, "ping")
	expect(t, client, "ping")
}

func expectEOF(t *testing.T, client net.Conn) {
	t.Helper()
	if n, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("read %d bytes and %v, want EOF", n, err)
	}
}

// expectReset skips whatever arrived before the reset.
func expectReset(t *testing.T, client net.Conn) {
	t.Helper()
	if n, err := io.Copy(io.Discard, client); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("read %d bytes and %v, want a reset", n, err)
	}
}

func reset(t *testing.T, client *net.TCPConn) {
	t.Helper()
	testkit.Check(t, errors.Join(client.SetLinger(0), client.Close()))
}

func expectNothing[T any](t *testing.T, what string, from <-chan T) {
	t.Helper()
	select {
	case value := <-from:
		t.Fatalf("unexpected %s: %v", what, value)
	case <-time.After(aWhile):
	}
}

// newGate returns a channel to wait on and the function that opens it, which
// the end of the test also does.
func newGate(t *testing.T) (gate <-chan struct{}, open func()) {
	c := make(chan struct{})
	open = sync.OnceFunc(func() { close(c) })
	t.Cleanup(open)
	return c, open
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) count(phrase string) int { return strings.Count(b.String(), phrase) }
