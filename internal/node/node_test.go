package node

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// Main fails the tests if a node leaves a goroutine or a descriptor behind.
func TestMain(m *testing.M) { testkit.Main(m) }

func newSettings(t *testing.T, args ...string) *config.Settings {
	settings, sources, host := new(config.Settings), new(config.Sources), gatewaytest.Host()
	parser, err := kong.New(settings, append(config.Readers(), kong.Resolvers(sources))...)
	testkit.Check(t, err)
	_, err = parser.Parse(append(args, "--dev", "--listen", host+":20080", "--admin-listen", host+":20081", "--data-dir", t.TempDir()))
	testkit.Check(t, err)
	testkit.Check(t, settings.Complete(sources))
	return settings
}

func launch(ctx context.Context, settings *config.Settings) <-chan error {
	ended := make(chan error, 1)
	go func() {
		ended <- Run(ctx, settings, Reloading{}, "test", slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	}()
	return ended
}

func TestANodeServesDrainsAndFreesAllThatItHeld(t *testing.T) {
	settings := newSettings(t)
	for range 2 { // the second run needs the first one's ports and data directory
		ctx, stop := context.WithCancel(t.Context())
		ended := launch(ctx, settings)
		testkit.Eventually(t, "the port to open", func() bool {
			conn, err := net.Dial("tcp", settings.Listen)
			return err == nil && conn.Close() == nil
		})
		c := testkit.DialWebSocket(t, settings.Listen, "/ws")
		c.Send(testkit.Text(`{"op":"hello"}`), testkit.Text(`{"op":"ping","id":1}`))
		c.Expect(testkit.Text(`{"op":"ok","id":1}`))
		stop()
		c.ExpectClose(4000)
		testkit.Check(t, testkit.Receive(t, "the node to stop", ended))
	}
}

func TestAStartThatFailsNamesItsFlagAndUndoesTheRest(t *testing.T) {
	settings := newSettings(t)
	for flag, address := range map[string]string{"--listen": settings.Listen, "--admin-listen": settings.AdminListen} {
		taken, err := net.Listen("tcp", address)
		testkit.Check(t, err)
		if err := testkit.Receive(t, "the start to fail", launch(t.Context(), settings)); err == nil || !strings.HasPrefix(err.Error(), flag+":") {
			t.Errorf("with %s taken, got %v", flag, err)
		}
		testkit.Check(t, taken.Close())
	}
}

func TestAStopDuringTheStartIsNoError(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	testkit.Check(t, testkit.Receive(t, "the node to stop", launch(ctx, newSettings(t))))
}

func TestTheGreetingsAddressesCanBeOpened(t *testing.T) {
	testkit.Equal(t, "any address", origin(&net.TCPAddr{IP: net.IPv6unspecified, Port: 80}, false), "://localhost:80")
	testkit.Equal(t, "one address, with TLS", origin(&net.TCPAddr{IP: net.IPv6loopback, Port: 443}, true), "s://[::1]:443")
}
