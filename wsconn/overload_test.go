package wsconn_test

import (
	"net/http"
	"testing"
	"unsafe"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

func TestAConnStaysInItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(wsconn.Conn{}); size > 80 {
		t.Errorf("a Conn has %d bytes, which every idle connection pays", size)
	}
}

func TestEachRefusalIsReportedOnce(t *testing.T) {
	r := rig{Options: wsconn.Options{Path: "/ws"}}.start(t)
	for cause, request := range map[string]string{
		"malformed":     without("Host"),
		"too_large":     ofSize(17 << 10),
		"not_found":     replacing("/ws", "/other"),
		"not_websocket": without("Upgrade"),
		"origin":        with("Origin: https://other.test"),
	} {
		c := r.request(t, request)
		c.Response()
		c.ExpectEOF()
		r.expectCause(t, "refusal: "+cause)
	}
	testkit.Check(t, r.request(t, "GET / HT").Conn.Close())
	r.expectCause(t, "refusal: abandoned")
}

func TestStalledHandshakesMeetTheirDeadline(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		t.Parallel()
		plain := rig{model: model, Options: wsconn.Options{HandshakeTimeout: brief}}.start(t)
		secure := rig{model: model, Options: wsconn.Options{HandshakeTimeout: ample, TLS: certificate.Server}}.start(t)
		expectTimeout := func(r *rig, c *testkit.RawClient) {
			t.Helper()
			if status, _, _ := c.Response(); status != http.StatusRequestTimeout {
				t.Errorf("got %d, want 408", status)
			}
			c.ExpectEOF()
			r.expectCause(t, "refusal: timeout")
		}
		expectTimeout(plain, plain.request(t, "GET / HT"))
		expectTimeout(secure, testkit.DialTLS(t, secure.address, certificate.Client))
		for _, sent := range []string{"", "\x16\x03\x01\x02\x00half a ClientHello"} {
			secure.request(t, sent).ExpectEOF()
			secure.expectCause(t, "refusal: timeout")
		}
	})
}

func TestUnfinishedMessagesCountTowardsMaxBuffered(t *testing.T) {
	fragment := func(size int) testkit.Frame {
		return testkit.Frame{Op: testkit.OpBinary, More: true, Payload: make([]byte, size)}
	}
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, maxBuffered: 512 << 10}.start(t)
		modest, _ := r.dial(t)
		modest.Send(fragment(50<<10), ping)
		modest.Expect(pong)
		if buffered := r.server.Stats().Buffered; buffered < 50<<10 {
			t.Errorf("%d bytes are counted", buffered)
		}
		greedy, p := r.dial(t)
		_, _ = greedy.Conn.Write(testkit.Encode(fragment(600 << 10))) // the reset may cut it short
		p.expectClose(t, wsconn.Abnormal)

		modest.Send(testkit.Frame{})
		modest.Expect(testkit.Frame{Op: testkit.OpBinary, Payload: make([]byte, 50<<10)})
		testkit.Eventually(t, "nothing to be counted", func() bool { return r.server.Stats().Buffered == 0 })
		testkit.Check(t, modest.Conn.Close())
		r.expectCause(t, "limit: overload")
	})
}
