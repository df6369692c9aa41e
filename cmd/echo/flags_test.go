package main

import (
	"bytes"
	"context"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

func TestTLSAndCompressionTogether(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		p := start(t, model, "--compression", "--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile, "--reactors", "2", "--workers", "2")
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		client, response, err := websocket.Dial(ctx, p.scheme+"://"+p.address, &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body.
			HTTPClient:      &http.Client{Transport: &http.Transport{TLSClientConfig: certificate.Client}},
			CompressionMode: websocket.CompressionContextTakeover,
		})
		testkit.Check(t, err)
		if response.TLS == nil || response.Header.Get("Sec-WebSocket-Extensions") == "" {
			t.Errorf("got TLS %v and %v", response.TLS, response.Header)
		}
		client.SetReadLimit(-1)
		for _, message := range [][]byte{{}, noise(100 << 10), bytes.Repeat(noise(1000), 300)} {
			testkit.Check(t, client.Write(ctx, websocket.MessageBinary, message))
			if _, got, err := client.Read(ctx); err != nil || !bytes.Equal(got, message) {
				t.Fatalf("%d bytes came back as %d, %v", len(message), len(got), err)
			}
		}
		testkit.Check(t, client.Close(websocket.StatusNormalClosure, ""))
	})
}
