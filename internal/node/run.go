// Package node builds one gateway from its settings, runs it, reloads it and stops it. Reloads
// have a goroutine of their own, and all else happens on one that [Run] starts.
package node

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/embedded"
)

// Run serves until ctx ends or a part fails, and then drains and stops. After
// [embedded.ErrDeadlocked] nothing has been stopped, and the caller must end the process.
func Run(ctx context.Context, settings *config.Settings, reloading Reloading, version string, log *slog.Logger, metrics *prometheus.Registry) error {
	n := &node{Settings: settings, reloading: reloading, version: version, log: log, metrics: metrics, deadlocked: make(chan struct{})}
	n.current.Store(settings)
	n.pusherApp.Store(settings.PusherApp())
	ended := make(chan error, 1)
	go func() { ended <- n.run(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-n.deadlocked:
		return embedded.ErrDeadlocked
	}
}

func (n *node) run(ctx context.Context) error {
	reloadMetrics := newReloadMetrics(n.metrics)
	defer n.stop()
	if err := n.start(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	n.log.Info("ready", "node", n.bus.Name(), "version", n.version, "io_model", n.IOModel, "listen", n.publicAddress, "admin", n.adminAddress)
	n.greet()
	n.serveReloads(reloadMetrics)
	var err error
	for drained := false; err == nil && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case err = <-n.bus.Broken():
		case err = <-n.adminFailed:
		case <-n.control.DrainAsked():
			// It stays up, since a supervisor would only start it again.
			if !drained {
				drained = true
				n.drain(ctx)
			}
		}
	}
	n.drain(context.Background())
	return err
}

func (n *node) drain(ctx context.Context) {
	n.log.Info("draining", "connections", n.hub.Stats().Connections)
	n.control.Drain(ctx, n.DrainTime.Duration)
}

// greet says what to open next. It goes to the standard output, apart from the
// log, because it may hold a key that was made up for this run.
func (n *node) greet() {
	public, admin := origin(n.publicAddress, n.TLSCert != ""), origin(n.adminAddress, n.AdminTLSCert != "")
	fmt.Printf("\nRoomcast is running as %s.\n\n", n.bus.Name())
	if *n.ChatPage {
		fmt.Printf("  Chat       http%s/   (open it in two tabs)\n", public)
	}
	fmt.Printf("  WebSocket  ws%s/ws\n", public)
	if n.PusherKey != "" {
		fmt.Printf("  Pusher     ws%s/app/%s\n", public, n.PusherKey)
	}
	if n.GeneratedKey {
		fmt.Printf("  Dashboard  http%s/#key=%s\n", admin, url.QueryEscape(n.AdminKey[0]))
		fmt.Printf("  Admin key  %s\n", n.AdminKey[0])
	} else {
		fmt.Printf("  Dashboard  http%s/\n", admin)
	}
	fmt.Printf("  Admin API  http%s/api/v1\n\n", admin)
}

// origin returns what follows "http" or "ws" in a URL that this machine can open.
func origin(address net.Addr, secure bool) string {
	tcp := address.(*net.TCPAddr)
	text := "://" + address.String()
	if tcp.IP == nil || tcp.IP.IsUnspecified() {
		text = "://localhost:" + strconv.Itoa(tcp.Port)
	}
	if secure {
		return "s" + text
	}
	return text
}
