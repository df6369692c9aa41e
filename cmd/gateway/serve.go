package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/logging"
)

type serveCommand struct{ config.Settings }

func (*serveCommand) Help() string {
	return `Every flag is also a variable (--admin-key is GATEWAY_ADMIN_KEY) and a key in the TOML file (admin-key). A flag beats a variable, which beats the file.

Examples:

  gateway serve --dev
  gateway serve --jwt-secret-file jwt.secret --admin-key-file admin.key --allowed-origins https://app.example.com
  gateway serve --config roomcast.toml --nats-url nats://10.0.0.5:4222`
}

func (c *serveCommand) Run(sources *config.Sources) error {
	if err := c.Complete(sources); err != nil {
		return err
	}
	output := logging.NewWriter(os.Stderr)
	defer output.Close()
	n := &node{Settings: &c.Settings, log: c.logger(output), metrics: prometheus.NewRegistry()}
	n.metrics.MustRegister(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "roomcast_log_lines_dropped_total", Help: "Log lines that the output was too slow for."},
		func() float64 { return float64(output.Dropped()) }))
	for _, warning := range c.Warnings {
		n.log.Warn(warning)
	}
	defer n.stop()
	return n.run(untilSignal())
}

func (c *serveCommand) logger(output *logging.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(output, options))
	}
	return slog.New(slog.NewTextHandler(output, options))
}

// untilSignal returns a context that the first signal ends. A second one ends the process.
func untilSignal() context.Context {
	// A reader of the log that has gone away is no reason to drop every client.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		cancel()
		os.Exit(128 + int((<-signals).(syscall.Signal)))
	}()
	return ctx
}

func (n *node) run(ctx context.Context) error {
	if err := n.start(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	n.log.Info("ready", "node", n.bus.Name(), "version", version(), "io_model", n.IOModel, "listen", n.publicAddress, "admin", n.adminAddress)
	n.greet()
	var err error
	for drained := false; err == nil && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case err = <-n.bus.Broken():
		case err = <-n.adminFailed:
		case <-n.hub.DrainAsked():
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
	n.hub.Drain(ctx, n.DrainTime.Duration)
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
	if n.MadeUpKey {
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
