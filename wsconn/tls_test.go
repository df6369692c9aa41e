package wsconn_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

func TestFramesShareATLSRecordWithTheRequest(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	messages := append(slices.Repeat([]testkit.Frame{testkit.Text("early")}, 100), testkit.Text(strings.Repeat("x", 100<<10)))
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, Options: wsconn.Options{TLS: certificate.Server}}.start(t)
		c := testkit.DialTLS(t, r.address, certificate.Client)
		c.Write(slices.Concat([]byte(with()), testkit.Encode(messages...), testkit.Encode(testkit.Close(1000, ""))))
		c.ExpectUpgrade()
		c.Expect(messages...)
		c.ExpectClose(1000)
	})
}

func TestAPingFloodOverTLSHitsMaxQueue(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	pings := bytes.Repeat(testkit.Encode(testkit.Frame{Op: testkit.OpPing, Payload: make([]byte, 125)}), 500)
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		r := rig{model: model, Options: wsconn.Options{TLS: certificate.Server, MaxQueue: 64 << 10, SlowCode: 4008}}.start(t)
		c := testkit.DialTLS(t, r.address, certificate.Client)
		c.Write([]byte(with()))
		c.ExpectUpgrade()
		for sent := 0; len(r.causes) == 0; sent += len(pings) {
			if sent > 256<<20 {
				t.Fatal("256 MiB of pings were taken")
			}
			c.Write(pings)
		}
		c.SkipToClose(4008)
		r.expectCause(t, "limit: queue_full")
	})
}

func TestClientsThatFailAtTLS(t *testing.T) {
	r := rig{Options: wsconn.Options{TLS: testkit.NewCertificate(t).Server}}.start(t)
	c := r.request(t, with())
	if status, _, body := c.Response(); status != http.StatusBadRequest || !strings.Contains(body, "wss://") {
		t.Errorf("plain HTTP got %d %q", status, body)
	}
	c.ExpectEOF()
	r.expectCause(t, "refusal: tls")

	distrustful := &http.Client{Transport: &http.Transport{TLSClientConfig: testkit.NewCertificate(t).Client}}
	if _, err := distrustful.Get("https://" + r.address); err == nil { //nolint:bodyclose // There must be none.
		t.Fatal("an unknown certificate was trusted")
	}
	r.expectCause(t, "refusal: tls")
}

func TestFallbackGetsTheDecryptedConnection(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	certificate.Server.NextProtos = []string{"h2"} // which Fallback could not speak
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		conns := make(handover, 8)
		web := &http.Server{ReadHeaderTimeout: testkit.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a failure shows in the answer
			_, _ = fmt.Fprintf(w, "%s %t %s", r.Proto, r.TLS != nil, body)
		})}
		go func() { _ = web.Serve(conns) }()
		t.Cleanup(func() { _ = web.Close() })
		r := rig{model: model, Options: wsconn.Options{TLS: certificate.Server, Fallback: func(c net.Conn) { conns <- c }}}.start(t)

		transport := &http.Transport{TLSClientConfig: certificate.Client.Clone(), ForceAttemptHTTP2: true}
		client := &http.Client{Transport: transport, Timeout: testkit.Patience}
		for _, body := range []string{strings.Repeat("0123456789", 30000), "on the same connection"} {
			response, err := client.Post("https://"+r.address, "text/plain", strings.NewReader(body))
			testkit.Check(t, err)
			got, err := io.ReadAll(response.Body)
			testkit.Check(t, err)
			testkit.Check(t, response.Body.Close())
			if string(got) != "HTTP/1.1 true "+body {
				t.Errorf("got %.80q", got)
			}
		}
		transport.CloseIdleConnections()
		testkit.Eventually(t, "the socket to be given back", func() bool { return r.server.Stats().Sockets == 0 })
		if len(r.causes) > 0 {
			t.Errorf("it reported %q", <-r.causes)
		}
	})
}
