package wsconn_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

func with(headers ...string) string { return testkit.UpgradeRequest("chat.test", "/ws", headers...) }

func replacing(oldAndNew ...string) string { return strings.NewReplacer(oldAndNew...).Replace(with()) }

func without(name string) string { return replacing("\r\n"+name+":", "\r\nX-Not-"+name+":") }

func ofSize(size int) string {
	return with("Cookie: " + strings.Repeat("c", size-len(with("Cookie: "))))
}

func (r *rig) request(t *testing.T, request string) *testkit.RawClient {
	t.Helper()
	c := testkit.DialTCP(t, r.address)
	c.Write([]byte(request))
	return c
}

func TestHandshakesAccepted(t *testing.T) {
	r := rig{Options: wsconn.Options{Path: "/ws"}}.start(t)
	for name, request := range map[string]string{
		"plain":                    with(),
		"Firefox's token list":     replacing("Connection: Upgrade", "Connection: keep-alive, Upgrade"),
		"list without spaces":      replacing("Connection: Upgrade", "Connection:upgrade,,keep-alive"),
		"list with tabs":           replacing("Connection: Upgrade", "Connection:\tkeep-alive\t,\tUpgrade\t"),
		"list of upgrades":         replacing("Upgrade: websocket", "Upgrade: h2c, websocket"),
		"token on the first line":  with("Connection: keep-alive", "Upgrade: h2c"),
		"token on the second line": replacing("Connection:", "Connection: keep-alive\r\nConnection:"),
		"upper case":               replacing("Upgrade", "UPGRADE", "websocket", "WEBSOCKET", "Host", "HOST", "Sec-WebSocket", "SEC-WEBSOCKET"),
		"lower case":               replacing("Upgrade", "upgrade", "Connection", "connection", "Sec-WebSocket-Key", "sec-websocket-key"),
		"bare line feeds":          replacing("\r\n", "\n"),
		"8 KB of cookies":          with("Cookie: " + strings.Repeat("name=value; ", 700)),
		"exactly 16 KiB":           ofSize(16 << 10),
		"bytes past ASCII":         with("Cookie: name=gr\xfc\xdfe"),
		"an empty header":          with("X-Empty:"),
		"an empty body":            with("Content-Length: 0"),
		"a query":                  replacing("/ws", "/ws?next=http://other.test/x"),
		"an absolute target":       replacing("/ws", "http://chat.test/ws?a=b"),
		"an absolute TLS target":   replacing("/ws", "HTTPS://chat.test:8443/ws"),
		"its own origin":           with("Origin: https://CHAT.test"),
		"an extension":             with("Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits"),
		"a subprotocol":            with("Sec-WebSocket-Protocol: unknown"),
	} {
		t.Run(name, func(t *testing.T) {
			c := r.request(t, request)
			header := c.ExpectUpgrade()
			for _, name := range []string{"Sec-WebSocket-Extensions", "Sec-WebSocket-Protocol"} {
				if values := header.Values(name); values != nil {
					t.Errorf("the response has %s: %q", name, values)
				}
			}
			expectEcho(t, c)
		})
	}
}

func TestHandshakesRefused(t *testing.T) {
	r := rig{Options: wsconn.Options{Path: "/ws"}}.start(t)
	key := func(key string) string { return replacing(testkit.SampleKey, key) }
	for name, test := range map[string]struct {
		request string
		status  int
		cause   string
	}{
		"one byte past 16 KiB":     {ofSize(16<<10 + 1), 431, "16 KiB"},
		"a head without end":       {"GET /" + strings.Repeat("a", 100<<10), 431, "16 KiB"},
		"TLS":                      {"\x16\x03\x01", 400, "not an HTTP"},
		"one line of SSH":          {"SSH-2.0-OpenSSH_9.6\r\n", 400, "not an HTTP"},
		"no target":                {replacing("/ws", ""), 400, "not an HTTP"},
		"a control in the target":  {replacing("/ws", "/ws?\r\x00"), 400, "not an HTTP"},
		"a garbled HTTP version":   {replacing("HTTP/1.1", "HTTP/1.;"), 400, "not an HTTP"},
		"HTTP/1.0":                 {replacing("HTTP/1.1", "HTTP/1.0"), 505, "HTTP/1.1"},
		"POST":                     {replacing("GET", "POST"), 405, "GET"},
		"another path":             {replacing("/ws", "/ws/"), 404, "/ws"},
		"the path inside a query":  {replacing("/ws", "http://chat.test?/ws"), 404, "/ws"},
		"no Upgrade":               {without("Upgrade"), 426, "WebSocket"},
		"a longer token":           {replacing("websocket", "websockets"), 426, "WebSocket"},
		"a Kelvin sign":            {replacing("websocket", "websoc\u212aet"), 426, "WebSocket"},
		"a no-break space":         {replacing("websocket", "websocket\u00a0"), 426, "WebSocket"},
		"no Connection":            {without("Connection"), 400, "Connection"},
		"no Host":                  {without("Host"), 400, "Host"},
		"two hosts":                {with("Host: other.test"), 400, "repeated"},
		"no key":                   {without("Sec-WebSocket-Key"), 400, "Key"},
		"two keys":                 {with("Sec-WebSocket-Key: " + testkit.SampleKey), 400, "repeated"},
		"an empty key and another": {key("\r\nSec-WebSocket-Key: " + testkit.SampleKey), 400, "repeated"},
		"a short key":              {key("c2hvcnQ="), 400, "Key"},
		"a key of 17 bytes":        {key(strings.Repeat("A", 23) + "="), 400, "Key"},
		"a key of 18 bytes":        {key(strings.Repeat("A", 24)), 400, "Key"},
		"a key not in base64":      {key(strings.Repeat("!", 22) + "=="), 400, "Key"},
		"no version":               {without("Sec-WebSocket-Version"), 400, "Version"},
		"two versions":             {with("Sec-WebSocket-Version: 13"), 400, "repeated"},
		"version 8":                {replacing(": 13", ": 8"), 426, "13"},
		"version 130":              {replacing(": 13", ": 130"), 426, "13"},
		"a foreign origin":         {with("Origin: https://other.test"), 403, "origin"},
		"an origin's other port":   {with("Origin: https://chat.test:8443"), 403, "origin"},
		"a longer origin":          {with("Origin: https://chat.test.other.test"), 403, "origin"},
		"the null origin":          {with("Origin: null"), 403, "origin"},
		"an empty origin":          {with("Origin:"), 403, "origin"},
		"two origins":              {with("Origin: https://other.test", "Origin: https://chat.test"), 400, "repeated"},
		"a body":                   {with("Content-Length: 2") + "hi", 400, "body"},
		"a chunked body":           {with("Transfer-Encoding: chunked"), 400, "body"},
		"a line without a colon":   {with("nonsense"), 400, "malformed"},
		"a folded line":            {with("X-Long: a", " b: c"), 400, "malformed"},
		"a space before the colon": {with("Origin : https://other.test"), 400, "malformed"},
		"a control in a name":      {with("Origin\v: https://other.test"), 400, "malformed"},
		"a bare carriage return":   {with("X-A: b\rOrigin: https://other.test"), 400, "malformed"},
		"a NUL in a value":         {with("X-A: b\x00"), 400, "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			c := r.request(t, test.request)
			status, header, body := c.Response()
			if status != test.status || !strings.Contains(body, test.cause) {
				t.Fatalf("got %d %q, want %d with %q", status, body, test.status, test.cause)
			}
			// RFC 6455, section 4.4, and RFC 9110, sections 15.5.6 and 15.5.22.
			for name, want := range map[int]map[string]string{
				405: {"Allow": "GET"},
				426: {"Upgrade": "websocket", "Sec-WebSocket-Version": "13"},
			}[status] {
				if got := header.Get(name); got != want {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
			c.ExpectEOF()
		})
	}
	if opened := len(r.peers); opened > 0 {
		t.Errorf("Open was called for %d refused requests", opened)
	}
}

// net/http hides this header from its callers, so the bytes are read as they are.
func TestUpgradeRequiredListsUpgradeInConnection(t *testing.T) {
	conn := rig{}.start(t).request(t, without("Upgrade")).Conn
	testkit.Check(t, conn.SetReadDeadline(time.Now().Add(testkit.Patience)))
	response, err := io.ReadAll(conn)
	testkit.Check(t, err)
	if !strings.Contains(string(response), "\r\nConnection: Upgrade\r\n") {
		t.Errorf("got %q, against RFC 9110, section 7.8", response)
	}
}

func TestSubprotocolIsEchoedOnce(t *testing.T) {
	r := rig{Options: wsconn.Options{Subprotocols: []string{"v1", "v2"}}}.start(t)
	const name = "Sec-WebSocket-Protocol"
	for offer, want := range map[string][]string{
		"v1":                         {"v1"},
		"v3, v2,v1":                  {"v2"},
		"v1, v1":                     {"v1"},
		"v3\r\n" + name + ": v2":     {"v2"},
		"v1\r\n" + name + ": v2, v3": {"v1"},
		"V1, v11":                    nil,
		"":                           nil,
	} {
		if got := r.request(t, with(name+": "+offer)).ExpectUpgrade().Values(name); !slices.Equal(got, want) {
			t.Errorf("the offer %q got %q, want %q", offer, got, want)
		}
	}
}

func TestCheckOriginDecides(t *testing.T) {
	r := rig{Options: wsconn.Options{CheckOrigin: func(origin, host string) bool {
		return origin == "https://friend.test" && host == "chat.test"
	}}}.start(t)
	r.request(t, with()).ExpectUpgrade()
	r.request(t, with("Origin: https://friend.test")).ExpectUpgrade()
	if status, _, _ := r.request(t, with("Origin: https://chat.test")).Response(); status != http.StatusForbidden {
		t.Errorf("got %d, want 403", status)
	}
}

func TestOpenSeesTheRequestAndMaySendAtOnce(t *testing.T) {
	r := rig{opened: func(p *peer, request wsconn.Request) {
		p.conn.Send(wsconn.Text, fmt.Appendf(nil, "%s|%s|%s", request.Target(), request.Header("x-via"), request.Header("Absent")))
	}}.start(t)
	c := testkit.DialWebSocket(t, r.address, "/any?a=%20", "X-Via:  one ", "X-VIA: two\u00a0")
	c.Expect(testkit.Text("/any?a=%20|one, two\u00a0|"))
}

func TestFramesShareAPacketWithTheRequest(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		// The second message takes the packet past the cap, which is on the head alone.
		messages := []testkit.Frame{testkit.Text("early"), testkit.Text(strings.Repeat("x", 20<<10))}
		c := rig{model: model}.start(t).request(t, with()+string(testkit.Encode(messages...)))
		c.ExpectUpgrade()
		c.Expect(messages...)
	})
}

func TestTrickledHandshakeMeetsItsDeadline(t *testing.T) {
	c := rig{Options: wsconn.Options{HandshakeTimeout: 100 * time.Millisecond}}.start(t).request(t, "GET / HTTP/1.1\r\nCookie: ")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for err := error(nil); err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = c.Conn.Write([]byte("c"))
		}
	}()
	if status, _, _ := c.Response(); status != http.StatusRequestTimeout {
		t.Errorf("got %d, want 408", status)
	}
	c.ExpectEOF()
	<-stopped
}

func TestHandshakeDeadlineEndsWithTheUpgrade(t *testing.T) {
	const timeout = 300 * time.Millisecond
	r := rig{Options: wsconn.Options{HandshakeTimeout: timeout}}.start(t)
	upgraded, _ := r.dial(t)
	if status, _, _ := testkit.DialTCP(t, r.address).Response(); status != http.StatusRequestTimeout {
		t.Errorf("a silent peer got %d, want 408", status)
	}
	expectEcho(t, upgraded)
}

// handover is a listener whose connections come from Options.Fallback.
type handover chan net.Conn

func (h handover) Addr() net.Addr { return &net.TCPAddr{} }
func (h handover) Close() error   { close(h); return nil }

func (h handover) Accept() (net.Conn, error) {
	if conn, ok := <-h; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestFallbackReplaysTheRequestToNetHTTP(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		conns := make(handover, 8)
		web := &http.Server{ReadHeaderTimeout: testkit.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a failure shows in the answer
			_, _ = fmt.Fprintf(w, "%s %s %s", r.Method, r.URL, body)
		})}
		go func() { _ = web.Serve(conns) }()
		t.Cleanup(func() { _ = web.Close() })
		r := rig{model: model, Options: wsconn.Options{Path: "/ws", Fallback: func(c net.Conn) { conns <- c }}}.start(t)
		expect := func(c *testkit.RawClient, wantStatus int, want string) {
			t.Helper()
			if status, _, body := c.Response(); status != wantStatus || !strings.Contains(body, want) {
				t.Fatalf("got %d %.80q, want %d with %.80q", status, body, wantStatus, want)
			}
		}

		c := r.request(t, "GET /a HTTP/1.1\r\nHost: x\r\n\r\nGET /b HTTP/1.1\r\nHost: x\r\n\r\n")
		expect(c, 200, "GET /a")
		expect(c, 200, "GET /b")
		c.Write([]byte("GET /c HTTP/1.1\r\nHost: x\r\n\r\n"))
		expect(c, 200, "GET /c")

		body := strings.Repeat("0123456789", 30000)
		expect(r.request(t, "POST /ws HTTP/1.1\r\nHost: x\r\nContent-Length: 300000\r\n\r\n"+body), 200, "POST /ws "+body)
		expect(r.request(t, replacing("/ws", "/other")), 200, "GET /other")
		expect(r.request(t, with("Origin: https://other.test")), 403, "origin")
		expect(r.request(t, replacing(": 13", ": 8")), 426, "")
		r.request(t, with()).ExpectUpgrade()
	})
}
