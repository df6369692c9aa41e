package wsconn_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

const (
	extensions = "Sec-WebSocket-Extensions"
	offer      = extensions + ": permessage-deflate"
	agreement  = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
)

var compressing = wsconn.Options{Compression: true}

func (r *rig) dialCompressed(t *testing.T) (*testkit.RawClient, *peer) {
	t.Helper()
	return testkit.DialWebSocket(t, r.address, "/", offer), testkit.Receive(t, "Open", r.peers)
}

func compressed(payload string) testkit.Frame {
	return testkit.Frame{Op: testkit.OpText, Reserved: testkit.Compressed, Payload: []byte(payload)}
}

// deflated returns a compressed frame of size times the same letter.
func deflated(size int) testkit.Frame {
	frame := wsconn.AppendCompressedFrame(nil, wsconn.Text, bytes.Repeat([]byte("x"), size))
	return compressed(string(frame[map[bool]int{false: 2, true: 4}[frame[1] == 126]:]))
}

func incompressible(size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}

func TestDeflateNegotiation(t *testing.T) {
	r := rig{Options: compressing}.start(t)
	expect := func(r *rig, want string, headers ...string) {
		t.Helper()
		got := r.request(t, with(headers...)).ExpectUpgrade().Values(extensions)
		p := testkit.Receive(t, "Open", r.peers)
		if strings.Join(got, "|") != want || want == "" && got != nil || p.conn.Compresses() != (want != "") {
			t.Errorf("%q got %q, want %q", headers, got, want)
		}
	}
	for parameters, want := range map[string]string{
		"":                                agreement,
		"; client_max_window_bits":        agreement,
		`; client_max_window_bits="9"`:    agreement,
		";server_no_context_takeover":     agreement,
		"; server_max_window_bits=15":     agreement + "; server_max_window_bits=15",
		"; server_max_window_bits=10":     "",
		"; server_max_window_bits":        "",
		"; client_max_window_bits=16":     "",
		"; client_no_context_takeover=1":  "",
		"; unknown":                       "",
		"; unknown, permessage-deflate":   agreement,
		"; unknown\r\n" + offer:           agreement,
		"\r\n" + extensions + ": another": agreement,
		"-not":                            "",
		`; a="`:                           "",
	} {
		expect(r, want, offer+parameters)
	}
	expect(r, "")
	expect(r, "", extensions+":")
	expect(rig{}.start(t), "", offer)

	const mac = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_3) AppleWebKit/605.1.15 (KHTML, like Gecko) "
	for agent, want := range map[string]string{
		mac + "Version/14.1.2 Safari/605.1.15": agreement,
		mac + "Version/15.0 Safari/605.1.15":   "",
		mac + "Version/15.3 Safari/605.1.15":   "",
		mac + "Version/15.4 Safari/605.1.15":   agreement,
		mac + "Chrome/115.0.0.0 Safari/537.36": agreement,
		"Mozilla/5.0 (iPhone; CPU iPhone OS 15_3_1 like Mac OS X) AppleWebKit/605.1.15 CriOS/98.0 Safari/604.1": "",
		"Mozilla/5.0 (iPad; CPU OS 15_4 like Mac OS X) AppleWebKit/605.1.15 Version/15.4 Safari/604.1":          agreement,
	} {
		expect(r, want, offer, "User-Agent: "+agent)
	}
}

func TestDeflateWithAnIndependentClient(t *testing.T) {
	const limit = 200 << 10
	text := []byte(strings.Repeat(`{"op":"message","data":"héllo"}`, limit/32))
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, Options: wsconn.Options{Compression: true, MaxMessage: limit}}.start(t)
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		client, _, err := websocket.Dial(ctx, "ws://"+r.address, &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body.
			CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1,
		})
		testkit.Check(t, err)
		defer func() { _ = client.CloseNow() }()
		client.SetReadLimit(-1)
		// The same text twice would refer to the first, if a context were kept.
		for _, message := range [][]byte{{}, text[:5], text[:1024], text[:1024], text, incompressible(limit)} {
			testkit.Check(t, client.Write(ctx, websocket.MessageBinary, message))
			if _, got, err := client.Read(ctx); err != nil || !bytes.Equal(got, message) {
				t.Fatalf("%d bytes came back as %d, %v", len(message), len(got), err)
			}
		}
		testkit.Check(t, client.Write(ctx, websocket.MessageText, append(text, 'x')))
		if _, _, err := client.Read(ctx); websocket.CloseStatus(err) != websocket.StatusMessageTooBig {
			t.Errorf("one byte too many got %v", err)
		}
	})
}

func TestOnlyMessagesThatGainAreCompressedAndNeverFragmented(t *testing.T) {
	c, p := rig{Options: compressing}.start(t).dialCompressed(t)
	for _, message := range [][]byte{make([]byte, 255), incompressible(5000)} {
		p.do(t, func() { p.conn.Send(wsconn.Binary, message) })
		c.Expect(testkit.Frame{Op: testkit.OpBinary, Payload: message})
	}
	for _, message := range [][]byte{make([]byte, 256), bytes.Repeat(incompressible(5000), 200)} {
		p.do(t, func() { p.conn.Send(wsconn.Binary, message) })
		if f := c.Read(); f.Reserved != testkit.Compressed || f.More || len(f.Payload) > len(message)/4 {
			t.Errorf("%d bytes were sent as %v", len(message), f)
		}
	}
}

// The frames are those of RFC 7692, section 7.2.3.
func TestEveryWayToCompressHello(t *testing.T) {
	c, _ := rig{Options: compressing}.start(t).dialCompressed(t)
	first := compressed("\xf2\x48\xcd")
	first.More = true
	c.Send(first, ping, testkit.Frame{Payload: []byte("\xc9\xc9\x07\x00")})
	c.Expect(pong, testkit.Text("Hello"))
	for payload, want := range map[string]string{
		"\xf2\x48\xcd\xc9\xc9\x07\x00":                         "Hello",
		"\x00\x05\x00\xfa\xffHello\x00":                        "Hello",
		"\xf3\x48\xcd\xc9\xc9\x07\x00\x00":                     "Hello",
		"\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00": "Hello",
		"\x01\x02\x00\xfd\xffHe\x00\x03\x00\xfc\xffllo\x00":    "Hello",
		"\x00": "",
	} {
		c.Send(compressed(payload))
		c.Expect(testkit.Text(want))
	}
	expectEcho(t, c)
}

func TestBadCompressedFrames(t *testing.T) {
	r := rig{Options: wsconn.Options{Compression: true, MaxMessage: 1000}}.start(t)
	for name, test := range map[string]struct {
		code   int
		frames []testkit.Frame
	}{
		"bit on a ping":         {1002, []testkit.Frame{{Op: testkit.OpPing, Reserved: testkit.Compressed}}},
		"bit on a continuation": {1002, []testkit.Frame{{Op: testkit.OpText, More: true}, {Reserved: testkit.Compressed}}},
		"another bit as well":   {1002, []testkit.Frame{{Op: testkit.OpText, Reserved: testkit.Compressed | 1}}},
		"not deflate":           {1007, []testkit.Frame{compressed("\xff\xff")}},
		"cut short":             {1007, []testkit.Frame{compressed("\x00\x20\x00\xdf\xffabc")}},
		"a kept context":        {1007, []testkit.Frame{compressed("\xf2\x00\x11\x00\x00")}},
		"not UTF-8 inside":      {1007, []testkit.Frame{compressed("\x00\x01\x00\xfe\xff\x80\x00")}},
		"too big inflated":      {1009, []testkit.Frame{deflated(1001)}},
		"too big as it is":      {1009, []testkit.Frame{{Op: testkit.OpText, Reserved: testkit.Compressed, Announce: 1200}}},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := r.dialCompressed(t)
			c.Send(test.frames...)
			c.ExpectClose(test.code)
		})
	}
	c, _ := r.dial(t) // without the offer
	c.Send(deflated(1000))
	c.ExpectClose(1002)
}

func TestOneReadOfBombsIsSpreadOverTurns(t *testing.T) {
	const count = 6
	overtaken := make(chan bool, count)
	c, _ := rig{Options: compressing, opened: func(p *peer, _ wsconn.Request) {
		turnEnded := true
		p.onMessage = func([]byte) {
			overtaken <- turnEnded
			turnEnded = false
			p.conn.Transport().Post(func() { turnEnded = true })
		}
	}}.start(t).dialCompressed(t)
	c.Send(slices.Repeat([]testkit.Frame{deflated(1 << 20)}, count)...)
	for i := range count {
		if !testkit.Receive(t, "a message", overtaken) {
			t.Errorf("message %d was inflated before a waiting task ran", i)
		}
	}
}

func TestAConnectionKeepsNoCompressor(t *testing.T) {
	const count, limit = 50, 16 << 10 // a window alone has 32 KiB, and the client is counted too
	heap := func() int {
		runtime.GC()
		runtime.GC() // pools give up their items in the second
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	r, message := rig{Options: compressing}.start(t), deflated(50<<10)
	before := heap()
	for range count {
		c, _ := r.dialCompressed(t)
		c.Send(message)
		c.Expect(message)
	}
	if each := (heap() - before) / count; each > limit {
		t.Errorf("each connection keeps %d bytes", each)
	}
}
