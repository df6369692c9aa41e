package wsconn_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

const (
	// brief is for a timeout that a test waits out.
	brief = 40 * time.Millisecond
	// ample is for one that a test must beat, on a busy machine too.
	ample = 600 * time.Millisecond
)

var (
	ping = testkit.Frame{Op: testkit.OpPing}
	pong = testkit.Frame{Op: testkit.OpPong}
)

// outlast returns after d has passed on p's loop, and its timers have had their turn.
func (p *peer) outlast(t *testing.T, d time.Duration) {
	t.Helper()
	fired := make(chan struct{})
	p.do(t, func() {
		p.onTimer = func() { close(fired) }
		p.conn.SetTimer(d)
	})
	testkit.Receive(t, "OnTimer", fired)
}

func TestHeartbeatFindsADeadPeer(t *testing.T) {
	t.Parallel()
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		began := time.Now()
		r := rig{model: model, Options: wsconn.Options{Heartbeat: brief, TimeoutCode: 4009}}.start(t)
		c, p := r.dial(t)
		c.Expect(ping)
		c.ExpectClose(4009)
		r.expectCause(t, "limit: ping_timeout")
		p.expectClose(t, 4009)
		if took := time.Since(began); took < 2*brief {
			t.Errorf("closed after %v, before the peer's time was up", took)
		}
	})
}

func TestHeartbeatFindsADeadPeerThatIsBeingSentTo(t *testing.T) {
	t.Parallel()
	c, _ := rig{Options: wsconn.Options{Heartbeat: brief}, opened: func(p *peer, _ wsconn.Request) {
		p.onTimer = func() {
			p.conn.Send(wsconn.Text, []byte("news"))
			p.conn.SetTimer(0)
		}
		p.conn.SetTimer(0)
	}}.start(t).dial(t)
	if _, reason := c.SkipToClose(1008); !strings.Contains(reason, "ping") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestHeartbeatCallsAStalledPeerSlow(t *testing.T) {
	t.Parallel()
	r := rig{
		Options: wsconn.Options{Heartbeat: ample / 2, MaxQueue: 64 << 20, SlowCode: 4008},
		opened:  func(p *peer, _ wsconn.Request) { p.conn.Send(wsconn.Binary, make([]byte, 16<<20)) },
	}.start(t)
	c, p := r.dial(t)
	p.expectClose(t, 4008)
	testkit.Check(t, c.Conn.Close())
	r.expectCause(t, "limit: stalled")
}

func TestHeartbeatSparesALivePeer(t *testing.T) {
	t.Parallel()
	c, _ := rig{Options: wsconn.Options{Heartbeat: ample}}.start(t).dial(t)
	for range 2 {
		c.Expect(ping)
		c.Send(pong)
	}
	expectEcho(t, c)
}

func TestTimeoutsSpareAPausedPeer(t *testing.T) {
	t.Parallel()
	r := rig{Options: wsconn.Options{Heartbeat: ample, MessageTimeout: ample}}.start(t)
	c, p := r.dial(t)
	c.Send(testkit.Frame{Op: testkit.OpText, More: true, Payload: []byte("a")}, ping)
	c.Expect(pong)
	p.do(t, p.conn.Transport().Pause)
	c.Send(testkit.Frame{Payload: []byte("b")})
	p.outlast(t, 2*ample+brief)
	p.do(t, p.conn.Transport().Resume)
	c.Expect(testkit.Text("ab"))
}

func TestBeatFillsOnlySilence(t *testing.T) {
	t.Parallel()
	c, p := rig{Options: wsconn.Options{Heartbeat: ample, Beat: []byte("beat")}}.start(t).dial(t)
	p.outlast(t, ample/4)
	lastMessage := time.Now()
	expectEcho(t, c)
	for beats := 1; beats <= 2; {
		switch f := c.Read(); {
		case f.Op == testkit.OpPing:
			c.Send(pong)
		case f.Op != testkit.OpText || string(f.Payload) != "beat":
			t.Fatalf("got %v, want a beat", f)
		case time.Since(lastMessage) < time.Duration(beats)*ample-brief:
			t.Fatalf("beat %d came %v after a message", beats, time.Since(lastMessage))
		default:
			beats++
		}
	}
}

func TestMessageTimeout(t *testing.T) {
	t.Parallel()
	r := rig{Options: wsconn.Options{MessageTimeout: brief, Heartbeat: time.Hour, TimeoutCode: 4009}}.start(t)
	first := testkit.Frame{Op: testkit.OpText, More: true}
	for name, wire := range map[string][]byte{
		"half a header":        testkit.Encode(testkit.Text("hello"))[:1],
		"half a payload":       testkit.Encode(testkit.Text("hello"))[:8],
		"half a control frame": testkit.Encode(testkit.Close(1000, "bye"))[:8],
		"a first fragment":     testkit.Encode(first),
	} {
		t.Run(name, func(t *testing.T) {
			c, p := r.dial(t)
			c.Write(wire)
			c.ExpectClose(4009)
			r.expectCause(t, "limit: message_timeout")
			p.expectClose(t, 4009)
		})
	}
	t.Run("endless fragments and pings", func(t *testing.T) {
		c, p := r.dial(t)
		c.Send(first, ping)
		for deadline := time.Now().Add(testkit.Patience); c.Read().Op == testkit.OpPong; {
			if time.Now().After(deadline) {
				t.Fatal("the message was never timed out")
			}
			c.Send(testkit.Frame{More: true}, ping)
		}
		p.expectClose(t, 4009)
		testkit.Check(t, c.Conn.Close())
		r.expectCause(t, "limit: message_timeout")
	})
}

func TestMessageTimeoutIsForEachMessage(t *testing.T) {
	t.Parallel()
	c, p := rig{Options: wsconn.Options{MessageTimeout: ample}}.start(t).dial(t)
	message := testkit.Text("hello")
	wire := testkit.Encode(message)
	// Some message is always unfinished, for longer than the timeout in all.
	c.Write(wire[:8])
	for began, cut := time.Now(), 8; time.Since(began) < ample+2*brief; cut = 9 - cut {
		c.Write(append(wire[cut:len(wire):len(wire)], wire[:9-cut]...))
		c.Expect(message)
		p.outlast(t, brief)
	}
}

func TestMessageTimeoutEndsWithTheMessage(t *testing.T) {
	t.Parallel()
	c, p := rig{Options: wsconn.Options{MessageTimeout: ample}}.start(t).dial(t)
	message := testkit.Text("hello")
	wire := testkit.Encode(message)
	c.Write(append(testkit.Encode(ping), wire[:1]...))
	c.Expect(pong)
	c.Write(wire[1:])
	c.Expect(message)
	p.outlast(t, ample+brief)
	expectEcho(t, c)
}

func TestHandlersTimer(t *testing.T) {
	t.Parallel()
	r := rig{}.start(t)
	c, p := r.dial(t)
	var setAt time.Duration
	now := p.conn.Transport().Loop().Now
	p.do(t, func() {
		p.onTimer = func() {
			if waited := now() - setAt; waited < brief {
				t.Errorf("fired after %v, want %v", waited, brief)
			}
			p.conn.Send(wsconn.Text, []byte("fired"))
		}
		setAt = now()
		p.conn.SetTimer(time.Hour)
		p.conn.SetTimer(0)
		p.conn.SetTimer(brief)
	})
	c.Expect(testkit.Text("fired"))

	// A neighbour's timer shows when this one would have fired.
	_, neighbour := r.dial(t)
	for _, setting := range []func(){
		func() {}, // it fires only once
		func() { p.conn.SetTimer(0); p.conn.StopTimer() },
		func() { p.conn.SetTimer(math.MaxInt64) },
	} {
		p.do(t, setting)
		neighbour.outlast(t, 2*brief)
		expectEcho(t, c)
	}
}

func TestExtremeOptions(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]int64{"largest": math.MaxInt64, "negative": -1} {
		t.Run(name, func(t *testing.T) {
			size, d := int(min(value, math.MaxInt)), time.Duration(value)
			c, p := rig{Options: wsconn.Options{
				MaxMessage: size, MaxQueue: size, HandshakeTimeout: d, MessageTimeout: d, Heartbeat: d, Beat: []byte("beat"),
			}}.start(t).dial(t)
			c.Send(testkit.Frame{Op: testkit.OpText, More: true, Payload: []byte("a")}, ping)
			c.Expect(pong)
			p.outlast(t, brief)
			c.Send(testkit.Frame{Payload: []byte("b")})
			c.Expect(testkit.Text("ab"))
		})
	}
}
