package wsconn_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

func TestTextOnly(t *testing.T) {
	r := rig{Options: wsconn.Options{TextOnly: true}}.start(t)
	for _, more := range []bool{false, true} {
		c, p := r.dial(t)
		expectEcho(t, c)
		c.Send(testkit.Frame{Op: testkit.OpBinary, More: more})
		c.ExpectClose(1003)
		p.expectClose(t, wsconn.UnsupportedData)
	}
}

func TestOnCloseGetsTheFirstCode(t *testing.T) {
	type client = *testkit.RawClient
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, Options: wsconn.Options{MaxMessage: 10}}.start(t)
		for name, test := range map[string]struct {
			end  func(client)
			want wsconn.Code
		}{
			"close frame":  {func(c client) { c.Send(testkit.Close(4000, ""), testkit.Close(4001, "")) }, 4000},
			"no code":      {func(c client) { c.Send(testkit.Frame{Op: testkit.OpClose}) }, wsconn.NoStatus},
			"broken frame": {func(c client) { c.Send(testkit.Frame{Op: 3}, testkit.Text("late")) }, wsconn.ProtocolError},
			"invalid text": {func(c client) { c.Send(testkit.Text("\xff")) }, wsconn.InvalidPayload},
			"too big":      {func(c client) { c.Send(testkit.Text("12345678901")) }, wsconn.MessageTooBig},
			"FIN":          {func(c client) { _ = c.Conn.Close() }, wsconn.Abnormal},
			"reset":        {func(c client) { _, _ = c.Conn.SetLinger(0), c.Conn.Close() }, wsconn.Abnormal},
			"FIN in a frame": {func(c client) {
				c.Send(testkit.Frame{Op: testkit.OpText, Announce: 5})
				_ = c.Conn.Close()
			}, wsconn.Abnormal},
		} {
			t.Run(name, func(t *testing.T) {
				c, p := r.dial(t)
				test.end(c)
				p.expectClose(t, test.want)
			})
		}
	})
}

func TestCloseByTheHandler(t *testing.T) {
	c, p := rig{opened: func(p *peer, _ wsconn.Request) {
		p.onMessage = func(payload []byte) {
			p.conn.Send(wsconn.Text, payload)
			p.conn.Close(4000, "first")
			p.conn.Close(4001, "second")
			p.conn.Send(wsconn.Text, []byte("too late"))
			p.conn.SetTimer(0)
			if p.ended {
				t.Error("OnClose was called from inside Close")
			}
		}
	}}.start(t).dial(t)
	c.Send(testkit.Text("one"), testkit.Text("two"), testkit.Close(1000, ""))
	p.expectClose(t, 4000) // before the peer has hung up
	c.Expect(testkit.Text("one"))
	if reason := c.ExpectClose(4000); reason != "first" {
		t.Errorf("the reason is %q", reason)
	}
}

func TestCloseInsideOpenSendsAValidFrame(t *testing.T) {
	for _, test := range []struct {
		code         wsconn.Code
		reason, want string
		onWire       int
	}{
		{4000, strings.Repeat("x", 200), strings.Repeat("x", 123), 4000},
		{4000, "x" + strings.Repeat("€", 50), "x" + strings.Repeat("€", 40), 4000},
		{4000, "a\xffb", "ab", 4000},
		{wsconn.Abnormal, "reserved", "", 1005},
	} {
		c, p := rig{opened: func(p *peer, _ wsconn.Request) { p.conn.Close(test.code, test.reason) }}.start(t).dial(t)
		if got := c.ExpectClose(test.onWire); got != test.want {
			t.Errorf("the reason %q arrived as %q, want %q", test.reason, got, test.want)
		}
		p.expectClose(t, test.code)
	}
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, opened: func(p *peer, request wsconn.Request) {
			switch request.Target() {
			case "/open":
				panic("in Open")
			case "/message":
				p.onMessage = func([]byte) { panic("in OnMessage") }
			case "/timer":
				p.onTimer = func() { panic("in OnTimer") }
				p.onMessage = func([]byte) { p.conn.SetTimer(0) }
			case "/shutdown":
				p.onShutdown = func() { panic("in OnShutdown") }
			}
		}}.start(t)
		bystander, _ := r.dial(t)
		testkit.DialWebSocket(t, r.address, "/open").ExpectClose(1011)
		for _, target := range []string{"/message", "/timer"} {
			c := testkit.DialWebSocket(t, r.address, target)
			c.Send(testkit.Text("go"), testkit.Text("on"))
			c.ExpectClose(1011)
			testkit.Receive(t, "Open", r.peers).expectClose(t, wsconn.InternalError)
			expectEcho(t, bystander)
		}
		c := testkit.DialWebSocket(t, r.address, "/shutdown")
		stopped := make(chan error, 1)
		go func() { stopped <- r.server.Shutdown(context.Background()) }()
		c.ExpectClose(1011)
		bystander.ExpectClose(1001)
		testkit.Check(t, testkit.Receive(t, "Shutdown", stopped))
	})
}

func TestOffloadKeepsMessagesInOrder(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		c, _ := rig{model: model, opened: func(p *peer, _ wsconn.Request) {
			p.onMessage = func(payload []byte) {
				if text := string(payload); text == "slow" {
					p.conn.Transport().Offload(func() {}, func() { p.conn.Send(wsconn.Text, []byte(text)) })
				} else {
					p.conn.Send(wsconn.Text, payload)
				}
			}
		}}.start(t).dial(t)
		messages := []testkit.Frame{testkit.Text("slow"), testkit.Text("quick"), testkit.Text("slow"), testkit.Text("slow")}
		c.Send(append(messages, testkit.Close(1000, ""))...)
		c.Expect(messages...)
		c.ExpectClose(1000)
	})
}

func TestMaxQueueClosesAPeerThatDoesNotRead(t *testing.T) {
	const maxQueue = 256 << 10
	payload := bytes.Repeat([]byte("x"), 32<<10)
	frame := wsconn.AppendFrame(nil, wsconn.Text, payload)
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, Options: wsconn.Options{MaxQueue: maxQueue, SlowCode: 4008}}.start(t)
		c, p := r.dial(t)
		bystander, _ := r.dial(t)
		sent := 0
		for ; len(p.closed) == 0; sent++ {
			if sent*len(frame) > 256<<20 {
				t.Fatal("256 MiB were queued")
			}
			p.do(t, func() { p.conn.SendFrames(frame) })
		}
		p.expectClose(t, 4008)
		expectEcho(t, bystander)
		skipped, _ := c.SkipToClose(4008)
		if len(skipped) < maxQueue/len(frame) {
			t.Errorf("only %d of %d messages came before the close", len(skipped), sent)
		}
		for _, f := range skipped {
			if !bytes.Equal(f.Payload, payload) {
				t.Fatalf("got %v", f)
			}
		}
	})
}

func TestMaxQueueSparesABurstThatTheKernelTakes(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		c, p := rig{model: model, Options: wsconn.Options{MaxQueue: 16}}.start(t).dial(t)
		p.do(t, func() {
			for range 100 {
				p.conn.Send(wsconn.Text, []byte("burst"))
			}
		})
		for range 100 {
			c.Expect(testkit.Text("burst"))
		}
	})
}

func TestPingFloodFromAPeerThatDoesNotRead(t *testing.T) {
	pings := bytes.Repeat(testkit.Encode(testkit.Frame{Op: testkit.OpPing, Payload: make([]byte, 125)}), 500)
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, Options: wsconn.Options{MaxQueue: 64 << 10, SlowCode: 4008}}.start(t)
		c, p := r.dial(t)
		for sent := 0; len(p.closed) == 0; sent += len(pings) {
			if sent > 256<<20 {
				t.Fatal("256 MiB of pings were taken")
			}
			c.Write(pings)
		}
		p.expectClose(t, 4008)
		c.SkipToClose(4008)
		r.expectCause(t, "limit: queue_full")
	})
}

func TestHotPathsAllocateNothing(t *testing.T) {
	var transportSide poller.Handler
	c, p := rig{wrap: func(h poller.Handler) poller.Handler {
		transportSide = h
		return h
	}}.start(t).dial(t)

	const runs = 200
	message := testkit.Text(strings.Repeat("é", 100))
	wire, input, received := testkit.Encode(message), make([]byte, 1024), 0
	p.do(t, func() {
		p.onMessage = func([]byte) { received++ }
		if allocs := testing.AllocsPerRun(runs, func() { transportSide.OnData(input[:copy(input, wire)]) }); allocs != 0 {
			t.Errorf("receiving a whole frame allocates %v times", allocs)
		}
	})
	if received != runs+1 {
		t.Errorf("%d messages were received, want %d", received, runs+1)
	}

	frame := wsconn.AppendFrame(nil, wsconn.Text, message.Payload)
	p.do(t, func() {
		if allocs := testing.AllocsPerRun(runs, func() { p.conn.SendFrames(frame) }); allocs != 0 {
			t.Errorf("SendFrames allocates %v times", allocs)
		}
	})
	for range runs + 1 {
		c.Expect(message)
	}
}
