package e2e

import (
	"crypto/tls"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func startSecure(t *testing.T, c testkit.Certificate, args ...string) *Node {
	n := New(t, append(args, "--tls-cert", c.CertFile, "--tls-key", c.KeyFile, "--admin-tls-cert", c.CertFile, "--admin-tls-key", c.KeyFile)...)
	n.Secure, n.HTTP.Transport = true, &http.Transport{TLSClientConfig: c.Client}
	return n.Start()
}

func TestTLSAndCompression(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := startSecure(t, testkit.NewCertificate(t), model, "--compression", "--client-rate=0")
		plain, compressed := n.Connect("ada"), n.Dial(websocket.DialOptions{CompressionMode: websocket.CompressionContextTakeover})
		compressed.OK("hello", Fields{"token": Token("bob")})
		start := compressed.Join("r").Cursor
		data := append(padded(1, 60, 30_000), "1", "2")
		publishAll(t, plain, "r", data...)
		compressed.ExpectData(data...)
		if bytes := n.Metric("roomcast_delivered_bytes_total"); bytes > 100_000 {
			t.Fatalf("1.8 MB of dots went out as %v bytes", bytes)
		}
		resume(t, plain, "r", start, true)
		plain.ExpectData(data...)
		compressed.Publish("r", strings.Repeat("x", 60_000))
		equal(t, "the same text for both", plain.Expect("message").Text, compressed.Expect("message").Text)

		compressed.Send("publish", Fields{"room": "r", "data": strings.Repeat("x", 70_000)})
		compressed.ExpectClose(1009)
		equal(t, "client.js", n.Status(n.URL()+"/client.js"), http.StatusOK)
		n.Stop()
		plain.ExpectClose(4000)
	})
}

func TestCertificatesAreRenewedInPlace(t *testing.T) {
	t.Parallel()
	old, renewed := testkit.NewCertificate(t), testkit.NewCertificate(t)
	n := startSecure(t, old, "--history-size=0")
	member := n.Connect("ada")
	presents := func(c testkit.Certificate) bool {
		for _, address := range []string{n.Address, n.AdminAddress} {
			conn, err := tls.Dial("tcp", address, c.Client)
			if err != nil {
				return false
			}
			_ = conn.Close()
		}
		return true
	}
	testkit.Check(t, os.Rename(renewed.CertFile, old.CertFile))
	n.AwaitLog("keeping the old one")
	equal(t, "the old certificate, while the key does not match", presents(old), true)
	testkit.Check(t, os.Rename(renewed.KeyFile, old.KeyFile))
	testkit.Eventually(t, "the new certificate", func() bool { return presents(renewed) })
	member.ExpectNothing()
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	n := New(t, "--history-size=0", "--listen=[::1]:0")
	n.Launch()
	testkit.Eventually(t, "the start", func() bool { return !n.Running() || strings.Contains(n.Log(), "Admin API") })
	if strings.Contains(n.Log(), "assign requested address") || strings.Contains(n.Log(), "not supported") {
		t.Skip("this machine has no IPv6 loopback")
	}
	_, rest, _ := strings.Cut(n.Log(), "ws://")
	n.Address, _, _ = strings.Cut(rest, "/")
	var listed struct{ Address string }
	n.API(http.MethodGet, "/connections/"+n.Connect("ada").Hello.Conn, "", &listed)
	equal(t, "address", listed.Address, "::1")
}
