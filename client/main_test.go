//go:build linux

package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/node"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// TestMain runs a gateway for the examples, which find it in the variables that its users
// would set. The client's other tests are in internal/e2e.
func TestMain(m *testing.M) {
	leaks := testkit.WatchLeaks()
	stop := startGateway()
	code := m.Run()
	stop()
	if err := leaks(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, "FAIL: the examples leaked:", err)
		code = 1
	}
	os.Exit(code)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func startGateway() (stop func()) {
	dir, err := os.MkdirTemp("", "roomcast-examples")
	must(err)
	host := gatewaytest.Host()
	for name, value := range map[string]string{
		"GATEWAY_URL": "ws://" + host + ":20080/ws", "GATEWAY_ADMIN_URL": "http://" + host + ":20081",
		"GATEWAY_ADMIN_KEY": gatewaytest.AdminKey, "GATEWAY_JWT_SECRET": gatewaytest.JWTSecret,
	} {
		must(os.Setenv(name, value))
	}
	settings, sources := new(config.Settings), new(config.Sources)
	_, err = kong.Must(settings, append(config.Readers(), kong.Resolvers(sources))...).
		Parse([]string{"--dev", "--listen", host + ":20080", "--admin-listen", host + ":20081", "--data-dir", dir})
	must(err)
	must(settings.Complete(sources))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		must(node.Run(ctx, settings, node.Reloading{}, "test", slog.New(slog.DiscardHandler), prometheus.NewRegistry()))
	}()
	for deadline := time.Now().Add(testkit.Patience); ; time.Sleep(10 * time.Millisecond) {
		response, err := http.Get("http://" + host + ":20080/readyz")
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			break
		} else if time.Now().After(deadline) {
			panic("the gateway did not become ready")
		}
	}
	return func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		<-ended
		must(os.RemoveAll(dir))
	}
}
